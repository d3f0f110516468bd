//! What it takes to cut a run without a device: OpenVM's row counters, and the limits on a segment.

use std::sync::Arc;

use bytesize::ByteSize;
use openvm_circuit::arch::execution_mode::{MeteredCtx, Segment};
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey,
    memory_metering::{ProvingMemoryConfig, ProvingMemoryCounts},
};

use crate::{Error, SC};

/// All that the executor needs of a machine with chips.
pub(crate) struct Meter {
    /// Counts rows, and says where to cut.
    pub counter: MeteredCtx,
    /// Another, for a run that first repeats stored cuts and then goes on by itself.
    pub spare: Option<MeteredCtx>,
    /// The AIR of each of the config's executors.
    pub airs: Vec<usize>,
    pub sizer: SegmentSizer,
}

/// Judges segments by the heights of their traces.
#[derive(Clone)]
pub(crate) struct SegmentSizer {
    pub pk: Arc<MultiStarkProvingKey<SC>>,
    pub model: ProvingMemoryConfig,
}

impl SegmentSizer {
    /// OpenVM's estimate of the memory that proving `segment` takes.
    pub fn proof_bytes(&self, segment: &Segment) -> u64 {
        let mut counts = ProvingMemoryCounts::default();
        for (&height, air) in segment.trace_heights.iter().zip(&self.pk.per_air) {
            let rows = if height == 0 {
                0
            } else {
                (height as usize).next_power_of_two()
            };
            let cells = rows * air.vk.params.width.total_width();
            match air.vk.params.need_rot {
                true => counts.main_cells_with_rot += cells,
                false => counts.main_cells_without_rot += cells,
            }
            counts.interaction_cells += rows * air.vk.symbolic_constraints.interactions.len();
        }
        self.model.estimate(counts).total as u64
    }

    /// OpenVM cuts segments to the stacked height, but cannot cut the program or its fixed tables.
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

    /// OpenVM ends a first segment that is over the `limit` only where it found no shorter one.
    pub fn check_first(&self, segment: &Segment, limit: u64) -> Result<(), Error> {
        let needed = self.proof_bytes(segment);
        if needed > limit {
            let [needed, given] = [needed, limit].map(ByteSize::b);
            return Err(Error::SegmentsTooSmall { needed, given });
        }
        Ok(())
    }
}
