//! The launch of `weights.cu`.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::{Buffer, Grid, Ptr, shared_struct};

use crate::{
    Result,
    field::{EF, Ext, ExtArg, F, Fp, as_words},
    runtime::{Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "whir",
    definitions: || definitions!(AddConstraints),
    files: &[kernel_file!("whir/weights.cu")],
};

const THREADS: usize = 256;
const ROWS: usize = 8;

shared_struct! {
    struct AddConstraints {
        pub weights: Ptr<Ext>,
        pub out_of_domain: Ptr<Ext>,
        pub points: Ptr<Fp>,
        pub coefficients: Ptr<Ext>,
        pub gamma: ExtArg,
        pub queries: u32,
        pub length: u32,
    }
}

/// Adds to `weights` γ times `out_of_domain`, and γ², γ³, … times the powers of each of `points`.
pub(super) fn add_constraints(
    session: &Session,
    weights: &Buffer<Ext>,
    out_of_domain: &Buffer<Ext>,
    points: &[F],
    gamma: EF,
) -> Result<()> {
    let coefficients = gamma
        .shifted_powers(gamma.square())
        .take(points.len())
        .collect_vec();
    let params = AddConstraints {
        weights: weights.ptr(),
        out_of_domain: out_of_domain.slice(..weights.len()).ptr(),
        points: session.stream.table(as_words(points))?.ptr(),
        coefficients: session.ext_table(&coefficients)?.ptr(),
        gamma: gamma.into(),
        queries: points.len() as u32,
        length: weights.len() as u32,
    };
    let grid = Grid {
        blocks: weights.len().div_ceil(THREADS * ROWS),
        threads: THREADS as u32,
        shared_bytes: THREADS * (size_of::<Ext>() + 4 * size_of::<Fp>()),
    };
    // SAFETY: both vectors have `length` entries, and both tables one for each query.
    unsafe { session.launch(&UNIT, "add_constraints", grid, &params) }
}
