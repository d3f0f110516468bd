//! Finds where two proofs part.
//!
//! Each challenge depends on all that came before, so only the first difference in the order of the
//! transcript says anything about the cause.

use std::fmt::Debug;

use itertools::{EitherOrBoth, Itertools};
use openvm_stark_backend::{
    StarkProtocolConfig,
    proof::{BatchConstraintProof, GkrProof, Proof, StackingProof, WhirProof},
};

/// Names the first value at which `actual` leaves `expected`: its stage, round and index, and both
/// values. Traces are numbered as the prover sorts them, tallest first.
pub fn first_difference<SC: StarkProtocolConfig>(
    expected: &Proof<SC>,
    actual: &Proof<SC>,
) -> Option<String> {
    if expected == actual {
        return None;
    }
    let located = Messages::of(expected)
        .zip_longest(Messages::of(actual))
        .find_map(|pair| match pair {
            EitherOrBoth::Both(expected, actual) => expected.difference(&actual),
            EitherOrBoth::Left(expected) => Some(format!("{}: missing", expected.name)),
            EitherOrBoth::Right(actual) => Some(format!("{}: not expected", actual.name)),
        });
    located.or_else(|| Some("the proofs differ only in their empty lists".into()))
}

struct Message {
    name: String,
    values: Vec<String>,
}

impl Message {
    fn difference(&self, actual: &Message) -> Option<String> {
        let name = &self.name;
        if *name != actual.name {
            return Some(format!("{name}: found {} in its place", actual.name));
        }
        let expected = &self.values;
        let actual = &actual.values;
        if expected.len() != actual.len() {
            let expected = expected.len();
            let actual = actual.len();
            return Some(format!(
                "{name}: expected {expected} values, found {actual}"
            ));
        }
        let wrong: Vec<usize> = expected
            .iter()
            .zip(actual)
            .positions(|(a, b)| a != b)
            .collect();
        let &index = wrong.first()?;
        Some(format!(
            "{name}, index {index}: expected {}, found {} ({} of {} differ)",
            expected[index],
            actual[index],
            wrong.len(),
            expected.len(),
        ))
    }
}

/// What the prover sends, in the order in which it does.
#[derive(Default)]
struct Messages(Vec<Message>);

impl Messages {
    fn of<SC: StarkProtocolConfig>(proof: &Proof<SC>) -> impl Iterator<Item = Message> {
        let mut messages = Self::default();
        messages.push("commit: root".into(), [proof.common_main_commit]);
        messages.push(
            "commit: heights and cached roots by AIR".into(),
            &proof.trace_vdata,
        );
        messages.push("commit: public values by AIR".into(), &proof.public_values);
        messages.gkr(&proof.gkr_proof);
        messages.zerocheck(&proof.batch_constraint_proof);
        messages.reduction(&proof.stacking_proof);
        messages.whir(&proof.whir_proof);
        messages.0.into_iter()
    }

    fn push(&mut self, name: String, values: impl IntoIterator<Item: Debug>) {
        let values = values
            .into_iter()
            .map(|value| format!("{value:?}"))
            .collect();
        self.0.push(Message { name, values });
    }

    fn gkr<SC: StarkProtocolConfig>(&mut self, proof: &GkrProof<SC>) {
        self.push("GKR: grinding witness".into(), [proof.logup_pow_witness]);
        self.push("GKR: root denominator".into(), [proof.q0_claim]);
        for (layer, claims) in proof.claims_per_layer.iter().enumerate() {
            let rounds = layer
                .checked_sub(1)
                .and_then(|i| proof.sumcheck_polys.get(i));
            for (round, values) in rounds.into_iter().flatten().enumerate() {
                self.push(format!("GKR: layer {layer}, round {round}"), values);
            }
            let values = [claims.p_xi_0, claims.q_xi_0, claims.p_xi_1, claims.q_xi_1];
            self.push(format!("GKR: layer {layer}, claims p0 q0 p1 q1"), values);
        }
    }

    fn zerocheck<SC: StarkProtocolConfig>(&mut self, proof: &BatchConstraintProof<SC>) {
        self.push(
            "zerocheck: numerator sums by trace".into(),
            &proof.numerator_term_per_air,
        );
        self.push(
            "zerocheck: denominator sums by trace".into(),
            &proof.denominator_term_per_air,
        );
        self.push("zerocheck: round 0".into(), &proof.univariate_round_coeffs);
        for (round, values) in (1..).zip(&proof.sumcheck_round_polys) {
            self.push(format!("zerocheck: round {round}"), values);
        }
        for (trace, parts) in proof.column_openings.iter().enumerate() {
            for (part, values) in parts.iter().enumerate() {
                self.push(
                    format!("zerocheck: openings of trace {trace}, part {part}"),
                    values,
                );
            }
        }
    }

    fn reduction<SC: StarkProtocolConfig>(&mut self, proof: &StackingProof<SC>) {
        self.push("reduction: round 0".into(), &proof.univariate_round_coeffs);
        for (round, values) in (1..).zip(&proof.sumcheck_round_polys) {
            self.push(format!("reduction: round {round}"), values);
        }
        for (commitment, values) in proof.stacking_openings.iter().enumerate() {
            self.push(
                format!("reduction: openings of commitment {commitment}"),
                values,
            );
        }
    }

    fn whir<SC: StarkProtocolConfig>(&mut self, proof: &WhirProof<SC>) {
        self.push("WHIR: batching witness".into(), [proof.mu_pow_witness]);
        let rounds = proof.query_phase_pow_witnesses.len();
        let k = proof.whir_sumcheck_polys.len().div_ceil(rounds.max(1));
        for (round, witness) in proof.query_phase_pow_witnesses.iter().enumerate() {
            let name = |what: &str| format!("WHIR: round {round}, {what}");
            for fold in 0..k {
                let index = round * k + fold;
                let values = proof.whir_sumcheck_polys.get(index).into_iter().flatten();
                self.push(name(&format!("fold {fold}")), values);
                let witness = proof.folding_pow_witnesses.get(index);
                self.push(name(&format!("witness of fold {fold}")), witness);
            }
            self.push(name("root"), proof.codeword_commits.get(round));
            self.push(name("out-of-domain value"), proof.ood_values.get(round));
            if round + 1 == rounds {
                self.push(name("final polynomial"), &proof.final_poly);
            }
            self.push(name("query witness"), [witness]);
            self.queries(proof, round);
        }
    }

    fn queries<SC: StarkProtocolConfig>(&mut self, proof: &WhirProof<SC>, round: usize) {
        let Some(index) = round.checked_sub(1) else {
            let name = |tree, query| format!("WHIR: round 0, commitment {tree}, query {query}");
            for (tree, queries) in proof.initial_round_opened_rows.iter().enumerate() {
                for (query, rows) in queries.iter().enumerate() {
                    self.push(name(tree, query) + ", rows", rows);
                }
            }
            for (tree, queries) in proof.initial_round_merkle_proofs.iter().enumerate() {
                for (query, path) in queries.iter().enumerate() {
                    self.push(name(tree, query) + ", path", path);
                }
            }
            return;
        };
        let opened = proof
            .codeword_opened_values
            .get(index)
            .into_iter()
            .flatten();
        for (query, values) in opened.enumerate() {
            self.push(
                format!("WHIR: round {round}, query {query}, values"),
                values,
            );
        }
        let paths = proof
            .codeword_merkle_proofs
            .get(index)
            .into_iter()
            .flatten();
        for (query, path) in paths.enumerate() {
            self.push(format!("WHIR: round {round}, query {query}, path"), path);
        }
    }
}
