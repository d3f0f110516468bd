//! The rows that verifying a segment's proof takes in a leaf, whose traces are no taller than its stacked height.
//!
//! Most of a leaf's traces follow from the key, and so decide how many segments it can take. Its hashes also grow
//! with a segment's stacked columns, since every query opens all of those, and so they limit each segment.

use std::iter::zip;

use openvm_stark_backend::{SystemParams, keygen::types::MultiStarkProvingKey, p3_field::Field};

use crate::{F, SC};

/// The values of an opened row that one permutation hashes.
const RATE: u64 = 8;
/// The transcript's rows for all that no term of its own covers, which is mostly GKR's 31 layers.
const FIXED_TRANSCRIPT_ROWS: u64 = 2500;
/// The rows in which a leaf takes one sampled index or proof of work apart into bits.
const ROWS_OF_A_SAMPLE: u64 = 32;
/// A bound on the proofs of work in one proof.
const PROOFS_OF_WORK: u64 = 64;

/// A bound on the tallest trace that a leaf has for one segment.
pub(crate) struct LeafRows {
    params: SystemParams,
    airs: Vec<AirTerms>,
}

/// What a leaf goes through for each AIR that has a trace.
#[derive(Clone, Copy, Default)]
struct AirTerms {
    columns: u64,
    constraints: u64,
    interactions: u64,
    /// The fields of all its messages, with the count and the bus of each.
    message_fields: u64,
}

impl LeafRows {
    pub fn new(pk: &MultiStarkProvingKey<SC>) -> Self {
        let airs = pk.per_air.iter().map(|air| {
            let dag = &air.vk.symbolic_constraints;
            AirTerms {
                columns: air.vk.params.width.total_width() as u64,
                constraints: dag.constraints.constraint_idx.len() as u64,
                interactions: dag.interactions.len() as u64,
                message_fields: dag
                    .interactions
                    .iter()
                    .map(|it| it.message.len() as u64 + 2)
                    .sum(),
            }
        });
        Self {
            params: pk.params.clone(),
            airs: airs.collect(),
        }
    }

    /// The bound for a segment with so many `rows` by AIR, whose commitments have these stacked `widths`.
    pub fn of_segment(&self, rows: &[u32], widths: &[u64]) -> u64 {
        let mut sum = AirTerms::default();
        for (air, _) in zip(&self.airs, rows).filter(|&(_, &rows)| rows > 0) {
            // An AIR without any constraint or interaction still takes a row.
            sum.columns += air.columns;
            sum.constraints += air.constraints + 1;
            sum.interactions += air.interactions.max(1);
            sum.message_fields += air.message_fields.max(1);
        }
        // The weight of an interaction takes a row for each bit of its place among all of them, and one more.
        let place_bits = (F::bits() as u64).saturating_sub(self.params.l_skip as u64);
        let traces = [
            self.hashes(widths, sum.columns),
            self.final_polynomial(),
            sum.interactions * (place_bits + 1),
            sum.message_fields,
            sum.constraints,
            // A column's claim has a row, and so has each node of the tree over the columns' places.
            3 * sum.columns + self.params.n_stack.pow(2) as u64,
            self.params.w_stack as u64,
            ROWS_OF_A_SAMPLE * (self.queries().sum::<u64>() + PROOFS_OF_WORK),
        ];
        traces.into_iter().fold(0, u64::max)
    }

    fn queries(&self) -> impl Iterator<Item = u64> {
        self.params
            .whir
            .rounds
            .iter()
            .map(|it| it.num_queries as u64)
    }

    /// Poseidon2's rows: the opened rows, their Merkle paths, and the transcript.
    fn hashes(&self, widths: &[u64], columns: u64) -> u64 {
        let params = &self.params;
        let rows_of_a_query = 1 << params.k_whir();
        let first_depth =
            (params.log_stacked_height() + params.log_blowup - params.k_whir()) as u64;
        let openings = zip(0.., self.queries()).map(|(round, queries)| {
            let path = first_depth - round + rows_of_a_query;
            let of_commitment = |width: u64| rows_of_a_query * width.div_ceil(RATE) + path;
            // The first round opens every commitment, and each later one a single column of extension elements.
            queries
                * match round {
                    0 => widths.iter().copied().map(of_commitment).sum(),
                    _ => of_commitment(1),
                }
        });
        let skip_coefficients = (params.max_constraint_degree as u64 + 3) << params.l_skip;
        let transcript = FIXED_TRANSCRIPT_ROWS
            + 4 * self.airs.len() as u64
            + skip_coefficients
            + columns
            + widths.iter().sum::<u64>()
            + self.queries().sum::<u64>()
            + (1 << params.log_final_poly_len());
        openings.sum::<u64>() + transcript
    }

    /// The rows that evaluate WHIR's final polynomial at each round's queries, and at its one other point.
    fn final_polynomial(&self) -> u64 {
        let params = &self.params;
        let later_rounds = (0..params.num_whir_rounds()).rev();
        let rounds = zip(self.queries(), later_rounds).map(|(queries, later)| {
            (queries + 1) * ((params.k_whir() * later) as u64 + (1 << params.log_final_poly_len()))
        });
        rounds.sum()
    }
}
