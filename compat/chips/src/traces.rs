//! The card's chips and aggregation circuits, with the drop-in behind them.

use std::{
    cell::OnceCell,
    ffi::c_int,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread::{self, JoinHandle},
};

use openvm_circuit_primitives::{
    Chip,
    var_range::{VariableRangeCheckerBus, VariableRangeCheckerChipGPU},
};
use openvm_continuations::circuit::inner::InnerTraceGenImpl;
use openvm_cuda_backend::{
    BabyBearPoseidon2GpuEngine as Engine, GpuBackend, GpuDevice, GpuProverConfig, ProverError,
    data_transporter::transport_matrix_h2d_row,
    prelude::{F, SC},
};
use openvm_cuda_common::stream::{GpuDeviceCtx, cudaStream_t};
use openvm_recursion_circuit::system::VerifierSubCircuit;
use openvm_sdk_config::{SdkVmConfig, SdkVmGpuBuilder};
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    p3_matrix::dense::RowMajorMatrix,
    proof::Proof,
    prover::{CommittedTraceData, DeviceDataTransporter, ProvingContext, TraceCommitter},
};
use parking_lot::Mutex;
use vortica::{
    Diagnosis, Options,
    device::{Device, Target},
};
use vortica_vm::{
    Arity, Config, DeviceUsed, Error,
    traces::{Aggregator, ArenaShape, Key, Needs, Traces, Verifier, describe_panic},
};

use crate::{arenas::PinnedArenas, chips::GpuChips, pool};

thread_local! {
    /// One stream for all engines of a thread. OpenVM's pool joins free pages only within a stream.
    static QUEUE: OnceCell<GpuDeviceCtx> = const { OnceCell::new() };
}

/// What the driver must keep for kernels and for OpenVM's small buffers.
const DRIVER_RESERVE: u64 = 2 << 30;

/// `cudaLaunchAttributePriority`, and a priority above that of proofs. The driver keeps it within the card's range.
const PRIORITY_ATTRIBUTE: c_int = 8;
const HIGH_PRIORITY: c_int = -2;

unsafe extern "C" {
    fn cudaStreamSetAttribute(
        stream: cudaStream_t,
        attribute: c_int,
        value: *const AttributeValue,
    ) -> c_int;
    fn cudaGetLastError() -> c_int;
}

/// `cudaLaunchAttributeValue`, a union in which a priority is the first word.
#[repr(C, align(8))]
struct AttributeValue([c_int; 16]);

/// Makes and proves traces on the first visible card.
pub struct GpuTraces {
    card: Device,
    used: DeviceUsed,
    options: Options,
    /// What the user had the pool take before `main`.
    pooled: u64,
    /// The thread that pins host memory while the keys are loaded.
    pinning: Mutex<Option<JoinHandle<()>>>,
}

impl GpuTraces {
    /// Opens the first visible card, which the user knows by `number`.
    pub fn open(number: u32, options: Options) -> Result<Self, Error> {
        let id = format!("cuda:{number}");
        let card = Device::open(Target::Cuda(0)).map_err(|cause| Error::NoDevice {
            name: id.clone(),
            cause: Box::new(cause.into()),
        })?;
        let setting = |name| std::env::var(name).ok()?.parse::<u64>().ok();
        let pool = setting("VPMM_PAGES").zip(setting("VPMM_PAGE_SIZE"));
        let traces = Self {
            used: DeviceUsed {
                id,
                name: card.info().name.clone(),
                fallback_reason: None,
            },
            card,
            options,
            pooled: pool.map_or(0, |(pages, size)| pages * size),
            pinning: Mutex::default(),
        };
        let engine = traces.engine(Config::default().params())?;
        traces.test_chips(&engine)?;
        // Left to the first key, this would come after `reserve`, and undo it.
        engine.device().join_pool().map_err(Error::proving)?;
        Ok(traces)
    }

    fn wait_for_pinning(&self) {
        let mut pinning = self.pinning.lock();
        let _ = pinning.take().map(JoinHandle::join);
    }

    /// Runs one of OpenVM's kernels. Unlike ours they are compiled ahead, for the cards that were named then.
    fn test_chips(&self, engine: &Engine) -> Result<(), Error> {
        let launch = || {
            let queue = engine.device().device_ctx.clone();
            let chip = VariableRangeCheckerChipGPU::new(VariableRangeCheckerBus::new(0, 8), queue);
            drop(Chip::<(), GpuBackend>::generate_proving_ctx(&chip, ()));
        };
        catch_unwind(AssertUnwindSafe(launch)).map_err(|panic| {
            let (DeviceUsed { id, name, .. }, (major, minor)) =
                (&self.used, self.card.info().capability);
            let cause = describe_panic(&*panic);
            Error::Proving(format!(
                "OpenVM's GPU chips do not run on {id}, a {name} ({cause}); build them for it with \
                 CUDA_ARCH={major}{minor} scripts/install, or pass --host-traces"
            ).into())
        })
    }
}

/// A process must not end while that thread is in the driver.
impl Drop for GpuTraces {
    fn drop(&mut self) {
        self.wait_for_pinning();
    }
}

impl Traces for GpuTraces {
    const ON_CARD: bool = true;

    type Backend = GpuBackend;
    type Proved = GpuBackend;
    type Engine = Engine;
    type Builder = SdkVmGpuBuilder;
    type Arenas = PinnedArenas;
    type Chips = GpuChips;
    type Leaf = VerifierSubCircuit<{ Arity::MAX.leaf() }>;
    type Internal = VerifierSubCircuit<{ Arity::MAX.internal() }>;
    type NodeTraceGen = InnerTraceGenImpl;

    fn device(&self) -> &DeviceUsed {
        &self.used
    }

    fn free_bytes(&self) -> Result<Option<u64>, Error> {
        let free = self.card.free_bytes().map_err(Error::proving)? + self.pooled;
        Ok(Some(
            free.min(self.options.max_device_memory.unwrap_or(free)),
        ))
    }

    fn reserve(&self, needs: Needs) {
        let (card, (segments, instructions)) = (self.card.clone(), needs.records);
        let pin = move || {
            // A stream leaves its pinned memory to the next. Executors and tracers each use one at a time.
            let streams = || drop(Vec::from_iter((0..2 * segments).map(|_| card.stream())));
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, streams);
                PinnedArenas::reserve(segments, instructions);
            });
        };
        self.wait_for_pinning();
        // Without this thread, the buffers are pinned when they are first needed.
        *self.pinning.lock() = thread::Builder::new().spawn(pin).ok();

        let _span = tracing::info_span!("reserve_device_memory").entered();
        self.release();
        let (card, (proofs, bytes)) = (&self.card, needs.proofs.unwrap_or_default());
        // The pool keeps whatever it has taken before, so the driver may not have all this.
        let from_driver = (card.free_bytes()).is_ok_and(|free| free >= needs.card + DRIVER_RESERVE);
        let outside_pool = u64::from(from_driver) * proofs as u64 * bytes;
        pool::grow(needs.card.saturating_sub(outside_pool));
        pool::keep_small_buffers();
        let reserved = card.reserve_arenas(proofs, bytes as usize, from_driver);
        if reserved.is_err() {
            self.release();
        }
    }

    fn release(&self) {
        let _ = self.card.reserve_arenas(0, 0, false);
    }

    fn engine(&self, params: &SystemParams) -> Result<Engine, Error> {
        let mut device = GpuDevice::new(params.clone()).map_err(Error::proving)?;
        device.config.vortica = self.options.clone();
        // The model of memory that sizes our segments, and gives `--segment-max-memory` its meaning.
        *device.prover_config_mut() = GpuProverConfig {
            cache_stacked_matrix: false,
            cache_rs_code_matrix: true,
            zerocheck_save_memory: true,
        };
        let fresh = || with_priority(device.device_ctx.clone());
        device.device_ctx = QUEUE.with(|queue| queue.get_or_init(fresh).clone());
        Ok(Engine::on(device))
    }

    fn arenas(&self, shapes: &[ArenaShape]) -> Result<PinnedArenas, Error> {
        Ok(PinnedArenas::new(shapes))
    }

    fn chips(
        &self,
        engine: &Engine,
        config: &SdkVmConfig,
        key: &Key<Self>,
    ) -> Result<GpuChips, Error> {
        let card = (&self.card, self.options.timeline.clone());
        let chips = GpuChips::new(card, &engine.device().device_ctx, config, key);
        // A run begins once its tracers have their chips.
        self.wait_for_pinning();
        chips
    }

    fn load_key(&self, engine: &Engine, pk: &MultiStarkProvingKey<SC>) -> Result<Key<Self>, Error> {
        Ok(engine.device().transport_pk_to_device(pk))
    }

    fn expect_heights(
        &self,
        engine: &Engine,
        key: &Key<Self>,
        heights: &[usize],
    ) -> Result<(), Error> {
        engine.expect_heights(key, heights).map_err(Error::proving)
    }

    fn compile_kernels(
        &self,
        engine: &Engine,
        key: &Key<Self>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        engine.prepare(key, progress).map_err(Error::proving)
    }

    fn aggregator<S: Verifier<Engine>>(
        &self,
        _: &Engine,
        child: Arc<MultiStarkVerifyingKey<SC>>,
        pk: Arc<MultiStarkProvingKey<SC>>,
        recursive: bool,
    ) -> Aggregator<Self, S> {
        Aggregator::<Self, S>::from_pk::<Engine>(child, pk, recursive, None)
    }

    fn commit(
        &self,
        engine: &Engine,
        trace: RowMajorMatrix<F>,
    ) -> Result<CommittedTraceData<GpuBackend>, Error> {
        let device = engine.device();
        let trace = transport_matrix_h2d_row(&trace, &device.device_ctx).map_err(Error::proving)?;
        let (commitment, data) =
            TraceCommitter::<GpuBackend>::commit(device, &[&trace]).map_err(Error::proving)?;
        Ok(CommittedTraceData {
            commitment,
            trace,
            data: Arc::new(data),
        })
    }

    fn upload(
        &self,
        _: &Engine,
        traces: ProvingContext<GpuBackend>,
    ) -> Result<ProvingContext<GpuBackend>, Error> {
        Ok(traces)
    }

    fn diagnose(
        &self,
        engine: &Engine,
        key: &Key<Self>,
        traces: &ProvingContext<GpuBackend>,
    ) -> Result<Diagnosis, Error> {
        engine.diagnose(key, traces).map_err(Error::proving)
    }

    fn prove(
        &self,
        engine: &Engine,
        key: &Key<Self>,
        traces: ProvingContext<GpuBackend>,
    ) -> Result<Proof<SC>, Error> {
        engine.prove(key, traces).map_err(|error| match error {
            ProverError::Vortica(cause) => cause.into(),
            other => Error::proving(other),
        })
    }
}

/// A trace is many short kernels in a row, and each would otherwise wait for one of a proof's long ones.
fn with_priority(queue: GpuDeviceCtx) -> GpuDeviceCtx {
    let value = AttributeValue([HIGH_PRIORITY; 16]);
    // SAFETY: the stream is live, and the value has the size and alignment of the union.
    unsafe {
        if cudaStreamSetAttribute(queue.stream.as_raw(), PRIORITY_ATTRIBUTE, &value) != 0 {
            // A driver that declines is only slower. OpenVM's next launch must not see the error.
            cudaGetLastError();
        }
    }
    queue
}
