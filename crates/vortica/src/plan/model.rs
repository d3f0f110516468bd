//! A bound on the memory of a proof's later stages, from the rows of its traces and before any of them is made.

use std::iter::zip;

use openvm_stark_backend::{StarkProtocolConfig, keygen::types::MultiStarkProvingKey};
use vortica_compiler::{InteractionSizes, Variables};

use crate::{
    Error, Tuning,
    field::{Ext, F, Fp},
    key::LEAF_WORDS,
};

const EXT: u64 = size_of::<Ext>() as u64;
/// What GKR's upper levels take for each leaf that is computed, and for each of all, in eighths of a byte.
const EIGHTHS_PER_KEPT_LEAF: u64 = 82;
const EIGHTHS_PER_LEAF: u64 = 6;
/// Tallies and tables of weights.
const FIXED_BYTES: u64 = 48 << 20;

/// The bound for the traces of one key, whose padding has equal rows. It leaves out WHIR, whose memory follows from the
/// parameters alone.
pub struct StageModel {
    airs: Vec<AirSizes>,
    l_skip: usize,
    tuning: Tuning,
}

struct AirSizes {
    interactions: u64,
    sizes: InteractionSizes,
    variables: u64,
    /// The columns that the reduction combines all of the AIR's into.
    combined: u64,
}

impl StageModel {
    /// The model for `pk`. It needs no device.
    pub fn new<SC: StarkProtocolConfig<F = F>>(
        pk: &MultiStarkProvingKey<SC>,
    ) -> Result<Self, Error> {
        let tuning = Tuning::default();
        let airs = pk.per_air.iter().enumerate().map(|(id, air)| {
            let width = &air.vk.params.width;
            let parts = width
                .preprocessed
                .iter()
                .chain(&width.cached_mains)
                .chain([&width.common_main]);
            Ok(AirSizes {
                interactions: air.vk.symbolic_constraints.interactions.len() as u64,
                sizes: InteractionSizes::of(&air.vk)
                    .map_err(|cause| Error::uncompilable(id, &air.air_name, cause))?,
                variables: Variables::of(&air.vk).count() as u64,
                combined: parts
                    .map(|it| it.div_ceil(tuning.combined_columns) as u64)
                    .sum(),
            })
        });
        Ok(Self {
            airs: airs.collect::<Result<_, Error>>()?,
            l_skip: pk.params.l_skip,
            tuning,
        })
    }

    /// The bytes for traces of so many `rows` by AIR, before their padding.
    pub fn bytes(&self, rows: &[u32]) -> u64 {
        let tile = 1 << self.tuning.log_padding_tile;
        let [mut gkr, mut zerocheck, mut reduction, mut tallest] = [0; 4];
        for (air, &rows) in zip(&self.airs, rows).filter(|(_, rows)| **rows > 0) {
            let height = u64::from(rows).next_power_of_two().max(1 << self.l_skip);
            let kept = if air.sizes.are_local && height >= 4 * tile {
                height.min(u64::from(rows) + 2 * tile)
            } else {
                height
            };
            let mut words = LEAF_WORDS as u64 * air.interactions;
            if u64::from(rows).next_power_of_two() >= tile.max(1 << self.l_skip) {
                words = words.min(air.sizes.derived_columns as u64);
            }
            gkr += air.interactions * (kept * EIGHTHS_PER_KEPT_LEAF + height * EIGHTHS_PER_LEAF)
                / 8
                + kept * words * size_of::<Fp>() as u64;
            let runs = height >> self.l_skip;
            zerocheck += air.variables * runs * EXT * 3 / 2;
            reduction += air.combined * (height + 3 * runs) * EXT;
            tallest = runs.max(tallest);
        }
        // GKR's spills lie in its upper levels, unless those are smaller.
        let spills = self.tuning.spill_bytes as u64;
        let others = (zerocheck + spills).max(reduction) + tallest * EXT;
        gkr.max(gkr.min(2 * spills) + spills).max(others) + FIXED_BYTES
    }
}
