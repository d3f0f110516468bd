//! Polynomial arithmetic that several stages share, on the host and on the device.

mod dft;
mod launch;

use std::iter::zip;

pub(crate) use dft::{dft, interpolate};
use itertools::Itertools;
pub(crate) use launch::{
    Combination, Pair, SplitTable, UNIT, combine, dot_product, map_runs, monomials,
};
use openvm_stark_backend::{
    p3_field::{Field, PrimeCharacteristicRing},
    poly_common::eq_uni_poly,
};

use crate::{
    Error, Result,
    field::{EF, F},
};

/// eq(point, ·) on the hypercube, written as Π (1 − point_i) times the monomials in the ratios
/// point_i / (1 − point_i).
///
/// In that form one table serves every prefix of the point (as a prefix of the table) and every
/// suffix (with a stride), each under its own [`Self::scale`].
pub(crate) struct Ratios {
    pub ratios: Vec<EF>,
    complements: Vec<EF>,
}

impl Ratios {
    pub(crate) fn new(point: &[EF]) -> Result<Self> {
        let complements = point.iter().map(|&x| EF::ONE - x).collect_vec();
        if complements.contains(&EF::ZERO) {
            return Err(Error::Transcript("a challenge is exactly 1"));
        }
        // One inversion for all: prefix products going up, and the inverse coming down.
        let mut ratios = point.to_vec();
        let mut product = EF::ONE;
        for (ratio, &complement) in zip(&mut ratios, &complements) {
            *ratio *= product;
            product *= complement;
        }
        let mut inverse = product.inverse();
        for (ratio, &complement) in zip(&mut ratios, &complements).rev() {
            *ratio *= inverse;
            inverse *= complement;
        }
        Ok(Self {
            ratios,
            complements,
        })
    }

    /// What turns monomials into eq, over the coordinates in `range`.
    pub(crate) fn scale(&self, range: std::ops::Range<usize>) -> EF {
        self.complements[range].iter().copied().product()
    }
}

pub(crate) fn dot(a: &[EF], b: &[EF]) -> EF {
    zip(a, b).map(|(&x, &y)| x * y).sum()
}

/// The value at `x` of the line through (0, `at_0`) and (1, `at_1`).
pub(crate) fn line(at_0: EF, at_1: EF, x: EF) -> EF {
    at_0 + (at_1 - at_0) * x
}

/// eq(a, b) in one variable.
pub(crate) fn eq(a: EF, b: EF) -> EF {
    line(EF::ONE - a, a, b)
}

/// Binds the lowest variable of a multilinear polynomial to `x`.
pub(crate) fn bind(values: &mut Vec<EF>, x: EF) {
    *values = values
        .chunks(2)
        .map(|pair| line(pair[0], pair[1], x))
        .collect();
}

/// The Lagrange basis of the subgroup of order 2^`log_size`, at `x`.
pub(crate) fn lagrange_basis(log_size: usize, x: EF) -> Vec<EF> {
    dft(eq_uni_poly::<F, EF>(log_size, x).into_coeffs())
}

/// Adds a · b to `sum`, all in coefficients. Coefficients past the end of `sum` must be zero.
pub(crate) fn add_product(sum: &mut [EF], a: &[EF], b: &[EF]) {
    let evaluate = |coefficients: &[EF]| {
        let mut padded = coefficients.to_vec();
        padded.resize((a.len() + b.len()).next_power_of_two(), EF::ZERO);
        dft(padded)
    };
    let product = zip(evaluate(a), evaluate(b)).map(|(x, y)| x * y);
    for (sum, coefficient) in zip(sum, interpolate(product.collect())) {
        *sum += coefficient;
    }
}

/// The four sums of `inner_product` in `poly.cu`, on the host.
pub(crate) fn cross_sums(a: &[EF], b: &[EF]) -> [EF; 4] {
    let mut sums = [EF::ZERO; 4];
    for (a, b) in zip(a.chunks(2), b.chunks(2)) {
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum += a[index / 2] * b[index % 2];
        }
    }
    sums
}
