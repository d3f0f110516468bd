//! One proof's traces on the card, and the size of the work that they make.

use openvm_cuda_backend::{GpuBackend, base::DeviceMatrix};
use openvm_stark_backend::{
    memory_metering::{ProvingMemoryConfig, ProvingMemoryCounts},
    prover::{AirProvingContext, MatrixDimensions, ProverBackend, ProvingContext},
};

use crate::{DeviceKey, F};

/// A column-major matrix of Montgomery words in device memory. It lives as long as its [`Segment`].
#[derive(Clone, Copy, Debug)]
pub struct DeviceCells {
    /// The device address of the first cell.
    pub address: u64,
    /// How many cells there are.
    pub len: usize,
    /// How many columns they form.
    pub width: usize,
}

impl DeviceCells {
    fn of(matrix: &DeviceMatrix<F>) -> Self {
        Self {
            address: matrix.buffer().as_ptr() as u64,
            len: matrix.height() * matrix.width(),
            width: matrix.width(),
        }
    }
}

/// What a prover is given for one AIR.
pub struct Trace {
    /// The AIR's index in the key.
    pub air_id: usize,
    /// The AIR's cached traces, which each prover commits to for itself.
    pub cached: Vec<DeviceCells>,
    /// The AIR's common trace.
    pub common: DeviceCells,
    /// The AIR's public values.
    pub public_values: Vec<F>,
}

/// The traces of one proof.
pub struct Segment {
    context: ProvingContext<GpuBackend>,
    /// Cells of the common and cached traces.
    pub cells: usize,
    /// Rows times interactions, over all AIRs.
    pub fractions: usize,
    /// The device memory that OpenVM's segmentation allows for traces of these heights.
    pub estimate_bytes: usize,
}

impl Segment {
    pub(crate) fn new(
        context: ProvingContext<GpuBackend>,
        key: &DeviceKey,
        memory: &ProvingMemoryConfig,
    ) -> Self {
        let mut counts = ProvingMemoryCounts::default();
        let mut cells = 0;
        for (air_id, trace) in &context.per_trace {
            let air = &key.per_air[*air_id];
            let height = trace.height();
            let params = &air.vk.params;
            cells += height * params.width.main_width();
            let class = if params.need_rot {
                &mut counts.main_cells_with_rot
            } else {
                &mut counts.main_cells_without_rot
            };
            *class += height * params.width.total_width();
            counts.interaction_cells += height * air.vk.num_interactions();
            counts.constraint_eval_cells += height * GpuBackend::constraint_eval_buffer_size(air);
        }
        Self {
            context,
            cells,
            fractions: counts.interaction_cells,
            estimate_bytes: memory.estimate(counts).total,
        }
    }

    pub(crate) fn context(&self) -> ProvingContext<GpuBackend> {
        share(&self.context)
    }

    /// Where the traces lie, for another prover to read in place.
    pub fn traces(&self) -> Vec<Trace> {
        self.context
            .per_trace
            .iter()
            .map(|(air_id, trace)| Trace {
                air_id: *air_id,
                cached: trace
                    .cached_mains
                    .iter()
                    .map(|part| DeviceCells::of(&part.trace))
                    .collect(),
                common: DeviceCells::of(&trace.common_main),
                public_values: trace.public_values.clone(),
            })
            .collect()
    }
}

/// Further handles to the same device buffers.
pub(crate) fn share(context: &ProvingContext<GpuBackend>) -> ProvingContext<GpuBackend> {
    let per_trace = context.per_trace.iter().map(|(air_id, trace)| {
        let cached = trace.cached_mains.clone();
        let common = trace.common_main.clone();
        (
            *air_id,
            AirProvingContext::new(cached, common, trace.public_values.clone()),
        )
    });
    ProvingContext::new(per_trace.collect())
}
