//! The batched zerocheck: one sumcheck for all constraints and for GKR's claims on its leaves.
//!
//! Each trace has three sums, its [`Channel`](vortica_compiler::Channel)s. Round 0 is univariate
//! over the skip domain, and multilinear rounds follow. It ends in an opening of every column.

mod launch;
mod padding;
mod round0;
mod rounds;
mod weights;

use std::iter::zip;

use itertools::Itertools;
pub(crate) use launch::UNIT;
use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing,
    poly_common::horner_eval,
    proof::{BatchConstraintProof, column_openings_by_rot},
    prover::MatrixDimensions,
};
use tracing::info_span;
use vortica_device::{Arena, Buffer};
use weights::Weights;

use crate::{
    Hash, Options, Result,
    channel::Channel,
    check::{Statement, Trace},
    field::{EF, Ext, Fp},
    gkr::Challenges,
    padding::{TraceRows, is_scanned},
    program::Spills,
    runtime::{Session, Tallies},
};

pub(crate) struct Buffers {
    /// Monomials in the ratios of ξ's hypercube coordinates.
    eq_table: Buffer<Ext>,
    lambda_powers: Buffer<Ext>,
    tallies: Tallies,
    spills: Spills,
    /// Round 0's cosets. They share their memory with `folded`, which comes after them.
    cosets: Buffer<Fp>,
    /// Every variable after round 0, and room for the half of that.
    folded: [Buffer<Ext>; 2],
    openings: Buffer<Ext>,
}

impl Buffers {
    /// The proof holds `spare_bytes` for another stage in any case, so cosets may as well use them.
    pub(crate) fn carve(
        arena: &mut Arena,
        statement: &Statement,
        spare_bytes: usize,
        options: &Options,
    ) -> Result<Self> {
        let params = statement.params;
        let traces = &statement.traces;
        let sum = |size: &dyn Fn(&Trace) -> usize| traces.iter().map(size).sum::<usize>();
        let constraints = traces.iter().map(|trace| trace.key.constraints).max();
        // A row of padding has sums of its own in round 0.
        let sums = sum(&|t| {
            (t.key.round0_slots() << params.l_skip << usize::from(is_scanned(t, options)))
                .max(3 * params.max_constraint_degree)
        });
        let folded = sum(&|t| t.key.air.variables().count() << t.variables);
        let folded_words = 4 * (folded + folded / 2);
        let budget = spare_bytes.clamp(
            *options.tuning.coset_bytes.start(),
            *options.tuning.coset_bytes.end(),
        );
        let coset_words =
            round0::coset_memory(statement, folded_words.max(budget / size_of::<Fp>()));
        let cosets: Buffer<Fp> = arena.take(coset_words.max(folded_words))?;
        let values = cosets.slice(..folded_words).cast::<Ext>();
        let programs = traces
            .iter()
            .flat_map(|t| [&t.key.rows, &t.key.cosets, &t.key.pairs]);
        Ok(Self {
            eq_table: arena.take(1 << statement.variables())?,
            lambda_powers: arena.take(constraints.unwrap_or(0).next_power_of_two())?,
            tallies: Tallies::carve_copies(arena, sums)?,
            spills: Spills::carve(arena, programs, options)?,
            folded: [values.slice(..folded), values.slice(folded..)],
            cosets,
            openings: arena.take(sum(&|t| t.key.air.variables().count()))?,
        })
    }
}

/// What both kinds of round work from.
struct Context<'a> {
    session: &'a Session,
    statement: &'a Statement<'a>,
    buffers: &'a Buffers,
    rows: &'a TraceRows,
    weights: Weights,
    xi: Vec<EF>,
}

/// Returns the proof, and the point r at which it opens the columns.
pub(crate) fn prove<H: Hash>(
    channel: &mut Channel<H>,
    statement: &Statement,
    rows: &TraceRows,
    buffers: &Buffers,
    challenges: Challenges,
) -> Result<(BatchConstraintProof<H::Config>, Vec<EF>)> {
    let session = channel.session;
    let span = (
        info_span!("prover.rap_constraints.round0", phase = "prover").entered(),
        session.stream.span("round 0"),
    );
    let Challenges {
        beta_powers,
        mut xi,
    } = challenges;
    // A trace without interactions may be taller than the tree.
    while xi.len() < statement.traces[0].log_lifted {
        xi.push(channel.sample());
    }
    // λ batches the constraints of an AIR.
    let lambda = channel.sample();
    buffers.tallies.clear(session)?;
    let context = Context {
        session,
        statement,
        buffers,
        rows,
        weights: Weights::new(session, statement, buffers, &xi, &beta_powers, lambda)?,
        xi,
    };

    let round0 = round0::evaluate(&context)?;
    let claims = round0.logup_claims(&context);
    channel.observe(claims.as_flattened());
    // μ batches the channels of all traces.
    let batching = batching_weights(channel.sample(), statement);
    let univariate_round_coeffs = round0.polynomial(&context, &batching);
    channel.observe(&univariate_round_coeffs);
    let r_0 = channel.sample();
    drop(span);

    let _span = (
        info_span!("prover.rap_constraints.mle_rounds", phase = "prover").entered(),
        session.stream.span("later rounds"),
    );
    let mut rounds = rounds::Rounds::new(
        &context,
        batching,
        round0,
        r_0,
        horner_eval(&univariate_round_coeffs, r_0),
    )?;
    let mut sumcheck_round_polys = Vec::new();
    let mut r = vec![r_0];
    for _ in 0..statement.variables() {
        let polynomial = rounds.polynomial()?;
        let values = polynomial.values();
        channel.observe(&values);
        sumcheck_round_polys.push(values);
        let challenge = channel.sample();
        rounds.bind(&polynomial, challenge)?;
        r.push(challenge);
    }

    let column_openings = arrange_openings(statement, &rounds.finish()?);
    let parts = || zip(&statement.traces, &column_openings);
    let common = parts().map(|(trace, parts)| (trace, &parts[0]));
    let others =
        parts().flat_map(|(trace, parts)| parts[1..].iter().map(move |part| (trace, part)));
    for (trace, part) in common.chain(others) {
        for (plain, rotated) in column_openings_by_rot(part, trace.rotates()) {
            channel.observe([&plain, &rotated]);
        }
    }
    let proof = BatchConstraintProof {
        numerator_term_per_air: claims.iter().map(|claim| claim[0]).collect(),
        denominator_term_per_air: claims.iter().map(|claim| claim[1]).collect(),
        univariate_round_coeffs,
        sumcheck_round_polys,
        column_openings,
    };
    Ok((proof, r))
}

/// The weight of each trace's three channels: all LogUp channels take their powers of μ first.
/// The numerator's weight includes the scale of a short trace.
fn batching_weights(mu: EF, statement: &Statement) -> Vec<[EF; 3]> {
    let count = statement.traces.len();
    let powers = mu.powers().take(3 * count).collect_vec();
    let weights = |(index, trace): (usize, &Trace)| {
        [
            powers[2 * index] * trace.numerator_scale(),
            powers[2 * index + 1],
            powers[2 * count + index],
        ]
    };
    statement.traces.iter().enumerate().map(weights).collect()
}

/// From every variable of each trace to the proof's order: the common part first, and each column
/// beside its rotation.
fn arrange_openings(statement: &Statement, mut values: &[EF]) -> Vec<Vec<Vec<EF>>> {
    let arrange = |trace: &Trace| {
        let variables = trace.key.air.variables();
        let own;
        (own, values) = values.split_at(variables.count());
        let mut columns = 0..variables.columns;
        let part = |matrix: &&crate::Matrix| {
            let columns = columns.by_ref().take(matrix.width());
            let offsets = || (0..variables.first_selector()).step_by(variables.columns);
            columns
                .flat_map(|column| offsets().map(move |offset| own[column + offset]))
                .collect_vec()
        };
        let mut parts = trace.parts.iter().map(part).collect_vec();
        parts.rotate_right(1);
        parts
    };
    statement.traces.iter().map(arrange).collect()
}
