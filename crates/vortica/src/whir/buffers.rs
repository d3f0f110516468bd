//! WHIR's memory.

use itertools::Itertools;
use openvm_stark_backend::SystemParams;
use vortica_device::{Arena, Buffer};

use crate::{
    Options, Result,
    commit::Openings,
    field::{COORDINATES, Ext, Fp},
    hash::Tree,
    ntt::Encoded,
    poly::Pair,
    runtime::Tallies,
};

/// The commitment that one round makes, and the next one queries.
pub(super) struct Oracle {
    pub codeword: Encoded,
    pub tree: Tree,
    pub openings: Openings,
}

pub(crate) struct Buffers {
    /// The stacked columns, combined. The first codeword takes this memory over.
    pub(super) combined: Buffer<Ext>,
    /// The coefficients and their weights, from the first fold on.
    pub(super) pair: Pair,
    pub(super) table: Buffer<Ext>,
    pub(super) tallies: Tallies,
    /// The first round's queries to each commitment.
    pub(super) openings: Vec<Openings>,
    /// Where dropped codewords are recomputed.
    pub(super) recomputed: Encoded,
    /// One for each round but the last.
    pub(super) oracles: Vec<Oracle>,
}

/// The low variables that the first round handles on the host: those it folds, and the skip domain.
pub(super) fn low_variables(params: &SystemParams) -> usize {
    params.k_whir().max(params.l_skip)
}

impl Buffers {
    /// `widths` are the stacked widths of the commitments, and `recomputes` tells whether any of
    /// them dropped its codeword. The proof holds `spare_bytes` for another stage in any case.
    pub(crate) fn carve(
        arena: &mut Arena,
        params: &SystemParams,
        widths: &[usize],
        common_tree: &Tree,
        recomputes: bool,
        spare_bytes: usize,
        options: &Options,
    ) -> Result<Self> {
        let start = arena.used();
        let k = params.k_whir();
        let rounds = &params.whir.rounds;
        let variables = params.log_stacked_height();
        let log_height = variables + params.log_blowup;

        // Codewords halve each round and are queried in the next, so two buffers serve in turn.
        let words = |round: usize| {
            if round < rounds.len() {
                Encoded::words(COORDINATES, log_height - round)
            } else {
                0
            }
        };
        // The second is first written after the last query to the common commitment, whose tree
        // this proof owns.
        let spent: Buffer<Fp> = common_tree.nodes.cast();
        let memory = [
            arena.take(words(1).max(COORDINATES << variables))?,
            if spent.len() >= words(2) {
                spent
            } else {
                arena.take(words(2))?
            },
        ];
        let oracle = |round: usize| -> Result<Oracle> {
            let log_height = log_height - round;
            Ok(Oracle {
                codeword: Encoded {
                    cells: memory[(round - 1) % 2].clone(),
                    width: COORDINATES,
                    log_height,
                },
                tree: Tree::carve(arena, log_height - k)?,
                openings: Openings::carve(
                    arena,
                    rounds[round].num_queries,
                    COORDINATES,
                    log_height,
                    k,
                )?,
            })
        };
        let oracles = (1..rounds.len()).map(oracle).try_collect()?;
        let openings = widths
            .iter()
            .map(|&width| Openings::carve(arena, rounds[0].num_queries, width, log_height, k));
        let openings = openings.try_collect()?;
        let widest = widths.iter().copied().max().unwrap_or(1);
        let pair = Pair::carve(arena, 1 << (variables - k))?;
        let table = arena.take(1 << (variables - k))?;
        let tallies = Tallies::carve_copies(arena, (1 << low_variables(params)).max(4))?;
        let spare_words = spare_bytes.saturating_sub(arena.used() - start) / size_of::<Fp>();
        let limits = &options.tuning.recomputed_words;
        let batch =
            (spare_words.clamp(*limits.start(), *limits.end()) >> log_height).clamp(1, widest);
        Ok(Self {
            combined: memory[0].slice(..COORDINATES << variables).cast(),
            pair,
            table,
            tallies,
            recomputed: Encoded::carve(arena, if recomputes { batch } else { 0 }, log_height)?,
            openings,
            oracles,
        })
    }
}
