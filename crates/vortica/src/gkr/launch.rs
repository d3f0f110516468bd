//! Launches of `leaves.cu` and `nodes.cu`.

use bytemuck::Zeroable;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::{Buffer, Grid, Ptr};

use super::{
    host::Fraction,
    params::{
        GkrAscend, GkrBindTerms, GkrExport, GkrRounds, GkrTileWeights, LeafJob, LeafTables, Level,
        TileMap, UNITS,
    },
    reading::{GROUP, Reading},
    tiles::Tiles,
};
use crate::{
    Result,
    field::{EF, Ext, Fp},
    poly::SplitTable,
    runtime::{Session, Tallies, Unit, WARP},
};

/// The sums that a pass finds.
pub(super) const SUMS: usize = 8;
const THREADS: usize = 128;
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;
/// A warp computes at least so many leaves at a time, and a task has at most so many.
const FEWEST_LEAVES: usize = 8 * WARP;
const MOST_LEAVES: usize = 2048;

/// The stored fractions of one level. Past them is the padding (0, `padding`).
#[derive(Clone)]
pub(super) struct Nodes {
    /// One word for each leaf, or four for each other node.
    pub p: Buffer<Fp>,
    pub q: Buffer<Ext>,
    /// How many nodes a kernel sees.
    pub length: usize,
    pub padding: EF,
    /// Where in memory each tile of those is, and the logarithm of a tile's nodes.
    pub map: Option<(Buffer<u32>, usize)>,
}

impl Nodes {
    /// Room for a level of `length` nodes, at the start of `memory`.
    pub(super) fn within(memory: &Buffer<Ext>, length: usize, padding: EF) -> Self {
        Self {
            p: memory.slice(..length).cast(),
            q: memory.slice(length..2 * length),
            length,
            padding,
            map: None,
        }
    }

    /// A view of this memory as `length` nodes, whose tile i is tile `table[i]` in memory. The table ends with a tile past
    /// the memory.
    pub(super) fn mapped(self, table: &Buffer<u32>, log_tile: usize, length: usize) -> Self {
        assert!(self.map.is_none());
        Self {
            length,
            map: Some((table.clone(), log_tile)),
            ..self
        }
    }

    /// The map for a kernel whose indices each stand for 2^`log_run` nodes.
    fn tile_map(&self, log_run: usize) -> TileMap {
        match &self.map {
            Some((table, log_tile)) => TileMap {
                table: table.ptr(),
                last: table.len() as u32 - 1,
                log_tile: (log_tile - log_run) as u32,
            },
            None => bytemuck::Zeroable::zeroed(),
        }
    }

    fn unit(&self) -> &'static Unit {
        &UNITS[usize::from(self.p.len() > self.q.len())]
    }

    /// These nodes as those from `first` on of a longer level.
    pub(super) fn view(&self, first: usize) -> Level {
        Level {
            p: self.p.ptr(),
            q: self.q.ptr(),
            padding: self.padding.into(),
            first: first as u32,
            length: self.q.len() as u32,
        }
    }

    /// The first `count` children, on the host.
    pub(super) fn export(
        &self,
        session: &Session,
        reading: Reading,
        count: usize,
    ) -> Result<Vec<Fraction>> {
        let values = session.receive(2 * count, |readback, completion| {
            let params = GkrExport {
                from: self.view(0),
                map: self.tile_map(reading.log_nodes_per_child()),
                readback,
                completion,
                count: count as u64,
                binding: reading.binding_weights(),
                paired: reading.paired.into(),
                binds: reading.binding.is_some().into(),
            };
            // SAFETY: reads are checked against the level's bounds, and the readback holds two values
            // for each child.
            unsafe { session.launch(self.unit(), "gkr_export", session.threads(count), &params) }
        })?;
        let fraction = |pair: &[EF]| Fraction {
            p: pair[0],
            q: pair[1],
        };
        Ok(values.chunks(2).map(fraction).collect())
    }
}

/// Level 0, of which some traces' leaves are stored, and the others are computed whenever they are read.
pub(super) struct Leaves {
    pub jobs: Buffer<LeafJob>,
    pub columns: Buffer<Ptr<Fp>>,
    pub weights: Buffer<Ext>,
    /// Room for four weights for each term.
    pub bound_weights: Buffer<Ext>,
    /// A zero for each of the four ways of reading, which counts its tasks.
    pub taken: Buffer<u32>,
    /// The stored leaves. Their `length` is that of all.
    pub stored: Nodes,
}

impl Leaves {
    /// The tables for tasks of up to so many `leaves`.
    fn tables(&self, session: &Session, leaves: usize, reading: Reading) -> LeafTables {
        let way = usize::from(reading.paired) + 2 * usize::from(reading.binding.is_some());
        LeafTables {
            jobs: self.jobs.ptr(),
            columns: self.columns.ptr(),
            weights: self.weights.ptr(),
            bound_weights: self.bound_weights.ptr(),
            taken: self.taken.slice(way..=way).ptr(),
            job_count: self.jobs.len() as u32,
            log_task: leaves
                .ilog2()
                .min(session.options.tuning.log_padding_tile as u32),
        }
    }

    /// The leaves of a task, so that each of so many `warps` has several.
    fn task_size(&self, warps: usize) -> usize {
        (self.stored.length / warps / 8).clamp(FEWEST_LEAVES, MOST_LEAVES)
    }

    fn bind_terms(&self, session: &Session, others: [EF; 3]) -> Result<()> {
        let [a, b, c] = others;
        let params = GkrBindTerms {
            weights: self.weights.ptr(),
            bound_weights: self.bound_weights.slice(..4 * self.weights.len()).ptr(),
            terms: self.weights.len() as u64,
            corners: [EF::ONE - a - b - c, a, b, c].map(Into::into),
        };
        // SAFETY: the output was cut to four weights for each term.
        unsafe {
            session.launch(
                &UNITS[0],
                "gkr_bind_terms",
                session.threads(4 * self.weights.len()),
                &params,
            )
        }
    }
}

/// Where a pass finds the fractions of a level.
#[derive(Clone)]
pub(super) enum Source<'a> {
    Leaves(&'a Leaves),
    Nodes(Nodes),
}

impl Source<'_> {
    /// The stored nodes, with the length and the padding of the whole.
    pub(super) fn nodes(&self) -> &Nodes {
        match self {
            Self::Leaves(leaves) => &leaves.stored,
            Self::Nodes(nodes) => nodes,
        }
    }

    /// Writes `above`, the level two up.
    pub(super) fn ascend(&self, session: &Session, above: &Nodes) -> Result<()> {
        let nodes = self.nodes();
        let parents = nodes.length.div_ceil(4);
        let mut params = GkrAscend {
            from: nodes.view(0),
            map: nodes.tile_map(2),
            leaves: Zeroable::zeroed(),
            p: above.p.ptr().cast(),
            q: above.q.slice(..parents).ptr(),
            end: parents as u64,
        };
        let (kernel, grid) = match self {
            Self::Leaves(leaves) => {
                let size = leaves.task_size(session.per_multiprocessor(24));
                params.leaves = leaves.tables(session, size, Reading::default());
                let tasks = nodes.length.div_ceil(1 << params.leaves.log_task);
                ("gkr_leaves_ascend", session.warps(tasks))
            }
            Self::Nodes(_) => ("gkr_ascend", session.threads(parents)),
        };
        // SAFETY: stored nodes are checked against their bounds, a task of the others lies within one interaction, and
        // writes are checked against `end`.
        unsafe { session.launch(self.unit(), kernel, grid, &params) }
    }

    fn unit(&self) -> &'static Unit {
        &UNITS[usize::from(matches!(self, Self::Nodes(_)))]
    }

    /// The sums of `rounds.cuh`. The leaves are read in each way once at most.
    pub(super) fn two_rounds(
        &self,
        session: &Session,
        reading: Reading,
        pass: &Pass,
    ) -> Result<Vec<EF>> {
        const BLOCK_WARPS: usize = THREADS / WARP;
        let nodes = self.nodes();
        let groups = nodes.length.div_ceil(reading.nodes_per_group());
        let bound = pass.bound.as_ref().filter(|_| reading.binding.is_some());
        let most_blocks = session.per_multiprocessor(BLOCKS_PER_MULTIPROCESSOR);
        let (prefix, leaves, task_groups) = match self {
            Self::Leaves(leaves) => {
                if let Some(binding) = reading.binding.filter(|_| !reading.paired) {
                    leaves.bind_terms(session, binding)?;
                }
                let tables = leaves.tables(
                    session,
                    leaves.task_size(most_blocks * BLOCK_WARPS),
                    reading,
                );
                (
                    "gkr_leaves",
                    tables,
                    (1 << tables.log_task) / reading.nodes_per_group(),
                )
            }
            Self::Nodes(_) => {
                // A short pass takes as long as one warp, so its groups go to more warps.
                let share = groups.div_ceil(session.per_multiprocessor(BLOCK_WARPS));
                (
                    "gkr",
                    Zeroable::zeroed(),
                    share.next_multiple_of(WARP / GROUP).min(WARP),
                )
            }
        };
        let params = |readback, completion| GkrRounds {
            from: nodes.view(0),
            map: nodes.tile_map(reading.log_nodes_per_child()),
            leaves,
            bound_p: bound.map_or(Ptr::null(), |nodes| nodes.p.ptr().cast()),
            bound_q: bound.map_or(Ptr::null(), |nodes| nodes.q.slice(..groups * GROUP).ptr()),
            low: pass.weights.low,
            high: pass.weights.high,
            sums: pass.tallies.at(0, SUMS),
            readback,
            completion,
            groups: groups as u32,
            warp_groups: task_groups.min(WARP) as u32,
            binding: reading.binding_weights(),
            lambda: pass.lambda.into(),
            low_bits: pass.weights.low_bits as u32,
            log_weight_stride: pass.log_weight_stride as u32,
        };
        let kernel = match (reading.paired, bound.is_some()) {
            (false, false) => "_rounds",
            (false, true) => "_rounds_bound",
            (true, false) => "_rounds_paired",
            (true, true) => "_rounds_paired_bound",
        };
        let kernel = [prefix, kernel].concat();
        let grid = Grid {
            blocks: groups.div_ceil(BLOCK_WARPS * task_groups).min(most_blocks),
            threads: THREADS as u32,
            shared_bytes: BLOCK_WARPS * 2 * WARP * (GROUP + 1) * size_of::<Ext>(),
        };
        session.receive(SUMS, |readback, completion| {
            // SAFETY: reads are as for `ascend`; `bound` holds every group; and the groups, times the stride, stay
            // within the variables of the weights.
            unsafe { session.launch(self.unit(), &kernel, grid, &params(readback, completion)) }
        })
    }
}

/// The `weights` of a layer for its kept `tiles`, in `memory`. Their high table must have an entry for each of all tiles.
pub(super) fn kept_weights(
    session: &Session,
    weights: &SplitTable,
    tiles: &Tiles,
    memory: &Buffer<Ext>,
) -> Result<SplitTable> {
    let params = GkrTileWeights {
        all: weights.high,
        origins: tiles.origins.ptr(),
        kept: memory.slice(..tiles.kept()).ptr(),
        count: tiles.kept() as u64,
    };
    // SAFETY: the origins rise to the number of all tiles, and the output was cut to the kept ones.
    unsafe {
        session.launch(
            &UNITS[1],
            "gkr_tile_weights",
            session.warps(tiles.kept()),
            &params,
        )
    }?;
    Ok(SplitTable {
        high: params.kept,
        ..*weights
    })
}

/// What a pass needs besides its level.
pub(super) struct Pass<'a> {
    pub lambda: EF,
    /// Group g has weight g · 2^`log_weight_stride` of these.
    pub weights: &'a SplitTable,
    pub log_weight_stride: usize,
    /// Where the children go once bound, if there is a binding.
    pub bound: Option<Nodes>,
    pub tallies: &'a Tallies,
}
