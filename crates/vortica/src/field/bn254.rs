//! The scalar field of BN254, as the device stores it.

use std::{iter::zip, sync::LazyLock};

use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing, PrimeField};
pub(crate) use openvm_stark_sdk::config::baby_bear_bn254_poseidon2::Bn254Scalar as Fr;

use crate::kernel_file::{File, kernel_file};

pub(crate) const SOURCE: File = kernel_file!("field/bn254.cuh");

/// The factor of the Montgomery form, and its inverse.
static R: LazyLock<(Fr, Fr)> = LazyLock::new(|| {
    let r = Fr::TWO.exp_u64(256);
    (r, r.inverse())
});

/// The integer below the order that `value` stands for, from its low word up.
pub(crate) fn integer_words(value: Fr) -> [u32; 8] {
    let mut words = [0; 8];
    for (word, digit) in zip(&mut words, value.as_canonical_biguint().iter_u32_digits()) {
        *word = digit;
    }
    words
}

pub(crate) fn to_montgomery(value: Fr) -> [u32; 8] {
    integer_words(value * R.0)
}

/// The words need not be below the order.
pub(crate) fn from_montgomery(words: [u32; 8]) -> Fr {
    Fr::new(bytemuck::cast(words)) * R.1
}
