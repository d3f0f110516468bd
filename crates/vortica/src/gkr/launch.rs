//! Launches of `gkr.cu`.

use std::ops::Range;

use openvm_stark_backend::p3_field::extension::BinomiallyExtendable;
use vortica_device::{Buffer, Grid, Ptr, shared_struct};

use super::{host::Fraction, tiles::Tiles};
use crate::{
    Result,
    field::{EF, Ext, ExtArg, F, Fp},
    poly::SplitTable,
    runtime::{Completion, File, Session, Sums, Tallies, Unit, WARP, definitions, kernel_file},
};

const FILES: &[File] = &[kernel_file!("gkr/level.cuh"), kernel_file!("gkr/gkr.cu")];

/// The kernels for the leaves, and for the other levels.
pub(crate) static UNITS: [Unit; 2] = [
    Unit {
        name: "gkr_leaves",
        definitions: || definitions("Fp"),
        files: FILES,
    },
    Unit {
        name: "gkr_nodes",
        definitions: || definitions("Ext"),
        files: FILES,
    },
];

fn definitions(numerator: &str) -> String {
    definitions!(
        Level,
        TileMap,
        Binding,
        GkrAscend,
        GkrRounds,
        GkrExport,
        GkrTileWeights
    ) + &format!("typedef {numerator} Numerator;\n")
}

/// The nodes under the two variables of one pass.
pub(super) const GROUP: usize = 8;
/// The sums that a pass finds.
pub(super) const SUMS: usize = 8;
const THREADS: usize = 128;
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;

shared_struct! {
    struct Level {
        pub p: Ptr<Fp>,
        pub q: Ptr<Ext>,
        pub padding: ExtArg,
        pub first: u32,
        pub length: u32,
    }

    struct TileMap {
        /// Null if every tile is read where it stands.
        pub table: Ptr<u32>,
        pub last: u32,
        pub log_tile: u32,
    }

    /// The weights of [`Reading::binding`], as `Multiplier`s of `level.cuh`.
    struct Binding {
        pub plain: [ExtArg; 3],
        pub wrapped: [ExtArg; 3],
    }

    struct GkrAscend {
        pub from: Level,
        pub map: TileMap,
        pub p: Ptr<Ext>,
        pub q: Ptr<Ext>,
        pub end: u64,
    }

    struct GkrRounds {
        pub from: Level,
        pub map: TileMap,
        pub bound_p: Ptr<Ext>,
        pub bound_q: Ptr<Ext>,
        pub low: Ptr<Ext>,
        pub high: Ptr<Ext>,
        pub sums: Sums,
        pub readback: Ptr<Ext>,
        pub completion: Completion,
        pub first_group: u32,
        pub end_group: u32,
        pub binding: Binding,
        pub lambda: ExtArg,
        pub low_bits: u32,
        pub log_weight_stride: u32,
        pub warp_groups: u64,
    }

    struct GkrExport {
        pub from: Level,
        pub map: TileMap,
        pub readback: Ptr<Ext>,
        pub completion: Completion,
        pub count: u64,
        pub binding: Binding,
        pub paired: u32,
        pub binds: u32,
    }

    struct GkrTileWeights {
        pub all: Ptr<Ext>,
        pub origins: Ptr<u32>,
        pub kept: Ptr<Ext>,
        pub count: u64,
    }
}

/// Neighbouring fractions of one level, from `first` on. Past them is the padding (0, `padding`).
#[derive(Clone)]
pub(super) struct Nodes {
    /// One word for each leaf, or four for each other node.
    pub p: Buffer<Fp>,
    pub q: Buffer<Ext>,
    pub first: usize,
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
            first: 0,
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

    fn view(&self) -> Level {
        Level {
            p: self.p.ptr(),
            q: self.q.ptr(),
            padding: self.padding.into(),
            first: self.first as u32,
            length: self.q.len() as u32,
        }
    }

    /// The runs of `size` nodes that these cover.
    fn runs(&self, size: usize) -> Range<usize> {
        assert!(self.first.is_multiple_of(size));
        self.first / size..(self.first + self.length).div_ceil(size)
    }

    /// Writes their share of `above`, the level two up.
    pub(super) fn ascend(&self, session: &Session, above: &Nodes) -> Result<()> {
        let parents = self.runs(4);
        let params = GkrAscend {
            from: self.view(),
            map: self.tile_map(2),
            p: above.p.ptr().cast(),
            q: above.q.slice(..parents.end).ptr(),
            end: parents.end as u64,
        };
        // SAFETY: reads are checked against the level's bounds, and writes against `end`.
        unsafe {
            session.launch(
                self.unit(),
                "gkr_ascend",
                session.threads(parents.len()),
                &params,
            )
        }
    }

    /// Adds the share of these nodes to the sums of `two_rounds` in `gkr.cu`.
    pub(super) fn two_rounds(
        &self,
        session: &Session,
        reading: Reading,
        pass: &Pass,
    ) -> Result<Vec<EF>> {
        let groups = self.runs(reading.nodes_per_group());
        let bound = pass.bound.as_ref().filter(|_| reading.binding.is_some());
        let most_blocks = session.per_multiprocessor(BLOCKS_PER_MULTIPROCESSOR);
        // A short pass takes as long as one warp, so its groups go to more warps.
        let warp_groups = groups
            .len()
            .div_ceil(session.per_multiprocessor(THREADS / WARP))
            .next_multiple_of(WARP / GROUP)
            .min(WARP);
        let params = |readback, completion| GkrRounds {
            from: self.view(),
            map: self.tile_map(reading.log_nodes_per_child()),
            bound_p: bound.map_or(Ptr::null(), |nodes| nodes.p.ptr().cast()),
            bound_q: bound.map_or(Ptr::null(), |nodes| {
                nodes.q.slice(..groups.end * GROUP).ptr()
            }),
            low: pass.weights.low,
            high: pass.weights.high,
            sums: pass.tallies.at(0, SUMS),
            readback,
            completion,
            first_group: groups.start as u32,
            end_group: groups.end as u32,
            binding: reading.binding_weights(),
            lambda: pass.lambda.into(),
            low_bits: pass.weights.low_bits as u32,
            log_weight_stride: pass.log_weight_stride as u32,
            warp_groups: warp_groups as u64,
        };
        let kernel = match (reading.paired, bound.is_some()) {
            (false, false) => "gkr_rounds",
            (false, true) => "gkr_rounds_bound",
            (true, false) => "gkr_rounds_paired",
            (true, true) => "gkr_rounds_paired_bound",
        };
        let grid = Grid {
            blocks: groups
                .len()
                .div_ceil(THREADS / WARP * warp_groups)
                .min(most_blocks),
            threads: THREADS as u32,
            shared_bytes: THREADS / WARP * 2 * WARP * (GROUP + 1) * size_of::<Ext>(),
        };
        session.receive(SUMS, |readback, completion| {
            // SAFETY: reads are checked against the level's bounds; `bound` holds every group; and
            // the groups, times the stride, stay within the variables of the weights.
            unsafe { session.launch(self.unit(), kernel, grid, &params(readback, completion)) }
        })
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
                from: self.view(),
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

/// How a layer gets its children from nodes.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Whether they are the sums of pairs.
    pub paired: bool,
    /// For two variables that are yet to be bound in memory: eq of their challenges, on the corners after (0, 0).
    pub binding: Option<[EF; 3]>,
}

impl Reading {
    /// The most nodes behind one group.
    pub(super) const WIDEST_GROUP: usize = 8 * GROUP;

    pub(super) fn log_nodes_per_child(&self) -> usize {
        usize::from(self.paired) + 2 * usize::from(self.binding.is_some())
    }

    pub(super) fn nodes_per_group(&self) -> usize {
        GROUP << self.log_nodes_per_child()
    }

    fn binding_weights(&self) -> Binding {
        let weights = self.binding.unwrap_or_default();
        let non_residue = <F as BinomiallyExtendable<4>>::W;
        Binding {
            plain: weights.map(Into::into),
            wrapped: weights.map(|weight| (weight * non_residue).into()),
        }
    }
}

/// What all launches of one pass share.
pub(super) struct Pass<'a> {
    pub lambda: EF,
    /// Group g has weight g · 2^`log_weight_stride` of these.
    pub weights: &'a SplitTable,
    pub log_weight_stride: usize,
    /// Where the children go once bound, if there is a binding.
    pub bound: Option<Nodes>,
    pub tallies: &'a Tallies,
}
