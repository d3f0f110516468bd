//! The limits on a segment, and its memory, from the heights of its traces.

use std::{iter::once, sync::Arc};

use bytesize::ByteSize;
use openvm_stark_backend::{
    keygen::types::LinearConstraint,
    memory_metering::{ProvingMemoryConfig, ProvingMemoryCounts},
};
use vortica_failure::Failure;

use super::leaf::LeafRows;
use crate::{Arity, Error, F, Keys, Layout, Program, ProofKind};

/// An access to memory takes one timestamp, and at least so many interactions. A row without any access takes
/// one timestamp at most.
const INTERACTIONS_PER_TIMESTAMP: u64 = 4;
/// The stacked columns beyond its fixed tables that a leaf must have room for, so that any one instruction fits.
const LEAST_COLUMNS: u64 = 16;

/// The part of a segment's memory that its traces may take. The stages of its proof have the rest, which suits RV32IM.
pub const TRACE_PART: f64 = 0.46;

/// The bytes that the stages of a proof take, for traces of so many rows by AIR.
pub type StageBytes = Arc<dyn Fn(&[u32]) -> u64 + Send + Sync>;

/// Judges segments by the heights of their traces.
#[derive(Clone)]
pub struct SegmentSizer {
    /// The AIRs that the heights are of.
    pub layout: Arc<Layout>,
    /// The config's limit on a segment's memory, if it has one.
    pub user_limit: Option<u64>,
    openvm_model: ProvingMemoryConfig,
    stage_bytes: StageBytes,
    leaf_rows: Arc<LeafRows>,
    /// The rows of a leaf's traces that one segment may take.
    leaf_share: u64,
    /// The segments that a leaf has room for.
    leaf_children: usize,
}

/// A limit on a segment.
#[derive(Clone, Copy)]
enum Limit {
    Height,
    /// The config's key of this name.
    Parameter(&'static str),
    Leaf {
        rows: u64,
    },
    Memory,
}

impl SegmentSizer {
    /// The sizer for a proof of this `kind` under `keys`, by a prover whose stages take `stage_bytes`. A limit from the user is on the memory by `openvm_model`.
    ///
    /// The segments of an app proof still suit a leaf, since a work folder keeps them for both kinds of run, unless
    /// the keys leave a leaf too little room.
    pub fn new(
        keys: &Keys,
        kind: ProofKind,
        stage_bytes: StageBytes,
        openvm_model: ProvingMemoryConfig,
    ) -> Result<Self, Error> {
        let layout = keys.layout()?.clone();
        let leaf_height = 1 << keys.config().leaf_params().log_stacked_height();
        let mut sizer = Self {
            leaf_rows: Arc::new(LeafRows::new(&layout.pk)),
            layout,
            user_limit: keys.config().segment_max_memory(),
            openvm_model,
            stage_bytes,
            leaf_share: leaf_height,
            leaf_children: 1,
        };
        let children = (leaf_height / sizer.leaf_rows_of_any_cut()) as usize;
        if children > 0 {
            sizer.leaf_children = children.min(Arity::MAX.leaf());
            sizer.leaf_share = leaf_height / sizer.leaf_children as u64;
        } else if kind == ProofKind::App {
            sizer.leaf_share = u64::MAX;
        }
        Ok(sizer)
    }

    /// The rows of a leaf that no cut can save: those for a short segment of the longest program, which uses
    /// every AIR.
    fn leaf_rows_of_any_cut(&self) -> u64 {
        let rows = self.layout.fixed_heights.iter().map(|it| it.unwrap_or(1));
        let mut rows: Vec<_> = rows.collect();
        rows[self.layout.program_air] = 1 << self.layout.pk.params.log_stacked_height();
        let mut widths = self.stacked_widths(&rows);
        widths[0] += LEAST_COLUMNS;
        self.leaf_rows.of_segment(&rows, &widths)
    }

    /// `arity`, with fewer segments under a leaf if that has no room for as many.
    pub fn fit_arity(&self, arity: Arity) -> Arity {
        let leaf = arity.leaf().min(self.leaf_children);
        Arity::new(leaf, arity.internal()).expect("both are within those of an arity")
    }

    /// Whether the trace of `air` has the same height in every segment.
    pub(super) fn is_fixed(&self, air: usize) -> bool {
        self.layout.fixed_heights[air].is_some()
    }

    /// The heights of traces with so many `rows`.
    pub(super) fn padded(&self, rows: &[u32]) -> impl Iterator<Item = u64> {
        rows.iter()
            .map(|&rows| u64::from(rows).next_power_of_two() * u64::from(rows > 0))
    }

    /// The card's memory for traces of so many `rows`.
    pub fn trace_bytes(&self, rows: &[u32]) -> u64 {
        let cells = self
            .padded(rows)
            .zip(&self.layout.pk.per_air)
            .map(|(height, air)| height * air.vk.params.width.common_main as u64);
        cells.sum::<u64>() * size_of::<F>() as u64
    }

    /// The least memory whose two parts hold the traces of so many `rows` and the stages of their proof.
    pub fn proof_bytes(&self, rows: &[u32]) -> u64 {
        let for_traces = self.trace_bytes(rows) as f64 / TRACE_PART;
        let for_stages = (self.stage_bytes)(rows) as f64 / (1.0 - TRACE_PART);
        for_traces.max(for_stages).ceil() as u64
    }

    /// The memory of so many `rows` as the limit on a segment counts it.
    pub(super) fn limited_bytes(&self, rows: &[u32]) -> u64 {
        match self.user_limit {
            Some(_) => self.openvm_estimate(rows),
            None => self.proof_bytes(rows),
        }
    }

    fn openvm_estimate(&self, rows: &[u32]) -> u64 {
        let mut counts = ProvingMemoryCounts::default();
        for (height, air) in self.padded(rows).zip(&self.layout.pk.per_air) {
            let cells = height as usize * air.vk.params.width.total_width();
            if air.vk.params.need_rot {
                counts.main_cells_with_rot += cells;
            } else {
                counts.main_cells_without_rot += cells;
            }
            counts.interaction_cells +=
                height as usize * air.vk.symbolic_constraints.interactions.len();
        }
        self.openvm_model.estimate(counts).total as u64
    }

    /// Whether so many `rows` are within `max_memory`, and within all that the verifier and a leaf allow.
    pub(super) fn fits(&self, rows: &[u32], max_memory: u64) -> bool {
        self.exceeded(rows, max_memory).is_none()
    }

    /// Fails unless the shortest segment there can be, which has so many `rows`, [fits](Self::fits).
    pub(super) fn check(&self, rows: &[u32], max_memory: u64) -> Result<(), Error> {
        Err(match self.exceeded(rows, max_memory) {
            None => return Ok(()),
            Some(Limit::Height) => {
                let names = self.layout.pk.per_air.iter().map(|air| &air.air_name);
                let (height, air) = self.padded(rows).zip(names).max().expect("a VM has AIRs");
                Error::TraceTooTall {
                    air: air.clone(),
                    needed: height.ilog2() as usize,
                    given: self.layout.pk.params.log_stacked_height(),
                }
            }
            Some(Limit::Parameter(key)) => Error::BadConfig(format!(
                "{key} is too small even for the shortest segment; raise it"
            )),
            Some(Limit::Leaf { rows }) => Error::NoAggregation(format!(
                "a leaf takes {rows} rows for the shortest segment, and has {}; give segments fewer queries, or leaves \
                 a greater stacked height",
                self.leaf_share
            )),
            Some(Limit::Memory) => Error::SegmentsTooSmall {
                needed: ByteSize::b(self.limited_bytes(rows)),
                given: ByteSize::b(max_memory),
            },
        })
    }

    /// Fails unless a segment of `program` can be within all limits but that on memory.
    pub fn check_keys_allow(&self, program: &Program) -> Result<(), Error> {
        self.check(&self.layout.empty_segment(program), u64::MAX)
    }

    /// Whether a leaf has room for its share of segments with so many `rows`.
    pub fn suits_leaf(&self, rows: &[u32]) -> bool {
        self.leaf_rows.of_segment(rows, &self.stacked_widths(rows)) <= self.leaf_share
    }

    fn exceeded(&self, rows: &[u32], max_memory: u64) -> Option<Limit> {
        let pk = &self.layout.pk;
        if self.is_too_tall(rows) {
            return Some(Limit::Height);
        }
        let widths = self.stacked_widths(rows);
        if widths.iter().sum::<u64>() > pk.params.w_stack as u64 {
            return Some(Limit::Parameter("system_params.w_stack"));
        }
        let is_broken = |it: &LinearConstraint| {
            self.weighted_sum(rows, |air| it.coefficients[air].into()) >= it.threshold.into()
        };
        if pk.trace_height_constraints.iter().any(is_broken) {
            return Some(Limit::Parameter(
                "system_params.logup.max_interaction_count",
            ));
        }
        let interactions = self.weighted_sum(rows, |air| {
            let of_a_row = pk.per_air[air].vk.symbolic_constraints.interactions.len() as u64;
            if self.is_fixed(air) {
                0
            } else {
                of_a_row.max(INTERACTIONS_PER_TIMESTAMP)
            }
        });
        if interactions
            >= INTERACTIONS_PER_TIMESTAMP << self.layout.system.memory_config.timestamp_max_bits
        {
            return Some(Limit::Parameter("memory_config.timestamp_max_bits"));
        }
        let leaf_rows = self.leaf_rows.of_segment(rows, &widths);
        if leaf_rows > self.leaf_share {
            return Some(Limit::Leaf { rows: leaf_rows });
        }
        (self.limited_bytes(rows) > max_memory).then_some(Limit::Memory)
    }

    fn is_too_tall(&self, rows: &[u32]) -> bool {
        rows.iter()
            .any(|&rows| rows > 1 << self.layout.pk.params.log_stacked_height())
    }

    /// The heights of traces with so many `rows`, as the verifier counts them: a short trace has the least height.
    fn lifted(&self, rows: &[u32]) -> impl Iterator<Item = u64> {
        self.padded(rows)
            .map(|height| height.max(1 << self.layout.pk.params.l_skip) * u64::from(height > 0))
    }

    /// The sum of the traces' heights, each times the `weight` of its AIR.
    fn weighted_sum(&self, rows: &[u32], weight: impl Fn(usize) -> u64) -> u64 {
        self.lifted(rows).enumerate().fold(0, |sum, (air, height)| {
            height.saturating_mul(weight(air)).saturating_add(sum)
        })
    }

    /// The stacked columns of each commitment. The first has all common traces, and each preprocessed or cached
    /// trace has one of its own.
    fn stacked_widths(&self, rows: &[u32]) -> Vec<u64> {
        let width = |air: usize| &self.layout.pk.per_air[air].vk.params.width;
        let common = self.weighted_sum(rows, |air| width(air).common_main as u64);
        let present = self
            .lifted(rows)
            .enumerate()
            .filter(|&(_, height)| height > 0);
        let others = present.flat_map(|(air, height)| {
            let parts = width(air)
                .preprocessed
                .iter()
                .chain(&width(air).cached_mains);
            parts.map(move |&columns| height * columns as u64)
        });
        let stacked_height = 1 << self.layout.pk.params.log_stacked_height();
        once(common)
            .chain(others)
            .map(|cells| cells.div_ceil(stacked_height))
            .collect()
    }

    /// Fails for a cut from another process that no executor makes under this key, before it sizes anything.
    pub fn check_received(&self, rows: &[u32]) -> Result<(), Failure> {
        if rows.len() != self.layout.airs.len() || self.is_too_tall(rows) {
            let cause = "its traces do not fit the key";
            return Err(Failure::bad_message("a segment's cut", cause));
        }
        Ok(())
    }
}
