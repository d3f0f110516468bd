//! Random constraints that the witness satisfies by construction.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::seq::SliceRandom;

use super::Generator;
use crate::{Expr, F};

/// An expression that is zero in every row, and its degree.
type Zero = (Expr, usize);

impl Generator<'_> {
    /// Adds `columns` common columns with a constraint each, and derives the other constraints.
    pub(super) fn add_constraints(&mut self, columns: usize) {
        let mut flags = Vec::new();
        let mut zeros: Vec<Zero> = Vec::new();
        for index in 0..self.spec.constraints {
            let degree = if index == 0 || self.chance(0.4) {
                self.degree
            } else {
                1 + self.below(self.degree)
            };
            let zero = if index >= columns {
                self.consequence(&zeros, degree)
            } else if index > 0 && self.degree >= 2 && self.chance(0.15) {
                self.boolean(&mut flags)
            } else {
                self.definition(&flags, degree)
            };
            zeros.push(zero);
        }
        // The key sorts and deduplicates, so a part may follow the whole, and one may come twice.
        zeros.extend(zeros.first().copied());
        zeros.shuffle(self.rng);
        for (zero, _) in zeros {
            self.air.assert_zero(zero);
        }
    }

    /// `b (b - 1)` for a new column `b`, which can then gate other constraints.
    fn boolean(&mut self, flags: &mut Vec<Expr>) -> Zero {
        let flag = self.air.bits();
        flags.push(flag);
        self.columns.push(flag);
        let one = self.air.constant(F::ONE);
        let other = self.air.sub(flag, one);
        (self.air.mul(flag, other), 2)
    }

    /// `gate (column - value)` for a new column, with up to two factors in the gate.
    fn definition(&mut self, flags: &[Expr], degree: usize) -> Zero {
        let factors = self.below(degree.min(3));
        let gates: Vec<Expr> = (0..factors)
            .map(|_| match self.below(flags.len() + 1) {
                0 => self.selector(),
                index => flags[index - 1],
            })
            .collect();
        let gate = (factors > 0).then(|| self.air.product(&gates));
        let value = self.expression(degree - factors);

        let rotated = self.spec.rotation && self.chance(0.3);
        let column = self.air.solve(value, gate, usize::from(rotated));
        self.columns.push(column);
        let cell = if rotated { self.rotate(column) } else { column };
        let difference = match self.below(3) {
            0 => self.air.sub(cell, value),
            1 => self.air.sub(value, cell),
            _ => {
                let negated = self.air.neg(cell);
                self.air.add(negated, value)
            }
        };
        let zero = match gate {
            Some(gate) if self.chance(0.5) => self.air.mul(gate, difference),
            _ => gates
                .iter()
                .fold(difference, |zero, &gate| self.air.mul(zero, gate)),
        };
        (zero, degree)
    }

    /// A multiple of an earlier constraint, perhaps plus another. With none, an identity.
    fn consequence(&mut self, zeros: &[Zero], degree: usize) -> Zero {
        if zeros.is_empty() {
            let left = self.expression(degree);
            let right = self.leaf();
            let one_way = self.air.add(left, right);
            let other_way = self.air.add(right, left);
            return (self.air.sub(one_way, other_way), degree);
        }
        let (zero, zero_degree) = zeros[self.below(zeros.len())];
        let degree = degree.max(zero_degree);
        let factor = self.expression(degree - zero_degree);
        let multiple = self.air.mul(factor, zero);
        if self.chance(0.5) {
            return (multiple, degree);
        }
        let (other, other_degree) = zeros[self.below(zeros.len())];
        (
            self.add_or_subtract(multiple, other),
            degree.max(other_degree),
        )
    }
}
