//! The first k sumcheck rounds, from one pass over the traces.
//!
//! Their weights are a product, so the pass can sum out every variable that they do not bind. The
//! map from trace cells to message coefficients acts on the low variables alone, so the host
//! applies it to those sums, and its transpose to the weights of the fold.

use itertools::Itertools;
use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing, poly_common::evals_eq_hypercube_serial,
};

use super::{Buffers, Whir, buffers::low_variables, fold_weights};
use crate::{
    Hash, Result,
    field::EF,
    poly::{self, Combination, Ratios, cross_sums, dot, interpolate, monomials},
    stack::StackView,
};

impl<H: Hash> Whir<'_, '_, H> {
    /// Combines the stacked columns by `mu_powers`, runs k rounds on their opening at `u`, and
    /// leaves the folded coefficients and weights in the pair.
    pub(super) fn first_rounds(
        &mut self,
        stack: StackView,
        mu_powers: &[EF],
        u: &[EF],
    ) -> Result<()> {
        let session = self.channel.session;
        let Buffers {
            combined,
            table,
            tallies,
            ..
        } = self.buffers;
        let k = session.params.k_whir();
        let low = low_variables(&session.params);
        let run = 1 << session.params.l_skip;

        let ratios = Ratios::new(u)?;
        monomials(
            session,
            table,
            ratios.scale(low..u.len()),
            &ratios.ratios[low..],
        )?;
        let all_columns = Combination {
            first_cell: 0,
            coefficients: session.ext_table(mu_powers)?,
            out: combined.clone(),
            first_sum: 0,
            rotates: false,
        };
        poly::combine(session, stack, &[all_columns], table, low, tallies)?;
        let sums = tallies.collect(session, 1 << low)?;

        let mut vectors = [
            sums.chunks(run).flat_map(to_message).collect_vec(),
            evals_eq_hypercube_serial(&u[..low]),
        ];
        let mut fold = vec![EF::ONE];
        let mut scale = ratios.scale(k..u.len());
        for &coordinate in &u[..k] {
            let alpha = self.sumcheck_round(&cross_sums(&vectors[0], &vectors[1]))?;
            let weights = fold_weights(alpha);
            vectors = [0, 1].map(|side| {
                vectors[side]
                    .chunks(2)
                    .map(|pair| dot(pair, &weights[side]))
                    .collect()
            });
            fold.extend(fold.iter().map(|&monomial| monomial * alpha).collect_vec());
            scale *= dot(&[EF::ONE - coordinate, coordinate], &weights[1]);
        }

        let row = |result: usize| {
            let mut weights = EF::zero_vec(1 << low);
            weights[result << k..][..1 << k].copy_from_slice(&fold);
            weights
                .chunks(run)
                .flat_map(to_message_transposed)
                .collect_vec()
        };
        let matrix = (0..1 << (low - k)).flat_map(row).collect_vec();
        poly::map_runs(session, combined, &self.pair.a, &matrix, low)?;
        monomials(session, &self.pair.b, scale, &ratios.ratios[k..])
    }
}

/// An inverse DFT, and then sums over subsets.
fn to_message(run: &[EF]) -> Vec<EF> {
    let mut values = interpolate(run.to_vec());
    for (without, with) in hypercube_edges(run.len()) {
        values[with] = values[with] + values[without];
    }
    values
}

/// Sums over supersets, and then an inverse DFT, which is its own transpose.
fn to_message_transposed(run: &[EF]) -> Vec<EF> {
    let mut values = run.to_vec();
    for (without, with) in hypercube_edges(run.len()) {
        values[without] = values[without] + values[with];
    }
    interpolate(values)
}

/// For each bit in turn, every index below `size` without that bit, and the same with it.
fn hypercube_edges(size: usize) -> impl Iterator<Item = (usize, usize)> {
    let edges = (0..size.ilog2()).cartesian_product(0..size);
    edges
        .filter(|(bit, index)| index >> bit & 1 == 0)
        .map(|(bit, index)| (index, index | 1 << bit))
}
