//! Powers with exponents of thousands of bits, in a field of p^12 elements.
//!
//! Raising to the power p costs little there. So an exponent is written in base p, and its twelve digits share one chain
//! of squarings.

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
}

/// For each group of the conjugates f^(p^i) of one element, the product of each subset.
pub(super) struct Powers<E>([Vec<E>; DEGREE / GROUP]);

impl<E: Element> Powers<E> {
    pub fn of(mut f: E) -> Self {
        Self(array::from_fn(|_| {
            let mut products = vec![E::one()];
            for _ in 0..GROUP {
                for at in 0..products.len() {
                    products.push(products[at] * f);
                }
                f = f.conjugate();
            }
            products
        }))
    }

    /// The element's power for `exponent`.
    pub fn at(&self, exponent: &Exponent) -> E {
        let [low, high] = &self.0;
        exponent.0.iter().fold(E::one(), |power, mask| {
            power.squared() * low[mask % (1 << GROUP)] * high[mask >> GROUP]
        })
    }
}
