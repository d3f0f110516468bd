//! The limits on a segment, and its memory, from the heights of its traces.

use std::sync::Arc;

use bytesize::ByteSize;
use itertools::izip;
use openvm_circuit::arch::execution_mode::Segment;
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey,
    memory_metering::{ProvingMemoryConfig, ProvingMemoryCounts},
};

use super::layout::Layout;
use crate::{Error, F, SC};

/// An access to memory takes one timestamp, and at least so many interactions.
const INTERACTIONS_PER_TIMESTAMP: u64 = 4;

/// What a segment costs however small it is, in stacked columns: WHIR, and its share of the aggregation.
const FIXED_COLUMNS: f64 = 16.0;
/// The time of a LogUp fraction, in that of a cell.
const FRACTION_COST: f64 = 0.8;

/// Judges segments by the heights of their traces.
#[derive(Clone)]
pub(crate) struct SegmentSizer {
    pub pk: Arc<MultiStarkProvingKey<SC>>,
    pub layout: Arc<Layout>,
    pub model: ProvingMemoryConfig,
    pub timestamp_bits: usize,
}

impl SegmentSizer {
    /// Whether the trace of `air` has the same height in every segment.
    pub fn is_fixed(&self, air: usize) -> bool {
        self.layout.fixed_heights[air].is_some()
    }

    /// The heights of traces with so many `rows`.
    pub fn padded(&self, rows: &[u32]) -> impl Iterator<Item = u64> {
        (rows.iter()).map(|&rows| u64::from(rows).next_power_of_two() * u64::from(rows > 0))
    }

    /// The card's memory for traces of so many `rows`, and an eighth more for records on their way to become one.
    pub fn trace_bytes(&self, rows: &[u32]) -> u64 {
        let cells = (self.padded(rows).zip(&self.pk.per_air))
            .map(|(height, air)| height * air.vk.params.width.common_main as u64);
        cells.sum::<u64>() * size_of::<F>() as u64 / 8 * 9
    }

    /// OpenVM's estimate of the memory that a proof of so many `rows` takes, with its traces.
    pub fn proof_bytes(&self, rows: &[u32]) -> u64 {
        let mut counts = ProvingMemoryCounts::default();
        for (height, air) in self.padded(rows).zip(&self.pk.per_air) {
            let cells = height as usize * air.vk.params.width.total_width();
            match air.vk.params.need_rot {
                true => counts.main_cells_with_rot += cells,
                false => counts.main_cells_without_rot += cells,
            }
            counts.interaction_cells +=
                height as usize * air.vk.symbolic_constraints.interactions.len();
        }
        self.model.estimate(counts).total as u64
    }

    /// The time of a segment's proof, in that of a cell.
    pub fn cost(&self, rows: &[u32]) -> f64 {
        let stacked_height = (1u64 << self.pk.params.log_stacked_height()) as f64;
        let traces = izip!(self.padded(rows), &self.pk.per_air).map(|(height, air)| {
            let fractions = air.vk.symbolic_constraints.interactions.len() as f64;
            height as f64 * (air.vk.params.width.total_width() as f64 + FRACTION_COST * fractions)
        });
        FIXED_COLUMNS * stacked_height + traces.sum::<f64>()
    }

    /// Whether so many `rows` are within `max_memory`, and within all that the verifier allows.
    pub fn fits(&self, rows: &[u32], max_memory: u64) -> bool {
        let (pk, params) = (&self.pk, &self.pk.params);
        let interactions = self.weighted_sum(rows, |air| match self.is_fixed(air) {
            true => 0,
            false => pk.per_air[air].vk.symbolic_constraints.interactions.len() as u64,
        });
        let stacked_height = 1 << params.log_stacked_height();
        let mut growing = (self.padded(rows).enumerate()).filter(|(air, _)| !self.is_fixed(*air));
        growing.all(|(_, height)| height <= stacked_height)
            && interactions < INTERACTIONS_PER_TIMESTAMP << self.timestamp_bits
            && self.exceeded_parameter(rows).is_none()
            && self.proof_bytes(rows) <= max_memory
    }

    /// The parameter that allows no proof of so many `rows`, if there is one.
    pub fn exceeded_parameter(&self, rows: &[u32]) -> Option<&'static str> {
        let (pk, params) = (&self.pk, &self.pk.params);
        let cells = self.weighted_sum(rows, |air| {
            pk.per_air[air].vk.params.width.total_width() as u64
        });
        if cells.div_ceil(1 << params.log_stacked_height()) > params.w_stack as u64 {
            return Some("w_stack");
        }
        (pk.trace_height_constraints.iter())
            .any(|it| {
                self.weighted_sum(rows, |air| it.coefficients[air].into()) >= it.threshold.into()
            })
            .then_some("logup.max_interaction_count")
    }

    /// The sum of the traces' heights, each times the `weight` of its AIR. The verifier counts a short trace as one
    /// of the least height.
    fn weighted_sum(&self, rows: &[u32], weight: impl Fn(usize) -> u64) -> u64 {
        let lifted = |height: u64| height.max(1 << self.pk.params.l_skip) * u64::from(height > 0);
        let heights = self.padded(rows).map(lifted).enumerate();
        heights.fold(0, |sum, (air, height)| {
            height.saturating_mul(weight(air)).saturating_add(sum)
        })
    }

    /// Fails for a cut from another process that no executor makes under this key, before it sizes anything.
    pub fn check_received(&self, segment: &Segment) -> Result<(), Error> {
        if segment.trace_heights.len() != self.pk.per_air.len()
            || self.check_heights(segment).is_err()
        {
            return Err(Error::BadMessage {
                what: "a segment's cut",
                cause: "its traces do not fit the key".into(),
            });
        }
        Ok(())
    }

    /// Segments are cut to the stacked height, but the program and the fixed tables cannot be cut.
    pub fn check_heights(&self, segment: &Segment) -> Result<(), Error> {
        let given = self.pk.params.log_stacked_height();
        let names = self.pk.per_air.iter().map(|air| &air.air_name);
        match segment.trace_heights.iter().zip(names).max() {
            Some((&height, air)) if height > 1 << given => Err(Error::TraceTooTall {
                air: air.to_owned(),
                needed: u64::from(height).next_power_of_two().ilog2() as usize,
                given,
            }),
            _ => Ok(()),
        }
    }

    /// A first segment is over the `limit` only where there is no shorter one.
    pub fn check_first(&self, segment: &Segment, limit: u64) -> Result<(), Error> {
        let needed = self.proof_bytes(&segment.trace_heights);
        if needed > limit {
            let [needed, given] = [needed, limit].map(ByteSize::b);
            return Err(Error::SegmentsTooSmall { needed, given });
        }
        Ok(())
    }
}
