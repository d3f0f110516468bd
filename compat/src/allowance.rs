//! How much of the card a proof takes.
//!
//! Operators choose how many provers share a card by the original's memory, and OpenVM's pool never returns a page to the driver.
//! A proof that kept all that fits would starve the others, so it keeps only what fits the original's estimate.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use openvm_stark_backend::{
    memory_metering::{ProvingMemoryConfig, ProvingMemoryCounts},
    prover::{DeviceMultiStarkProvingKey, MatrixDimensions, ProverBackend, ProvingContext},
};

/// The working memory for a proof of `ctx`: what its traces leave of the largest estimate so far. The original's pool would have
/// grown to that too.
pub(crate) fn working_memory<PB: ProverBackend>(
    model: &ProvingMemoryConfig,
    pk: &DeviceMultiStarkProvingKey<PB>,
    ctx: &ProvingContext<PB>,
) -> u64 {
    static LARGEST: AtomicUsize = AtomicUsize::new(0);
    let mut counts = ProvingMemoryCounts::default();
    // The model takes a zero here for an unknown number, and then assumes the worst.
    #[cfg(not(backend_2_0_0))]
    {
        counts.constraint_eval_cells = 1;
    }
    for (air, traces) in &ctx.per_trace {
        // The prover refuses a trace without an AIR.
        let Some(air) = pk.per_air.get(*air) else {
            continue;
        };
        let height = traces.common_main.height();
        let cached: usize = traces.cached_mains.iter().map(|it| it.trace.width()).sum();
        let cells = height * (traces.common_main.width() + cached);
        if air.vk.params.need_rot {
            counts.main_cells_with_rot += cells;
        } else {
            counts.main_cells_without_rot += cells;
        }
        counts.interaction_cells += height * air.vk.symbolic_constraints.interactions.len();
    }
    let estimate = model.estimate(counts);
    let largest = LARGEST.fetch_max(estimate.total, Relaxed);
    (largest.max(estimate.total) - estimate.main) as u64
}
