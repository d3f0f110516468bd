//! A card, or the emulated device, with our prover.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{AirProvingContext, DeviceMultiStarkProvingKey, ProvingContext},
};
use parking_lot::{Condvar, Mutex};
use vortica::{
    Backend, Bn254Poseidon2, DeviceChoice, Diagnosis, Engine, Hash, Matrix, Options, Poseidon2,
    device::{self, Module, Priority, sleep_in_waits},
    kernels::{BlockSizes, SharedMemory, start_compiling},
};
use vortica_openvm::{F, Keys, ProofKind, RootSC, SC, most_instructions};
use vortica_runtime::{Device, Failure, Result};
use vortica_traces::{AirTrace, Context};

use super::{Committed, Key, Prover, Traces, for_root};
use crate::{MemoryPlan, kernels::circuits_to_prepare, records::PinnedBuffers};

/// With fewer cores, the threads that wait for a card would keep them from those that feed it.
const CORES_TO_SPIN: usize = 12;

/// A device that runs our kernels, and how the user wants it used.
pub struct Card {
    id: Device,
    pub(crate) device: &'static device::Device,
    options: Options,
    /// The working memory of all proofs, and the sizes that were planned for it.
    shared: Arc<SharedMemory>,
    planned: Mutex<Option<BlockSizes>>,
    /// The proofs under way, each of which frees its traces when it ends.
    proofs: Mutex<usize>,
    proof_ended: Condvar,
    buffers: PinnedBuffers,
    /// The thread that pins host memory while the keys are loaded.
    pinning: Mutex<Option<JoinHandle<()>>>,
}

impl Card {
    /// Opens the card `id`, or else the emulated device, and starts to compile the prover's kernels.
    pub fn open(id: Device, mut options: Options) -> Result<Self> {
        options.device = match id {
            Device::Cuda(number) => DeviceChoice::Cuda(number),
            _ => DeviceChoice::Emulated,
        };
        let device = start_compiling::<Poseidon2>(options.device.target())
            .map_err(|cause| Failure::fatal(format!("cannot use device {id}: {cause}")))?;
        device.pool_memory();
        let shared = options.shared_memory.insert(Arc::default()).clone();
        Ok(Self {
            id,
            device,
            options,
            shared,
            planned: Mutex::default(),
            proofs: Mutex::default(),
            proof_ended: Condvar::new(),
            buffers: PinnedBuffers::new(Some(device.clone())),
            pinning: Mutex::default(),
        })
    }

    /// An engine that proves on this card.
    pub fn engine(&self, params: &SystemParams) -> Engine<Poseidon2> {
        self.engine_with_hash(params)
    }

    fn engine_with_hash<H: Hash>(&self, params: &SystemParams) -> Engine<H> {
        Engine::deferred(params.clone(), self.options.clone())
    }

    fn prove_with_hash<H: Hash>(
        &self,
        key: &DeviceMultiStarkProvingKey<Backend<H>>,
        traces: ProvingContext<Backend<H>>,
    ) -> Result<Proof<H::Config>> {
        *self.proofs.lock() += 1;
        let _ended = scopeguard::guard((), |()| {
            *self.proofs.lock() -= 1;
            self.proof_ended.notify_all();
        });
        // The traces' memory is freed without a wait for the card, so it must outlast the prover's stream.
        let _views = Vec::from_iter(traces.common_main_traces().map(|(_, it)| it.clone()));
        Ok(self.engine_with_hash::<H>(&key.params).prove(key, traces)?)
    }

    /// Compiles every kernel for `pk`, and returns the number of its modules.
    fn prepare<H: Hash>(
        &self,
        pk: &MultiStarkProvingKey<H::Config>,
        progress: impl Fn(usize, usize),
    ) -> Result<usize> {
        let engine = self.engine_with_hash::<H>(&pk.params);
        let mut modules = 0;
        let follow = |done, total| {
            modules = total;
            progress(done, total);
        };
        engine
            .device()
            .prepare(&engine.device().upload_key(pk)?, follow)?;
        Ok(modules)
    }

    /// Has `make` queue some traces on a stream of their own, and waits for them.
    pub(crate) fn make_traces<T>(&self, make: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let stream = self.device.stream()?;
        if let Some(timeline) = &self.options.timeline {
            stream.record_into(timeline);
        }
        let made = make(&mut Context {
            stream: &stream,
            allocate: &mut |words| loop {
                // SAFETY: `prove` keeps a view of each trace until the prover has finished with it.
                match unsafe { stream.transient(words) } {
                    // What it takes to make traces is only estimated, and a small card has little to spare.
                    Err(device::Error::OutOfMemory { .. }) if self.wait_for_a_proof() => {}
                    taken => break taken,
                }
            },
        })?;
        stream.synchronize()?;
        Ok(made)
    }

    /// Waits until a proof ends, and tells whether any was under way.
    fn wait_for_a_proof(&self) -> bool {
        let mut proofs = self.proofs.lock();
        let is_any = *proofs > 0;
        if is_any {
            self.proof_ended.wait(&mut proofs);
        }
        is_any
    }

    /// Finished `traces` as the prover takes them. A `cached` trace comes with the number of its AIR.
    pub(crate) fn assemble(
        traces: impl IntoIterator<Item = (usize, AirTrace)>,
        cached: Option<(usize, &Committed<Self>)>,
    ) -> Traces<Self> {
        let with_rows = traces.into_iter().filter(|(_, it)| it.trace.height > 0);
        let airs = with_rows.map(|(air, made)| {
            let width = made.trace.cells.len() / made.trace.height;
            let common = Matrix::from_buffer(made.trace.cells, width);
            let cached = Vec::from_iter(cached.filter(|it| it.0 == air).map(|it| it.1.clone()));
            (
                air,
                AirProvingContext::new(cached, common, made.public_values),
            )
        });
        ProvingContext::new(airs.collect())
    }

    pub(crate) fn wait_for_pinning(&self) {
        let mut pinning = self.pinning.lock();
        let _ = pinning.take().map(JoinHandle::join);
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // A process must not end while that thread is in the driver.
        self.wait_for_pinning();
        self.release();
    }
}

impl Prover for Card {
    type Backend = Backend<Poseidon2>;
    type RootKey = DeviceMultiStarkProvingKey<Backend<Bn254Poseidon2>>;

    fn device(&self) -> (Device, String) {
        (self.id, self.device.info().name.clone())
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        let limit = self.options.max_device_memory.unwrap_or(u64::MAX);
        Ok(Some(self.device.free_bytes()?.min(limit)))
    }

    fn reserve(&self, plan: &MemoryPlan, cores: usize) {
        // The emulated device's memory is the host's, and costs nothing to take later.
        if self.id == Device::Emulated {
            return;
        }
        sleep_in_waits(cores < CORES_TO_SPIN);
        let card = self.device;
        let buffers = self.buffers.clone();
        let segments = plan.threads.preflight.get();
        let instructions = most_instructions(plan.segment);
        let all_threads = plan.threads.segments();
        let pin = move || {
            // A stream leaves its pinned memory to the next. Each thread of a pool uses one at a time.
            let streams = || drop(Vec::from_iter((0..all_threads).map(|_| card.stream())));
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, streams);
                buffers.reserve(segments, instructions);
            });
        };
        self.wait_for_pinning();
        // Without this thread, the buffers are pinned when they are first needed.
        *self.pinning.lock() = thread::Builder::new().spawn(pin).ok();

        let _span = tracing::info_span!("reserve_device_memory").entered();
        tracing::debug!(?plan, "dividing the card's memory");
        *self.planned.lock() = plan.blocks;
        self.shared.release();
        // If the card has less, the allocation that really fails will say so.
        match card.reserve(plan.total as usize) {
            Ok(()) => self.reserve_again(),
            Err(_) => self.release(),
        }
    }

    fn reserve_again(&self) {
        if let Some(sizes) = *self.planned.lock() {
            // Without the blocks, each proof takes its own memory.
            let _ = self.shared.reserve(self.device, sizes);
        }
    }

    fn release(&self) {
        self.shared.release();
        self.device.trim();
    }

    fn pinned_buffers(&self) -> Option<&PinnedBuffers> {
        Some(&self.buffers)
    }

    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>> {
        Ok(self.engine(&pk.params).device().upload_key(pk)?)
    }

    fn expect_heights(&self, key: &Key<Self>, heights: &[usize]) -> Result<()> {
        let engine = self.engine(&key.params);
        Ok(engine.device().expect_heights(key, heights)?)
    }

    fn compile_kernels(
        &self,
        keys: &Keys,
        kind: ProofKind,
        progress: &dyn Fn(usize, usize),
    ) -> Result<()> {
        let mut before = 0;
        let compile = |source| self.device.compile(source, Priority::Needed);
        let tracers = Vec::from_iter(vortica_traces::sources()?.into_iter().map(compile));
        let tracer_count = tracers.len();
        let after = |before: usize| {
            move |done, total| progress(before + done, before + total + tracer_count)
        };
        for circuit in circuits_to_prepare(keys, kind)? {
            before += self.prepare::<Poseidon2>(&*keys.proving(circuit)?, after(before))?;
        }
        if kind >= ProofKind::Root {
            before += self.prepare::<Bn254Poseidon2>(keys.root()?, after(before))?;
        }
        tracers.iter().try_for_each(Module::wait)?;
        progress(before + tracer_count, before + tracer_count);
        Ok(())
    }

    fn commit(&self, params: &SystemParams, trace: RowMajorMatrix<F>) -> Result<Committed<Self>> {
        let engine = self.engine(params);
        let trace = engine
            .device()
            .upload_row_major(&trace.values, trace.width)?;
        Ok(engine.device().commit_trace(trace)?)
    }

    fn diagnose(&self, key: &Key<Self>, traces: &Traces<Self>) -> Result<Diagnosis> {
        Ok(self.engine(&key.params).device().diagnose(key, traces)?)
    }

    fn prove(&self, key: &Key<Self>, traces: Traces<Self>) -> Result<Proof<SC>> {
        self.prove_with_hash(key, traces)
    }

    fn load_root_key(&self, pk: &MultiStarkProvingKey<RootSC>) -> Result<Self::RootKey> {
        let engine = self.engine_with_hash::<Bn254Poseidon2>(&pk.params);
        Ok(engine.device().upload_key(pk)?)
    }

    fn prove_root(&self, key: &Self::RootKey, traces: Traces<Self>) -> Result<Proof<RootSC>> {
        self.prove_with_hash(key, for_root(traces))
    }
}
