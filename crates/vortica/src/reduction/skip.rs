//! The reduction's kernels on the skip domain, and its round 0.
//!
//! A column q opens at r against the kernel eq(·, r), and at its rotation against
//!
//! ```text
//! eq(Z, ω r_0) eq(x, r) + L_0(Z) L_0(ω r_0) (eq(x − 1, r) − eq(x, r)),
//! ```
//!
//! whose second term carries the last row of each run into the next. A short trace has both on its
//! own subgroup, at a power of r_0. Every factor in Z has degree below the domain's size, so its
//! values on the domain describe it.

use std::iter::zip;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use super::layout::Group;
use crate::{
    field::EF,
    poly::{add_product, dot, interpolate, lagrange_basis},
};

pub(super) struct SkipKernels {
    /// For each length of run, without and with λ times the rotation.
    by_run: Vec<[Vec<EF>; 2]>,
    /// λ L_0(ω r_0)
    carry: EF,
}

impl SkipKernels {
    pub(super) fn new(l_skip: usize, r_0: EF, lambda: EF) -> Self {
        let kernels = |log_run: usize| {
            let log_spread = l_skip - log_run;
            let basis = lagrange_basis(log_run, r_0.exp_power_of_2(log_spread));
            let mut kernels = [(); 2].map(|()| EF::zero_vec(1 << l_skip));
            for (row, &value) in basis.iter().enumerate() {
                kernels[0][row << log_spread] = value;
                kernels[1][row << log_spread] =
                    value + lambda * basis[(row + basis.len() - 1) % basis.len()];
            }
            kernels
        };
        let by_run: Vec<_> = (0..=l_skip).map(kernels).collect();
        let carry = lambda * by_run[l_skip][0][(1 << l_skip) - 1];
        Self { by_run, carry }
    }

    /// Round 0's coefficients. Each group comes with its sums under eq(x, r), followed, if it
    /// rotates, by those under eq(x − 1, r); and with their scale.
    pub(super) fn polynomial<'a>(
        &self,
        groups: impl Iterator<Item = (&'a Group, &'a [EF], EF)>,
    ) -> Vec<EF> {
        let size = self.by_run[0][0].len();
        let mut totals = vec![[(); 2].map(|()| Vec::new()); self.by_run.len()];
        let mut carried = EF::zero_vec(size);
        for (group, sums, scale) in groups {
            let total = &mut totals[group.log_run][usize::from(group.rotates)];
            total.resize(size, EF::ZERO);
            for (z, total) in total.iter_mut().enumerate() {
                *total += scale * sums[z];
                if group.rotates {
                    carried[z] += scale * (sums[size + z] - sums[z]);
                }
            }
        }
        let mut first_row = EF::zero_vec(size);
        first_row[0] = self.carry;
        let products =
            zip(totals.as_flattened(), self.by_run.as_flattened()).chain([(&carried, &first_row)]);
        let mut coefficients = EF::zero_vec(2 * size - 1);
        for (total, kernel) in products.filter(|(total, _)| !total.is_empty()) {
            add_product(
                &mut coefficients,
                &interpolate(total.clone()),
                &interpolate(kernel.clone()),
            );
        }
        coefficients
    }

    /// The factors of eq(x, r) and eq(x − 1, r) in the kernel of `group`, at the Z with this `basis`.
    pub(super) fn factors(&self, group: &Group, basis: &[EF]) -> [EF; 2] {
        let previous = if group.rotates {
            self.carry * basis[0]
        } else {
            EF::ZERO
        };
        let kernel = &self.by_run[group.log_run][usize::from(group.rotates)];
        [dot(kernel, basis) - previous, previous]
    }
}
