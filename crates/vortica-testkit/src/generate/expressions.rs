//! Random polynomials of a given degree.

use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use rand::Rng;

use super::Generator;
use crate::{Expr, F};

/// How often an expression may nest sums. The reference evaluates a message as a tree, so what
/// messages share must stay small.
const NESTING: usize = 2;

impl Generator<'_> {
    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// An expression whose degree, as the key counts it, is exactly `degree`.
    pub(super) fn expression(&mut self, degree: usize) -> Expr {
        self.nested(degree, NESTING)
    }

    fn nested(&mut self, degree: usize, nesting: usize) -> Expr {
        let known = self.shared[degree].len();
        if nesting > 0 && known > 0 && self.chance(0.25) {
            let index = self.below(known);
            return self.shared[degree][index];
        }
        let value = match degree {
            0 => self.scalar(),
            1 if self.chance(0.5) => self.leaf(),
            1 => self.linear_combination(),
            _ => self.product(degree, nesting.saturating_sub(1)),
        };
        if nesting <= 1 {
            self.shared[degree].push(value);
        }
        match self.below(8) {
            0 => self.air.neg(value),
            1..=3 if nesting > 0 && degree > 0 => {
                let lower = self.below(degree + 1);
                let term = self.nested(lower, nesting - 1);
                self.add_or_subtract(value, term)
            }
            _ => value,
        }
    }

    fn product(&mut self, degree: usize, nesting: usize) -> Expr {
        let left_degree = 1 + self.below(degree - 1);
        let left = self.nested(left_degree, nesting);
        if 2 * left_degree == degree && self.chance(0.2) {
            return self.air.mul(left, left);
        }
        let right = self.nested(degree - left_degree, nesting);
        self.air.mul(left, right)
    }

    fn linear_combination(&mut self) -> Expr {
        let mut sum = self.leaf();
        for _ in 0..=self.below(2) {
            let term = match self.below(3) {
                0 => self.scalar(),
                1 => self.leaf(),
                _ => {
                    let weight = self.scalar();
                    let leaf = self.leaf();
                    self.air.mul(weight, leaf)
                }
            };
            sum = self.add_or_subtract(sum, term);
        }
        sum
    }

    pub(super) fn add_or_subtract(&mut self, left: Expr, right: Expr) -> Expr {
        match self.below(3) {
            0 => self.air.add(left, right),
            1 => self.air.sub(left, right),
            _ => self.air.sub(right, left),
        }
    }

    /// A constant, a public value, or a product of public values.
    pub(super) fn scalar(&mut self) -> Expr {
        let known = self.public_values.len();
        if known > 0 && self.chance(0.3) {
            let [left, right] = [(); 2].map(|()| self.below(known));
            let left = self.public_values[left];
            let right = self.public_values[right];
            return if self.chance(0.2) {
                self.air.mul(left, right)
            } else {
                left
            };
        }
        let value = match self.below(16) {
            0 => F::ZERO,
            1 | 2 => F::ONE,
            3 | 4 => F::NEG_ONE,
            5..=8 => F::from_u32(1 << self.below(31)),
            _ => F::from_u32(self.rng.random_range(0..F::ORDER_U32)),
        };
        self.air.constant(value)
    }

    /// A cell of this row or the next, or a selector.
    pub(super) fn leaf(&mut self) -> Expr {
        if self.spec.free_selectors && !self.owes_rotation && self.chance(0.08) {
            return self.selector();
        }
        let column = self.column();
        if self.owes_rotation || (self.spec.rotation && self.chance(0.25)) {
            return self.rotate(column);
        }
        column
    }

    pub(super) fn rotate(&mut self, column: Expr) -> Expr {
        self.owes_rotation = false;
        self.air.next(column)
    }

    pub(super) fn selector(&mut self) -> Expr {
        let index = self.below(self.selectors.len());
        self.selectors[index]
    }

    pub(super) fn column(&mut self) -> Expr {
        self.unread.pop().unwrap_or_else(|| {
            let index = self.below(self.columns.len());
            self.columns[index]
        })
    }
}
