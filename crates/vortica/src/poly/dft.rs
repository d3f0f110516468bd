//! The discrete Fourier transform on the host, for polynomials of the skip domain's size.

use std::iter::zip;

use itertools::Itertools;
use openvm_stark_backend::{
    p3_field::{Algebra, Field, PrimeCharacteristicRing, TwoAdicField},
    p3_util::{log2_strict_usize, reverse_slice_index_bits},
};

use crate::field::{EF, F};

/// The values at 1, ω, ω², … of the polynomial with these coefficients, whose number is the order of ω.
pub(crate) fn dft<T: Algebra<F> + Copy + Send + Sync>(mut values: Vec<T>) -> Vec<T> {
    let size = values.len();
    let root = F::two_adic_generator(log2_strict_usize(size));
    let twiddles = root.powers().take(size / 2).collect_vec();
    reverse_slice_index_bits(&mut values);
    for half in (0..size.ilog2()).map(|level| 1 << level) {
        for block in values.chunks_exact_mut(2 * half) {
            let (even, odd) = block.split_at_mut(half);
            let twiddles = twiddles.iter().step_by(size / (2 * half));
            for ((even, odd), &twiddle) in zip(zip(even, odd), twiddles) {
                let product = *odd * twiddle;
                (*even, *odd) = (*even + product, *even - product);
            }
        }
    }
    values
}

/// The coefficients of the polynomial with these values on a subgroup.
pub(crate) fn interpolate(values: Vec<EF>) -> Vec<EF> {
    let scale = F::from_usize(values.len()).inverse();
    let mut coefficients = dft(values);
    coefficients[1..].reverse();
    coefficients.iter_mut().for_each(|it| *it *= scale);
    coefficients
}

#[cfg(test)]
mod tests {
    use openvm_stark_backend::poly_common::UnivariatePoly;

    use super::*;

    #[test]
    fn the_transform_evaluates_on_the_subgroup_and_interpolation_undoes_it() {
        for log_size in 0..7 {
            let coefficients = EF::GENERATOR.powers().take(1 << log_size).collect_vec();
            let polynomial = UnivariatePoly::new(coefficients.clone());
            let points = F::two_adic_generator(log_size).powers().take(1 << log_size);
            let expected: Vec<EF> = points
                .map(|x| polynomial.eval_at_point(EF::from(x)))
                .collect();
            assert_eq!(dft(coefficients.clone()), expected);
            assert_eq!(interpolate(expected), coefficients);
        }
    }
}
