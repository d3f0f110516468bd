//! Powers with exponents of thousands of bits, in a field of p^12 elements.
//!
//! Raising to the power p costs little there. So an exponent is written in base p, and six of its twelve digits share a chain
//! of squarings and a table of products. The two halves have a thread each.

use std::{array, ops::Mul};

use num_bigint::BigUint;

pub(super) const DEGREE: usize = 12;
/// The digits that share a table of products.
const GROUP: usize = 6;

/// An element of such a field.
pub(super) trait Element: Copy + Mul<Output = Self> + Send + Sync {
    fn one() -> Self;
    fn squared(self) -> Self;
    /// The power p.
    fn conjugate(self) -> Self;
    /// Zero for zero.
    fn inverse(self) -> Self;

    /// The power p^`times`.
    fn conjugated(self, times: usize) -> Self {
        (0..times).fold(self, |it, _| it.conjugate())
    }

    /// The power for a short `exponent`.
    fn raised(self, exponent: &BigUint) -> Self {
        (0..exponent.bits()).rev().fold(Self::one(), |power, bit| {
            let square = power.squared();
            if exponent.bit(bit) {
                square * self
            } else {
                square
            }
        })
    }
}

/// An exponent by its digits in base p: for each of their bits from the top, a mask of the digits that have it.
pub(super) struct Exponent(Vec<usize>);

impl Exponent {
    pub fn new(value: &BigUint, p: &BigUint) -> Self {
        let digits: [BigUint; DEGREE] = array::from_fn(|at| value / p.pow(at as u32) % p);
        let mask = |bit| {
            (0..DEGREE)
                .map(|at| usize::from(digits[at].bit(bit)) << at)
                .sum()
        };
        Self((0..p.bits()).rev().map(mask).collect())
    }

    /// This power of `f`.
    pub fn raise<E: Element>(&self, mut f: E) -> E {
        // The product of each subset of f and its first conjugates.
        let mut products = vec![E::one()];
        for _ in 0..GROUP {
            for at in 0..products.len() {
                products.push(products[at] * f);
            }
            f = f.conjugate();
        }
        let digits_from = |first: usize| {
            self.0.iter().fold(E::one(), |power, mask| {
                power.squared() * products[(mask >> first) % (1 << GROUP)]
            })
        };
        let (low, high) = rayon::join(|| digits_from(0), || digits_from(GROUP));
        low * high.conjugated(GROUP)
    }
}
