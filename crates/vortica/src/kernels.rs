//! The prover's kernel sources, for `vortica-traces` to build on. It changes as they do.

use crate::{
    Error,
    field::{F, Fp},
    hash,
    runtime::{Unit, kernel_file},
};

/// The field, and the helpers for grids.
pub fn prelude() -> Result<String, Error> {
    let unit = Unit {
        name: "prelude",
        definitions: String::new,
        files: &[],
    };
    Ok(unit.source()?.text)
}

/// The field, the helpers for grids, and Poseidon2.
pub fn poseidon2_prelude() -> Result<String, Error> {
    let unit = Unit {
        name: "poseidon2_prelude",
        definitions: hash::round_constants,
        files: &[kernel_file!("hash/poseidon2.cuh")],
    };
    Ok(unit.source()?.text)
}

/// A field element as kernels hold it.
#[inline]
pub fn to_montgomery(value: F) -> u32 {
    Fp::from(value).0
}

/// The inverse of [`to_montgomery`].
pub fn from_montgomery(word: u32) -> F {
    Fp(word).into()
}
