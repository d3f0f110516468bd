//! BabyBear and its quartic extension, as the device stores them.

pub(crate) mod bn254;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use openvm_stark_backend::p3_field::{BasedVectorSpace, PrimeField32};
pub(crate) use openvm_stark_sdk::config::baby_bear_poseidon2::{EF, F};
use vortica_device::CppType;

use crate::kernel_file::{File, kernel_file};

/// The base-field words of an extension-field element.
pub(crate) const COORDINATES: usize = 4;
const _: () = assert!(
    <EF as BasedVectorSpace<F>>::DIMENSION == COORDINATES,
    "Vortica proves over BabyBear's extension of degree 4, and this openvm-stark-backend has another; \
     use a released backend, or take Vortica out with `scripts/patch --undo`"
);

pub(crate) const SOURCE: File = kernel_file!("field/field.cuh");

/// The field has roots of unity of order up to 2 to this power.
pub(crate) const TWO_ADICITY: usize = 27;

/// A base-field element in Montgomery form.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Fp(pub u32);

/// An extension-field element in a buffer.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Ext(pub [Fp; 4]);

/// An extension-field element in a parameter struct.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct ExtArg(Ext);

macro_rules! named_in_cpp {
    ($($name:ident),*) => {$(
        impl CppType for $name {
            fn cpp_name() -> String {
                stringify!($name).to_owned()
            }
        }
    )*};
}
named_in_cpp!(Fp, Ext, ExtArg);

impl From<F> for Fp {
    fn from(value: F) -> Self {
        Self(value.to_unique_u32())
    }
}

impl From<Fp> for F {
    fn from(value: Fp) -> Self {
        // SAFETY: `BabyBear` is a transparent wrapper of its Montgomery word.
        unsafe { std::mem::transmute::<u32, F>(value.0) }
    }
}

impl From<EF> for Ext {
    fn from(value: EF) -> Self {
        let coefficients: &[F] = value.as_basis_coefficients_slice();
        Self(std::array::from_fn(|i| coefficients[i].into()))
    }
}

impl From<Ext> for EF {
    fn from(value: Ext) -> Self {
        EF::from_basis_coefficients_fn(|i| F::from(value.0[i]))
    }
}

impl From<EF> for ExtArg {
    fn from(value: EF) -> Self {
        Self(value.into())
    }
}

/// Views host elements as device words, without a copy.
pub(crate) fn as_words(values: &[F]) -> &[Fp] {
    // SAFETY: both types are transparent wrappers of one Montgomery word.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
}

/// Converts each element between its host and device forms.
pub(crate) fn convert<A: Copy, B: From<A>>(values: &[A]) -> Vec<B> {
    values.iter().map(|&value| value.into()).collect()
}

/// The base-2 logarithm of a power of two.
pub(crate) fn log2(value: usize) -> usize {
    debug_assert!(value.is_power_of_two());
    value.trailing_zeros() as usize
}

/// `index` with its low `bits` bits in reverse order.
pub(crate) fn reverse_bits(index: usize, bits: usize) -> usize {
    index
        .reverse_bits()
        .checked_shr(usize::BITS - bits as u32)
        .unwrap_or(0)
}
