//! The trace of the Fiat-Shamir transcript. It is short, and the verifier's run has done its hashing, so the host makes it.

use std::borrow::BorrowMut;

use openvm_recursion_circuit::transcript::transcript::TranscriptCols;
use openvm_stark_backend::{
    TranscriptLog, p3_field::PrimeCharacteristicRing, p3_matrix::dense::RowMajorMatrix,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{CHUNK, F};

use crate::HostTrace;

const WIDTH: usize = size_of::<TranscriptCols<u8>>();

/// The rows of one proof, without its number.
pub(super) struct TranscriptRows {
    cells: Vec<F>,
    /// The states whose permutations the rows look up.
    pub permuted: Vec<[F; 16]>,
}

impl TranscriptRows {
    /// A row has up to [`CHUNK`] observations, or as many samples.
    pub fn new(log: &TranscriptLog<F, [F; 16]>) -> Self {
        let runs = log.samples().chunk_by(|first, second| first == second);
        let rows = Vec::from_iter(runs.flat_map(|run| run.chunks(CHUNK)));
        let mut cells = F::zero_vec(rows.len() * WIDTH);
        let mut permuted = Vec::new();
        // The log has the sponge's first state, and then the result of each permutation.
        let mut state = log.perm_results()[0];
        let mut position = 0;
        for (index, row) in cells.chunks_mut(WIDTH).enumerate() {
            let is_sample = rows[index][0];
            let count = rows[index].len();
            let row: &mut TranscriptCols<F> = row.borrow_mut();
            row.is_proof_start = F::from_bool(index == 0);
            row.tidx = F::from_usize(position);
            row.is_sample = F::from_bool(is_sample);
            row.mask[..count].fill(F::ONE);
            if !is_sample {
                state[..count].copy_from_slice(&log.values()[position..][..count]);
            }
            position += count;
            row.prev_state = state;
            if rows
                .get(index + 1)
                .is_some_and(|next| next[0] || !is_sample)
            {
                permuted.push(state);
                state = log.perm_results()[permuted.len()];
            }
            row.post_state = state;
        }
        Self { cells, permuted }
    }
}

/// The trace of all `proofs`, with at least `least_height` rows.
pub(super) fn join(proofs: &[TranscriptRows], least_height: usize) -> HostTrace {
    let rows = proofs
        .iter()
        .map(|it| it.cells.len() / WIDTH)
        .sum::<usize>();
    let mut cells = F::zero_vec(rows.max(least_height).next_power_of_two() * WIDTH);
    let mut free_rows = cells.chunks_mut(WIDTH);
    for (number, proof) in proofs.iter().enumerate() {
        for (from, to) in proof.cells.chunks(WIDTH).zip(&mut free_rows) {
            to.copy_from_slice(from);
            BorrowMut::<TranscriptCols<F>>::borrow_mut(to).proof_idx = F::from_usize(number);
        }
    }
    HostTrace::simple_no_pis(RowMajorMatrix::new(cells, WIDTH))
}
