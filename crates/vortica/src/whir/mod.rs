//! WHIR: opens the stacked columns of all commitments at one point.
//!
//! The polynomial stays in coefficients c, which is what each round encodes. Its weights stay in
//! the dual basis, so that the claim is Σ c_i · d_i. There the Möbius kernel of the opening is
//! plain eq(u, i), and an evaluation at z is z^i.

mod buffers;
mod first;
mod launch;

pub(crate) use buffers::Buffers;
use itertools::Itertools;
pub(crate) use launch::UNIT;
use openvm_stark_backend::{
    FiatShamirTranscript,
    p3_field::{BasedVectorSpace, PrimeCharacteristicRing, TwoAdicField},
    poly_common::Squarable,
    proof::WhirProof,
};

use vortica_device::Stream;

use crate::{
    Hash, Result,
    channel::Channel,
    commit::{Committed, Openings},
    field::{EF, F, Fp, convert},
    ntt::{Columns, Rows},
    poly::{Pair, dot_product, monomials},
    stack::StackView,
};

struct Whir<'a, 'c, H: Hash> {
    channel: &'a mut Channel<'c, H>,
    buffers: &'a Buffers,
    /// The coefficients and their weights.
    pair: Pair,
    /// Answers to queries that are not yet in the proof.
    answers: Vec<&'a Openings>,
    proof: WhirProof<H::Config>,
}

/// Opens `commitments`, which `stack` holds, at the reduction's point `u`.
pub(crate) fn prove<H: Hash>(
    channel: &mut Channel<H>,
    commitments: &[&Committed],
    stack: StackView,
    buffers: &Buffers,
    u: &[EF],
) -> Result<WhirProof<H::Config>> {
    let session = channel.session;
    let params = &session.params;
    let config = &session.params.whir;
    let proof = WhirProof {
        mu_pow_witness: channel.grind(config.mu_pow_bits)?,
        whir_sumcheck_polys: Vec::new(),
        codeword_commits: Vec::new(),
        ood_values: Vec::new(),
        folding_pow_witnesses: Vec::new(),
        query_phase_pow_witnesses: Vec::new(),
        initial_round_opened_rows: Vec::new(),
        initial_round_merkle_proofs: Vec::new(),
        codeword_opened_values: Vec::new(),
        codeword_merkle_proofs: Vec::new(),
        final_poly: Vec::new(),
    };
    // μ batches the stacked columns.
    let columns = commitments.iter().map(|commitment| commitment.width).sum();
    let mu_powers = channel.sample().powers().take(columns).collect_vec();
    let on_hypercube = u[0]
        .exp_powers_of_2()
        .take(params.l_skip)
        .chain(u[1..].iter().copied());
    let mut whir = Whir {
        channel,
        buffers,
        pair: buffers.pair.clone(),
        answers: Vec::new(),
        proof,
    };
    buffers.tallies.clear(session)?;
    whir.first_rounds(stack, &mu_powers, &on_hypercube.collect_vec())?;

    for (round, settings) in config.rounds.iter().enumerate() {
        let variables = params.log_stacked_height() - (round + 1) * config.k;
        if round > 0 {
            whir.later_rounds(variables)?;
        }
        let is_last = round + 1 == config.rounds.len();
        if is_last {
            whir.proof.final_poly = convert(
                &session
                    .stream
                    .download(&whir.pair.a.slice(..1 << variables))?,
            );
            whir.channel.observe(&whir.proof.final_poly);
        } else {
            whir.commit(round, variables)?;
        }

        let log_leaves = params.log_stacked_height() + params.log_blowup - round - config.k;
        let witness = whir.channel.grind(config.query_phase_pow_bits)?;
        whir.proof.query_phase_pow_witnesses.push(witness);
        let queries = (0..settings.num_queries)
            .map(|_| whir.channel.transcript.sample_bits(log_leaves) as u32);
        let queries = queries.collect_vec();
        // γ batches this round's evaluations into the claim. The last round samples it too.
        let gamma = whir.channel.sample();

        let indices = session.stream.table(&queries)?;
        if let Some(previous) = round.checked_sub(1) {
            let oracle = &buffers.oracles[previous];
            oracle
                .openings
                .gather_rows(session, &indices, &oracle.codeword, 0)?;
            oracle
                .openings
                .gather_paths(session, &indices, &oracle.tree)?;
            whir.answers.push(&oracle.openings);
        } else {
            for (commitment, openings) in commitments.iter().zip(&buffers.openings) {
                commitment.open(session, (&queries, &indices), openings, &buffers.recomputed)?;
                whir.answers.push(openings);
            }
        }
        if !is_last {
            let root = F::two_adic_generator(log_leaves);
            let points = queries
                .iter()
                .map(|&index| root.exp_u64(index.into()))
                .collect_vec();
            launch::add_constraints(
                session,
                &whir.pair.b.slice(..1 << variables),
                &buffers.table,
                &points,
                gamma,
            )?;
        }
    }
    whir.file_answers(&session.stream)?;
    Ok(whir.proof)
}

/// What binding a variable to `alpha` does to a pair of coefficients, and to a pair of weights.
fn fold_weights(alpha: EF) -> [[EF; 2]; 2] {
    [
        [EF::ONE, alpha],
        [EF::ONE - alpha, alpha.double() - EF::ONE],
    ]
}

impl<H: Hash> Whir<'_, '_, H> {
    /// Sends the round polynomial, given the four sums Σ c_u · d_v, and returns the challenge α.
    ///
    /// On a pair, the polynomial is c_0 + c_1 X, and its weight is (d_0 − d_1)(1 − X) + d_1 X.
    fn sumcheck_round(&mut self, sums: &[EF]) -> Result<EF> {
        let at_2 = (sums[1] + sums[3].double()) * F::from_u8(3) - sums[0] - sums[2].double();
        let polynomial = [sums[1] + sums[3], at_2];
        self.channel.observe(&polynomial);
        self.proof.whir_sumcheck_polys.push(polynomial);
        let witness = self
            .channel
            .grind(self.channel.session.params.whir.folding_pow_bits)?;
        self.proof.folding_pow_witnesses.push(witness);
        Ok(self.channel.sample())
    }

    /// Runs k sumcheck rounds, which leave `variables` variables.
    fn later_rounds(&mut self, variables: usize) -> Result<()> {
        let session = self.channel.session;
        let tallies = &self.buffers.tallies;
        let mut weights = None;
        for unbound in (1..=session.params.k_whir()).rev() {
            let length = 1 << (variables + unbound);
            self.pair
                .step(session, weights, length, length / 2, tallies)?;
            weights = Some(fold_weights(
                self.sumcheck_round(&tallies.collect(session, 4)?)?,
            ));
        }
        self.pair.step(session, weights, 1 << variables, 0, tallies)
    }

    /// Commits to the folded polynomial and evaluates it at a point outside the domain, whose
    /// powers stay in the table.
    fn commit(&mut self, round: usize, variables: usize) -> Result<()> {
        let session = self.channel.session;
        let Buffers {
            oracles,
            table,
            tallies,
            ..
        } = self.buffers;
        let oracle = &oracles[round];
        let coefficients = self.pair.a.slice(..1 << variables);
        let columns = Columns {
            stack: StackView::of_coordinates(session, &coefficients)?,
            first: 0,
            log_height: variables,
            l_skip: 0,
        };
        // A second stream fetches the answers so far, while this one hashes.
        session.stream.synchronize()?;
        oracle.codeword.encode(session, &columns, Rows::All)?;
        oracle.tree.build::<H>(session, &oracle.codeword, false)?;
        self.file_answers(&session.runtime.device.stream()?)?;
        let root = oracle.tree.root::<H>(session)?;
        self.channel.transcript.observe_commit(root);
        self.proof.codeword_commits.push(root);

        let squares = self.channel.sample().exp_powers_of_2().take(variables);
        monomials(session, table, EF::ONE, &squares.collect_vec())?;
        let value = dot_product(session, [&coefficients, table], 1 << variables, tallies)?;
        self.channel.observe([&value]);
        self.proof.ood_values.push(value);
        Ok(())
    }

    /// Puts the answers into the proof. The transcript never sees them, so this can wait.
    fn file_answers(&mut self, stream: &Stream) -> Result<()> {
        let proof = &mut self.proof;
        for answers in self.answers.drain(..) {
            if proof.initial_round_opened_rows.len() < self.buffers.openings.len() {
                proof
                    .initial_round_opened_rows
                    .push(answers.rows(stream, convert)?);
                proof
                    .initial_round_merkle_proofs
                    .push(answers.paths::<H>(stream)?);
            } else {
                let value = |row: &[Fp]| EF::from_basis_coefficients_fn(|i| F::from(row[i]));
                proof
                    .codeword_opened_values
                    .push(answers.rows(stream, value)?);
                proof
                    .codeword_merkle_proofs
                    .push(answers.paths::<H>(stream)?);
            }
        }
        Ok(())
    }
}
