//! BLS12-381's fields of p² and p^12 elements, in blst's arithmetic.

use std::{
    iter::zip,
    ops::{Add, Mul, Sub},
};

use blst::{blst_fp, blst_fp2, blst_fp6, blst_fp12};
use openvm_pairing_guest::halo2curves::bls12_381::Fq;

use crate::guest::phantoms::powers::Element;

const NUMBER_BYTES: usize = 48;

/// Calls a function of blst that writes one element, which it finds from references to others.
macro_rules! result_of {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        // SAFETY: each pointer is to a whole element of the type that the function takes.
        unsafe { blst::$function(&raw mut result, $($argument),*) };
        result
    }};
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Fp2(blst_fp2);

impl Fp2 {
    pub fn new(real: Fq, imaginary: Fq) -> Self {
        let number = |it: Fq| {
            let bytes: [u8; NUMBER_BYTES] = it.to_bytes();
            result_of!(blst_fp_from_lendian(bytes.as_ptr()))
        };
        Self(blst_fp2 {
            fp: [real, imaginary].map(number),
        })
    }

    /// `None` for zero.
    pub fn inverse(self) -> Option<Self> {
        (self != Self::default()).then(|| Self(result_of!(blst_fp2_inverse(&self.0))))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $function:ident) => {
        impl $name for Fp2 {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(result_of!($function(&self.0, &other.0)))
            }
        }
    };
}
operator!(Add, add, blst_fp2_add);
operator!(Sub, sub, blst_fp2_sub);
operator!(Mul, mul, blst_fp2_mul);

impl Element for blst_fp12 {
    fn one() -> Self {
        Self::default()
    }

    fn squared(self) -> Self {
        result_of!(blst_fp12_sqr(&self))
    }

    fn conjugate(self) -> Self {
        result_of!(blst_fp12_frobenius_map(&self, 1))
    }

    fn inverse(self) -> Self {
        result_of!(blst_fp12_inverse(&self))
    }
}

/// The product of `f` and a + bw² + cw³, where w generates the larger field over the smaller.
pub(super) fn times_line(f: &blst_fp12, a_b_c: [Fp2; 3]) -> blst_fp12 {
    let fp2 = a_b_c.map(|it| it.0);
    result_of!(blst_fp12_mul_by_xy00z0(f, &blst_fp6 { fp2 }))
}

/// The bytes of an `element` in OpenVM's order, which is by the powers of w.
pub(super) fn bytes(element: &blst_fp12) -> impl Iterator<Item = u8> {
    let [even, odd] = &element.fp6;
    let by_power = zip(&even.fp2, &odd.fp2).flat_map(|(even, odd)| [even, odd]);
    by_power.flat_map(|it| &it.fp).flat_map(|number: &blst_fp| {
        let mut bytes = [0; NUMBER_BYTES];
        // SAFETY: it writes the bytes of one number.
        unsafe { blst::blst_lendian_from_fp(bytes.as_mut_ptr(), number) };
        bytes
    })
}
