//! One thread's chips: ours for memory and for modular arithmetic, and OpenVM's for the rest.

use std::{collections::BTreeMap, iter::zip, mem, sync::Arc};

use openvm_circuit::{
    arch::{
        Arena, BOUNDARY_AIR_ID, CONNECTOR_AIR_ID, DenseRecordArena, MERKLE_AIR_ID, PROGRAM_AIR_ID,
        VmBuilder, VmChipComplex, VmCircuitConfig,
    },
    system::{SystemChipComplex, SystemRecords, TouchedMemory, cuda::SystemChipInventoryGPU},
};
use openvm_circuit_primitives::{
    Chip, bitwise_op_lookup::BitwiseOperationLookupChipGPU, var_range::VariableRangeCheckerChipGPU,
};
use openvm_cuda_backend::{
    BabyBearPoseidon2GpuEngine as Engine, GpuBackend,
    base::DeviceMatrix,
    prelude::{Digest, F, SC},
};
use openvm_cuda_common::{d_buffer::DeviceBuffer, stream::GpuDeviceCtx};
use openvm_sdk_config::{SdkVmConfig, SdkVmGpuBuilder};
use openvm_stark_backend::prover::{
    AirProvingContext, CommittedTraceData, MatrixDimensions, ProvingContext,
};
use tracing::info_span;
use vortica::device::{self, Buffer, Device, Stream, Timeline};
use vortica_traces::{Context, Lookups, MemoryTracer, ModularTracer, Trace};
use vortica_vm::{
    Error,
    traces::{BUILD, Checkpoint, Chips, Key},
};

use crate::{GpuTraces, arenas::PinnedArenas};

/// The place of the Poseidon2 chip among the inventory's, which are in the reverse order of their AIRs.
const POSEIDON2_CHIP: usize = 1;

/// The traces that have been made, by AIR.
type Made = BTreeMap<usize, AirProvingContext<GpuBackend>>;

pub struct GpuChips {
    stock: VmChipComplex<SC, DenseRecordArena, GpuBackend, SystemChipInventoryGPU>,
    memory: MemoryTracer,
    /// The tracers of the modular, Fp2 and curve chips, each with its AIR.
    modular: Vec<(usize, ModularTracer)>,
    start: Arc<Checkpoint>,
    card: Device,
    timeline: Option<Timeline>,
    /// The stream of OpenVM's chips.
    queue: GpuDeviceCtx,
}

/// What our tracers have taken from OpenVM's pool, by address.
struct Allocations<'a> {
    queue: &'a GpuDeviceCtx,
    buffers: BTreeMap<u64, DeviceBuffer<F>>,
}

/// Waits for a stream when it is dropped, also in a panic.
struct Drain<'a>(&'a GpuDeviceCtx);

impl GpuChips {
    pub(crate) fn new(
        (card, timeline): (&Device, Option<Timeline>),
        queue: &GpuDeviceCtx,
        config: &SdkVmConfig,
        key: &Key<GpuTraces>,
    ) -> Result<Self, Error> {
        let failed = |cause: &dyn std::error::Error| Error::OpenVm {
            action: BUILD,
            cause: cause.to_string(),
        };
        let airs = config.create_airs().map_err(|it| failed(&it))?;
        let stock = VmBuilder::<Engine>::create_chip_complex(&SdkVmGpuBuilder, config, airs, queue)
            .map_err(|it| failed(&it))?;
        let (memory, last) = (&config.as_ref().memory_config, key.per_air.len() - 1);
        let mut modular = Vec::new();
        for (chip, air) in stock.inventory.airs().ext_airs().iter().enumerate() {
            modular.extend(
                ModularTracer::new(card, memory, air.as_any())?.map(|it| (last - chip, it)),
            );
        }
        let poseidon2 = &key.per_air[last - POSEIDON2_CHIP].vk.params.width;
        Ok(Self {
            memory: MemoryTracer::new(card, memory, poseidon2.main_width())?,
            stock,
            modular,
            start: Arc::default(),
            card: card.clone(),
            timeline,
            queue: queue.clone(),
        })
    }

    /// The counts of OpenVM's lookup chips. A config with modular arithmetic has both.
    fn lookups(&self) -> Option<Lookups> {
        let inventory = &self.stock.inventory;
        let range = inventory
            .find_chip::<Arc<VariableRangeCheckerChipGPU>>()
            .next()?;
        let bytes = inventory
            .find_chip::<Arc<BitwiseOperationLookupChipGPU<8>>>()
            .next()?;
        // SAFETY: the chips outlive each call of `trace`.
        let view = |it: &DeviceBuffer<F>| unsafe { Buffer::borrowed(it.as_ptr() as u64, it.len()) };
        Some(Lookups {
            range: view(&range.count),
            byte_pairs: view(&bytes.count),
        })
    }

    /// Makes our traces, and takes the records of their AIRs. Returns the top of the memory's tree too.
    fn own_traces(
        &mut self,
        touched: &TouchedMemory<F>,
        arenas: &mut [DenseRecordArena],
    ) -> device::Result<(Made, Vec<Digest>)> {
        let lookups = self.lookups();
        let mut allocations = Allocations {
            queue: &self.queue,
            buffers: BTreeMap::new(),
        };
        // It is dropped before the allocations, and waits for its work then.
        let stream: Stream = self.card.stream()?;
        self.timeline.iter().for_each(|it| stream.record_into(it));
        let context = &mut Context {
            stream: &stream,
            allocate: &mut |words| allocations.take(words),
        };

        let mut traces = Vec::new();
        let span = info_span!("modular_traces").entered();
        for (air, tracer) in &self.modular {
            if let Some(lookups) = lookups.as_ref().filter(|_| !arenas[*air].is_empty()) {
                let records = mem::replace(&mut arenas[*air], Arena::with_capacity(0, 0));
                traces.push((
                    *air,
                    tracer.trace(context, records.allocated(), lookups)?,
                    Vec::new(),
                ));
            }
        }
        drop(span);
        let _span = info_span!("memory_traces").entered();
        let pages: Vec<_> = self.start.pages().collect();
        let memory = self.memory.trace(context, &pages, touched)?;
        traces.extend([
            (BOUNDARY_AIR_ID, memory.boundary, Vec::new()),
            (MERKLE_AIR_ID, memory.merkle, memory.roots.concat()),
            (
                arenas.len() - 1 - POSEIDON2_CHIP,
                memory.poseidon2,
                Vec::new(),
            ),
        ]);
        stream.synchronize()?;
        let made = traces.into_iter().map(|(air, trace, public_values)| {
            (
                air,
                AirProvingContext::simple(allocations.matrix(&trace), public_values),
            )
        });
        Ok((made.collect(), memory.top_tree))
    }
}

impl Chips<GpuTraces> for GpuChips {
    fn load_program(&mut self, code: CommittedTraceData<GpuBackend>) {
        self.stock.system.load_program(code);
    }

    fn restore(&mut self, start: &Arc<Checkpoint>) -> Result<(), Error> {
        self.start = start.clone();
        Ok(())
    }

    fn trace(
        &mut self,
        system: SystemRecords<F>,
        mut records: PinnedArenas,
    ) -> Result<(ProvingContext<GpuBackend>, Vec<Digest>), Error> {
        let queue = self.queue.clone();
        let _copies = Drain(&queue);
        let mut arenas = mem::take(&mut records.arenas);
        let (mut made, top_tree) =
            (self.own_traces(&system.touched_memory, &mut arenas)).map_err(Error::proving)?;

        // The lookup chips come last, as they must: they count for all the others.
        let _span = info_span!("upload_and_trace_records").entered();
        let (own, chips) = (&mut self.stock.system, self.stock.inventory.chips());
        own.connector.cpu_chip.begin(system.from_state);
        own.connector
            .cpu_chip
            .end(system.to_state, system.exit_code);
        made.insert(
            PROGRAM_AIR_ID,
            own.program
                .generate_proving_ctx(system.filtered_exec_frequencies),
        );
        made.insert(CONNECTOR_AIR_ID, own.connector.generate_proving_ctx(()));
        let first = arenas.len() - chips.len();
        for ((air, arena), chip) in zip(
            arenas.into_iter().enumerate().skip(first),
            chips.iter().rev(),
        ) {
            made.entry(air)
                .or_insert_with(|| chip.generate_proving_ctx(arena));
        }
        queue.stream.synchronize().map_err(Error::proving)?;
        let present = made
            .into_iter()
            .filter(|(_, it)| it.common_main.height() > 0);
        Ok((ProvingContext::new(present.collect()), top_tree))
    }
}

impl Allocations<'_> {
    /// It panics on a full card, as OpenVM's chips do.
    fn take(&mut self, words: usize) -> device::Result<Buffer<u32>> {
        let buffer = DeviceBuffer::<F>::with_capacity_on(words, self.queue);
        // The pool orders memory by OpenVM's stream, and ours is another.
        (self.queue.stream.synchronize()).map_err(|it| device::Error::Pool(it.to_string()))?;
        let address = buffer.as_ptr() as u64;
        self.buffers.insert(address, buffer);
        // SAFETY: it stays in `buffers`, or in a trace, until our stream has finished.
        Ok(unsafe { Buffer::borrowed(address, words) })
    }

    fn matrix(&mut self, trace: &Trace) -> DeviceMatrix<F> {
        let buffer = self.buffers.remove(&trace.cells.ptr().address());
        let buffer = Arc::new(buffer.expect("a trace is one allocation"));
        DeviceMatrix::new(buffer, trace.height, trace.cells.len() / trace.height)
    }
}

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        // A stream that has failed copies no more.
        let _ = self.0.stream.synchronize();
    }
}
