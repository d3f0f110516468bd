//! The stacked reduction: from openings of every column, plain and rotated, at the point r, to one
//! opening of each stacked column at a new point u.
//!
//! It reads the traces twice. The first pass combines each group of columns by λ, and the rounds
//! over a group's own variables run on that one vector. When those are bound, the second pass
//! evaluates each of its columns. From then on a column is one entry of the stack, and the host
//! folds those entries.

mod launch;
mod layout;
mod skip;

use std::iter::zip;

use itertools::Itertools;
pub(crate) use launch::UNIT;
use layout::Group;
use openvm_stark_backend::{
    SystemParams,
    p3_field::PrimeCharacteristicRing,
    poly_common::{Squarable, eval_eq_rot_cube},
    proof::StackingProof,
};
use skip::SkipKernels;
use tracing::info_span;
use vortica_device::{Arena, Buffer};

use crate::{
    Hash, Options, Result,
    channel::Channel,
    check::Statement,
    field::{EF, Ext, log2},
    poly::{self, Combination, Pair, Ratios, bind, lagrange_basis, monomials},
    runtime::{Session, Tallies},
    stack::StackView,
};

/// A round's tallies start with those of the inner product.
const CROSS_SUMS: usize = 4;

pub(crate) struct Buffers {
    groups: Vec<Group>,
    commitments: usize,
    /// λ^2i for column i.
    coefficients: Buffer<Ext>,
    /// Monomials in the ratios of r, and later of u.
    table: Buffer<Ext>,
    /// Each group's combined column.
    combined: Buffer<Ext>,
    /// The combined columns and their kernels, once Z is bound.
    pair: Pair,
    tallies: Tallies,
}

impl Buffers {
    pub(crate) fn carve(
        arena: &mut Arena,
        statement: &Statement,
        options: &Options,
    ) -> Result<Self> {
        let params = statement.params;
        let commitments = statement.commitments();
        let groups = layout::groups(&commitments, params, options.tuning.combined_columns);
        let columns: usize = groups.iter().map(|group| group.span.width).sum();
        let runs: usize = groups.iter().map(|group| 1 << group.span.variables).sum();
        let round0_sums = groups.len() * sums_per_group(params);
        Ok(Self {
            commitments: commitments.len(),
            coefficients: arena.take(columns.next_power_of_two())?,
            table: arena.take(1 << statement.variables())?,
            combined: arena.take(runs << params.l_skip)?,
            pair: Pair::carve(arena, runs)?,
            tallies: Tallies::carve_copies(arena, round0_sums.max(CROSS_SUMS + columns))?,
            groups,
        })
    }
}

fn sums_per_group(params: &SystemParams) -> usize {
    2 << params.l_skip
}

/// Returns the proof and the point u. `stack` holds all commitments.
pub(crate) fn prove<H: Hash>(
    channel: &mut Channel<H>,
    stack: StackView,
    buffers: &Buffers,
    r: &[EF],
) -> Result<(StackingProof<H::Config>, Vec<EF>)> {
    let session = channel.session;
    let groups = &buffers.groups;
    let params = &session.params;
    let span = info_span!("prover.openings.stacked_reduction.round0", phase = "prover").entered();
    // λ batches the openings. Each column takes two powers, whether it rotates or not.
    let lambda = channel.sample();
    let ratios = Ratios::new(&r[1..])?;
    let scales = (0..r.len())
        .map(|count| ratios.scale(0..count))
        .collect_vec();
    let sums = combine_groups(session, stack, buffers, lambda, &ratios)?;
    let kernels = SkipKernels::new(params.l_skip, r[0], lambda);
    let per_group = zip(groups, sums.chunks(sums_per_group(params)));
    let univariate_round_coeffs = kernels
        .polynomial(per_group.map(|(group, sums)| (group, sums, scales[group.span.variables])));
    channel.observe(&univariate_round_coeffs);
    let mut u = vec![channel.sample()];
    drop(span);

    let _span = info_span!(
        "prover.openings.stacked_reduction.mle_rounds",
        phase = "prover"
    )
    .entered();
    let basis = lagrange_basis(params.l_skip, u[0]);
    let mut pair = buffers.pair.clone();
    poly::map_runs(session, &buffers.combined, &pair.a, &basis, params.l_skip)?;
    let factors = groups
        .iter()
        .map(|group| kernels.factors(group, &basis))
        .collect_vec();
    let scaled = zip(groups, &factors).map(|(group, factors)| {
        let variables = group.span.variables;
        (variables, factors.map(|factor| factor * scales[variables]))
    });
    launch::group_weights(session, scaled, &buffers.table, &pair.b)?;
    let basis = session.ext_table(&basis)?;

    let mut tails = vec![Tail::default(); buffers.commitments];
    let mut sumcheck_round_polys = Vec::new();
    for bound in 0..=params.n_stack {
        let taller = groups.partition_point(|group| group.span.variables > bound);
        let finished = taller..groups.partition_point(|group| group.span.variables >= bound);
        let length: usize = groups[..taller]
            .iter()
            .map(|group| 1 << (group.span.variables - bound))
            .sum();
        let weights = (bound > 0).then(|| [[EF::ONE - u[bound], u[bound]]; 2]);
        pair.step(session, weights, length, length / 2, &buffers.tallies)?;
        let columns = evaluate_groups(
            session,
            stack,
            buffers,
            &groups[finished.clone()],
            &basis,
            &u[1..],
        )?;
        // The host's share of the round is done while the device does its own. Newly finished columns lie just
        // before those that finished earlier.
        if bound > 0 {
            tails.iter_mut().for_each(|tail| tail.bind(u[bound]));
        }
        let finished = zip(&groups[finished.clone()], &factors[finished]).rev();
        if columns > 0 {
            let (eq, rotation) = eval_eq_rot_cube(&u[1..], &r[1..=bound]);
            for (group, [plain, previous]) in finished.clone() {
                let first = lambda.exp_u64(2 * group.first_column as u64)
                    * (*plain * eq + *previous * rotation);
                let weights = lambda.square().shifted_powers(first).take(group.span.width);
                tails[group.commitment].weights.splice(..0, weights);
            }
        }
        let mut sums = match length + columns {
            0 => EF::zero_vec(CROSS_SUMS),
            _ => buffers.tallies.collect(session, CROSS_SUMS + columns)?,
        };
        for (group, _) in finished {
            let values = sums.drain(sums.len() - group.span.width..);
            tails[group.commitment].values.splice(..0, values);
        }
        if bound == params.n_stack {
            break;
        }
        let mut polynomial = [
            sums[3],
            sums[0] + (sums[3].double() - sums[1] - sums[2]).double(),
        ];
        tails
            .iter_mut()
            .for_each(|tail| tail.add_to(&mut polynomial));
        channel.observe(&polynomial);
        sumcheck_round_polys.push(polynomial);
        u.push(channel.sample());
    }

    let stacking_openings = tails.into_iter().map(|tail| tail.values).collect_vec();
    channel.observe(stacking_openings.iter().flatten());
    let proof = StackingProof {
        univariate_round_coeffs,
        sumcheck_round_polys,
        stacking_openings,
    };
    Ok((proof, u))
}

/// The first pass. Returns each group's sums over the hypercube, under the monomials of `ratios`.
fn combine_groups(
    session: &Session,
    stack: StackView,
    buffers: &Buffers,
    lambda: EF,
    ratios: &Ratios,
) -> Result<Vec<EF>> {
    let params = &session.params;
    buffers.tallies.clear(session)?;
    let squares = lambda
        .square()
        .exp_powers_of_2()
        .take(log2(buffers.coefficients.len()));
    monomials(
        session,
        &buffers.coefficients,
        EF::ONE,
        &squares.collect_vec(),
    )?;
    monomials(session, &buffers.table, EF::ONE, &ratios.ratios)?;
    let mut end = 0;
    let combination = |(index, group): (usize, &Group)| {
        let start = end;
        end += 1 << (params.l_skip + group.span.variables);
        Combination {
            first_cell: group.span.first_cell,
            coefficients: buffers
                .coefficients
                .slice(group.first_column..group.first_column + group.span.width),
            out: buffers.combined.slice(start..end),
            first_sum: index * sums_per_group(params),
            rotates: group.rotates,
        }
    };
    let combinations = buffers
        .groups
        .iter()
        .enumerate()
        .map(combination)
        .collect_vec();
    poly::combine(
        session,
        stack,
        &combinations,
        &buffers.table,
        params.l_skip,
        &buffers.tallies,
    )?;
    buffers
        .tallies
        .collect(session, combinations.len() * sums_per_group(params))
}

/// The second pass, over groups whose variables are all bound to `point`. Their columns' values
/// follow the cross sums in the tallies. Returns their number.
fn evaluate_groups(
    session: &Session,
    stack: StackView,
    buffers: &Buffers,
    groups: &[Group],
    basis: &Buffer<Ext>,
    point: &[EF],
) -> Result<usize> {
    if groups.is_empty() {
        return Ok(0);
    }
    let ratios = Ratios::new(point)?;
    monomials(
        session,
        &buffers.table,
        ratios.scale(0..point.len()),
        &ratios.ratios,
    )?;
    let mut columns = 0;
    for span in layout::joined_spans(groups) {
        let sums = buffers.tallies.at(CROSS_SUMS + columns, span.width);
        launch::evaluate_columns(session, stack, span, [basis, &buffers.table], sums)?;
        columns += span.width;
    }
    Ok(columns)
}

/// The end of one commitment's stack, where each entry has no variables of its own left.
#[derive(Clone, Default)]
struct Tail {
    values: Vec<EF>,
    weights: Vec<EF>,
}

impl Tail {
    /// Completes the last pair with the stack's padding, and adds the pairs to a round polynomial's values at 1 and 2.
    fn add_to(&mut self, [at_1, at_2]: &mut [EF; 2]) {
        let length = self.values.len().next_multiple_of(2);
        self.values.resize(length, EF::ZERO);
        self.weights.resize(length, EF::ZERO);
        for (a, b) in zip(self.values.chunks(2), self.weights.chunks(2)) {
            *at_1 += a[1] * b[1];
            *at_2 += (a[1].double() - a[0]) * (b[1].double() - b[0]);
        }
    }

    fn bind(&mut self, challenge: EF) {
        bind(&mut self.values, challenge);
        bind(&mut self.weights, challenge);
    }
}
