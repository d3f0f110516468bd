//! The host's share of GKR: the top of the tree, and the last rounds of each layer.

use std::{iter::zip, ops::Add};

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{field::EF, poly::line};

#[derive(Clone, Copy)]
pub(super) struct Fraction {
    pub p: EF,
    pub q: EF,
}

impl Add for Fraction {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            p: self.p * other.q + other.p * self.q,
            q: self.q * other.q,
        }
    }
}

/// A quadratic, by its values at 0, 1 and ∞.
#[derive(Clone, Copy, Default)]
pub(super) struct Quadratic(pub [EF; 3]);

impl Quadratic {
    pub(super) fn at(&self, x: EF) -> EF {
        let [at_0, at_1, leading] = self.0;
        (leading * (x - EF::ONE) + at_1 - at_0) * x + at_0
    }

    /// The values at 1, 2 and 3.
    pub(super) fn at_1_2_3(&self) -> [EF; 3] {
        let [at_0, at_1, leading] = self.0;
        let at_2 = (at_1 + leading).double() - at_0;
        [at_1, at_2, (at_2 + leading).double() - at_1]
    }
}

/// The children of a layer in few variables, with λ q0 added to p0 so that the summand is the
/// numerator of their sum.
pub(super) struct Remainder {
    children: Vec<Fraction>,
    lambda: EF,
}

impl Remainder {
    pub(super) fn new(mut children: Vec<Fraction>, lambda: EF) -> Self {
        for left in children.iter_mut().step_by(2) {
            left.p += lambda * left.q;
        }
        Self { children, lambda }
    }

    /// The sum over all variables but the lowest, under `weights`.
    pub(super) fn round(&self, weights: impl Iterator<Item = EF>) -> Quadratic {
        let mut sum = Quadratic::default();
        for (c, weight) in zip(self.children.chunks(4), weights) {
            sum.0[0] += weight * (c[0].p * c[1].q + c[1].p * c[0].q);
            sum.0[1] += weight * (c[2].p * c[3].q + c[3].p * c[2].q);
            sum.0[2] += weight
                * ((c[2].p - c[0].p) * (c[3].q - c[1].q) + (c[3].p - c[1].p) * (c[2].q - c[0].q));
        }
        sum
    }

    pub(super) fn bind(&mut self, x: EF) {
        let between = |a: Fraction, b: Fraction| Fraction {
            p: line(a.p, b.p, x),
            q: line(a.q, b.q, x),
        };
        let groups = self.children.chunks(4);
        self.children = groups
            .flat_map(|c| [between(c[0], c[2]), between(c[1], c[3])])
            .collect();
    }

    /// The two children, once every variable is bound.
    pub(super) fn finish(self) -> [Fraction; 2] {
        let mut left = self.children[0];
        let right = self.children[1];
        left.p -= self.lambda * left.q;
        [left, right]
    }
}
