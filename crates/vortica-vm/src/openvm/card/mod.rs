//! A card, or the emulated device: our kernels make the traces, and our prover proves them.

mod aggregator;
pub(crate) mod arenas;
mod chips;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{AirProvingContext, CommittedTraceData, ProvingContext},
};
use parking_lot::Mutex;
use vortica::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Diagnosis, Matrix, Options, Poseidon2,
    device::{Device, Module, Priority, Target, sleep_in_waits},
};
use vortica_traces::{AirTrace, Context};

use self::{
    aggregator::CardAggregator,
    arenas::{CardArenas, IdleBuffers, PinnedArenas},
    chips::CardChips,
};
use super::{
    cpu::CpuArenas,
    traces::{ArenaShape, Key, Needs, Traces},
};
use crate::{DeviceUsed, Error, F, Keys, SC};

/// Keys, commitments and traces on the card.
pub(crate) type Native = vortica::Backend<Poseidon2>;

pub(crate) struct CardTraces {
    card: Card,
    used: DeviceUsed,
    idle_buffers: IdleBuffers,
    /// The thread that pins host memory while the keys are loaded.
    pinning: Mutex<Option<JoinHandle<()>>>,
}

/// The device, and how the user wants it used.
#[derive(Clone)]
struct Card {
    device: Device,
    options: Options,
}

impl Card {
    fn engine(&self, params: &SystemParams) -> Engine {
        Engine::deferred(params.clone(), self.options.clone())
    }

    /// Has `make` queue some traces on a stream of their own, and waits for them.
    fn make_traces<T>(
        &self,
        make: impl FnOnce(&mut Context) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let stream = self.device.stream().map_err(Error::proving)?;
        self.options
            .timeline
            .iter()
            .for_each(|it| stream.record_into(it));
        let made = make(&mut Context {
            stream: &stream,
            // SAFETY: `prove` keeps a view of each trace until the prover has finished with it.
            allocate: &mut |words| unsafe { stream.transient(words) },
        })?;
        stream.synchronize().map_err(Error::proving)?;
        Ok(made)
    }
}

/// Finished `traces` as the prover takes them. The AIR of the number `owner` gets the `cached` trace.
fn proving_context(
    traces: impl IntoIterator<Item = (usize, AirTrace)>,
    owner: usize,
    cached: &CommittedTraceData<Native>,
) -> ProvingContext<Native> {
    let convert = |(
        air,
        AirTrace {
            trace,
            public_values,
        },
    )| {
        let width = trace.cells.len() / trace.height;
        let cached = Vec::from_iter((air == owner).then(|| cached.clone()));
        (
            air,
            AirProvingContext::new(
                cached,
                Matrix::from_buffer(trace.cells, width),
                public_values,
            ),
        )
    };
    let has_rows = |(_, it): &(_, AirTrace)| it.trace.height > 0;
    ProvingContext::new(traces.into_iter().filter(has_rows).map(convert).collect())
}

impl CardTraces {
    /// Opens the device, which starts to compile the prover's kernels.
    pub fn open(
        params: &SystemParams,
        choice: DeviceChoice,
        mut options: Options,
    ) -> Result<Self, vortica::Error> {
        options.device = choice;
        Engine::with_options(params.clone(), options.clone())?;
        let device = Device::open(choice.target())?;
        device.pool_memory();
        Ok(Self {
            used: DeviceUsed {
                id: choice.to_string(),
                name: device.info().name.clone(),
                fallback_reason: None,
            },
            idle_buffers: IdleBuffers::new(Some(device.clone())),
            card: Card { device, options },
            pinning: Mutex::default(),
        })
    }

    fn wait_for_pinning(&self) {
        let mut pinning = self.pinning.lock();
        let _ = pinning.take().map(JoinHandle::join);
    }
}

impl Drop for CardTraces {
    fn drop(&mut self) {
        // A process must not end while that thread is in the driver.
        self.wait_for_pinning();
        self.release();
    }
}

impl Traces for CardTraces {
    const ON_CARD: bool = true;

    type Backend = Native;
    type Arenas = CardArenas;
    type Chips = CardChips;
    type Aggregator = CardAggregator;

    fn device(&self) -> &DeviceUsed {
        &self.used
    }

    fn free_bytes(&self) -> Result<Option<u64>, Error> {
        let free = self.card.device.free_bytes().map_err(Error::proving)?;
        Ok(Some(
            free.min(self.card.options.max_device_memory.unwrap_or(free)),
        ))
    }

    fn reserve(&self, needs: Needs) {
        // The emulated device's memory is the host's, and costs nothing to take later.
        if self.card.device.target() == Target::Emulated {
            return;
        }
        sleep_in_waits(needs.is_short_of_cores);
        let (card, buffers) = (self.card.device.clone(), self.idle_buffers.clone());
        let (segments, instructions) = needs.records;
        let pin = move || {
            // A stream leaves its pinned memory to the next. Executors and tracers each use one at a time.
            let streams = || drop(Vec::from_iter((0..2 * segments).map(|_| card.stream())));
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, streams);
                buffers.reserve(segments, instructions);
            });
        };
        self.wait_for_pinning();
        // Without this thread, the buffers are pinned when they are first needed.
        *self.pinning.lock() = thread::Builder::new().spawn(pin).ok();

        let _span = tracing::info_span!("reserve_device_memory").entered();
        let (proofs, bytes) = needs.proofs.unwrap_or_default();
        let rest = needs.card.saturating_sub(proofs as u64 * bytes);
        // If the card has less, the allocation that really fails will say so.
        if (self
            .card
            .device
            .reserve((proofs, bytes as usize), rest as usize))
        .is_err()
        {
            self.release();
        }
    }

    fn release(&self) {
        let _ = self.card.device.reserve((0, 0), 0);
        self.card.device.trim();
    }

    fn arenas(&self, shapes: &[ArenaShape]) -> Result<CardArenas, Error> {
        Ok(match shapes.iter().any(ArenaShape::needs_cpu_chip) {
            true => CardArenas::ForCpuChips(CpuArenas::new(shapes)),
            false => CardArenas::ForKernels(PinnedArenas::new(&self.idle_buffers, shapes)?),
        })
    }

    fn chips(&self, keys: &Arc<Keys>) -> Result<CardChips, Error> {
        let chips = CardChips::new(&self.card, keys);
        // A run begins once its tracers have their chips.
        self.wait_for_pinning();
        chips
    }

    fn load_key(&self, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>, Error> {
        (self.card.engine(&pk.params).device().upload_key(pk)).map_err(Error::proving)
    }

    fn expect_heights(&self, key: &Key<Self>, heights: &[usize]) -> Result<(), Error> {
        (self
            .card
            .engine(&key.params)
            .device()
            .expect_heights(key, heights))
        .map_err(Error::proving)
    }

    fn compile_kernels(
        &self,
        keys: &[&Arc<MultiStarkProvingKey<SC>>],
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        let mut before = 0;
        let compile = |source| self.card.device.compile(source, Priority::Needed);
        let tracers = Vec::from_iter(vortica_traces::sources()?.into_iter().map(compile));
        for pk in keys {
            let mut modules = 0;
            let follow = |done, total| {
                modules = total;
                progress(before + done, before + total + tracers.len());
            };
            (self
                .card
                .engine(&pk.params)
                .device()
                .prepare(&self.load_key(pk)?, follow))
            .map_err(Error::proving)?;
            before += modules;
        }
        (tracers.iter().try_for_each(Module::wait)).map_err(Error::proving)?;
        progress(before + tracers.len(), before + tracers.len());
        Ok(())
    }

    fn commit(
        &self,
        params: &SystemParams,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<Native>, Error> {
        let engine = self.card.engine(params);
        let trace = engine.device().upload_row_major(&trace.values, trace.width);
        (trace.and_then(|it| engine.device().commit_trace(it))).map_err(Error::proving)
    }

    fn diagnose(
        &self,
        key: &Key<Self>,
        traces: &ProvingContext<Native>,
    ) -> Result<Diagnosis, Error> {
        (self.card.engine(&key.params).device().diagnose(key, traces)).map_err(Error::proving)
    }

    fn prove(&self, key: &Key<Self>, traces: ProvingContext<Native>) -> Result<Proof<SC>, Error> {
        // Their memory is freed without a wait for the card, so it must outlast the prover's stream.
        let _views = Vec::from_iter(traces.common_main_traces().map(|(_, it)| it.clone()));
        Ok(self.card.engine(&key.params).prove(key, traces)?)
    }
}
