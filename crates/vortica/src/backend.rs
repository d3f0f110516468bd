//! The names by which upstream's traits know Vortica's types.

use std::marker::PhantomData;

use openvm_stark_backend::prover::ProverBackend;

use crate::{
    Commitment, Hash, Matrix, PreparedAir,
    field::{EF, F},
    hash::Digest,
};

/// The types that live on the device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backend<H>(PhantomData<H>);

impl<H: Hash> ProverBackend for Backend<H> {
    const CHALLENGE_EXT_DEGREE: u8 = 4;

    type Val = F;
    type Challenge = EF;
    type Commitment = Digest<H>;
    type Matrix = Matrix;
    type OtherAirData = PreparedAir;
    type PcsData = Commitment<H>;
}
