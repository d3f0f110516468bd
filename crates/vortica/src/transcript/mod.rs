//! The Fiat-Shamir transcript, which stays on the host, and reproducible grinding.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bn254;
mod permutation;

pub use bn254::Bn254Transcript;
use openvm_stark_backend::{
    FiatShamirTranscript, StarkProtocolConfig,
    duplex_sponge::DuplexSponge,
    p3_field::{PrimeCharacteristicRing, PrimeField32},
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config, Digest};
pub use permutation::Permutation;

use crate::{Error, field::F};

pub(crate) const NO_WITNESS: Error =
    Error::Transcript("no field element is a proof of work; lower the grinding bits");

/// The transcript of [`crate::Poseidon2`]. It gives the same challenges as the stock one.
#[derive(Clone, Debug)]
pub struct Transcript(DuplexSponge<F, Permutation, 16, 8>);

impl Default for Transcript {
    fn default() -> Self {
        Self(Permutation.into())
    }
}

impl Transcript {
    /// The sponge's lanes, and the one that it absorbs into next.
    pub(crate) fn state(&self) -> ([F; 16], usize) {
        (*self.0.state(), self.0.absorb_idx())
    }
}

impl FiatShamirTranscript<BabyBearPoseidon2Config> for Transcript {
    fn observe(&mut self, value: F) {
        self.0.absorb(value);
    }

    fn sample(&mut self) -> F {
        self.0.squeeze()
    }

    fn observe_commit(&mut self, digest: Digest) {
        digest.into_iter().for_each(|value| self.0.absorb(value));
    }

    fn grind(&mut self, bits: usize) -> F {
        grind_on_host(self, bits)
    }
}

/// For callers of a transcript's own `grind`: the smallest witness, as the prover's grinding gives.
fn grind_on_host<SC: StarkProtocolConfig<F = F>>(
    transcript: &mut impl FiatShamirTranscript<SC>,
    bits: usize,
) -> F {
    let witness = smallest_witness(transcript, bits).expect("some field element is a witness");
    assert!(transcript.check_witness(bits, witness));
    witness
}

pub(crate) fn smallest_witness<SC: StarkProtocolConfig<F = F>>(
    transcript: &impl FiatShamirTranscript<SC>,
    bits: usize,
) -> Option<F> {
    let mut candidates = (0..F::ORDER_U32).map(F::from_u32);
    candidates.find(|&witness| transcript.clone().check_witness(bits, witness))
}
