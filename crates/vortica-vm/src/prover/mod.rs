//! From a program and its input to a verified proof.

pub mod comparison;
mod execution;
mod finish;
pub mod host_steps;
mod loading;
mod pools;
mod run;
mod stats;
mod work_dir;

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc, thread};

use openvm_circuit::arch::VmState;
use parking_lot::Mutex;
use vortica::{DeviceChoice, Options};
use vortica_runtime::{MemoryBudget, WorkerPool, Workers};

use self::run::Run;
pub use self::{
    execution::{AirSize, Execution},
    stats::{ExecutorUsed, Progress, Proved, RunStats},
};
use crate::{
    AppProof, Arity, Baseline, Cancellation, DeviceRequest, DeviceUsed, Error, F, Input, Keys,
    Program, StarkProof, Threads,
    openvm::{
        backend::{Backend, memory_needs},
        card::CardTraces,
        cpu::CpuTraces,
        cuts::{Cutter, Policy},
        device::LoadedKeys,
        sizer::SegmentSizer,
        spec::Goal,
        traces::Traces,
    },
};

/// Proves any number of programs for one config, on one device. Its threads, keys and the commitments to
/// its latest programs stay loaded between runs. Clones share those, and have settings of their own.
#[derive(Clone)]
pub struct Prover {
    keys: Arc<Keys>,
    device: DeviceUsed,
    backend: Arc<dyn Backend>,
    /// It is fixed at the start, since later the card's free memory says nothing.
    budget: MemoryBudget,
    threads: Option<Threads>,
    work_dir: Option<PathBuf>,
    max_instructions: Option<u64>,
    cancellation: Cancellation,
    /// The other processes that prove in place of `pool`.
    workers: Option<Arc<dyn Workers>>,
    pool: Arc<Mutex<Option<Arc<WorkerPool>>>>,
}

impl Prover {
    /// Opens the device. The `device` of `options` is not read, and a timeline in them rules out the CPU prover.
    pub fn new(keys: Keys, device: DeviceRequest, options: Options) -> Result<Self, Error> {
        let has_timeline = options.timeline.is_some();
        let open = |choice| CardTraces::open(keys.config().params(), choice, options);
        let card = match if has_timeline {
            device.without_fallback()
        } else {
            device
        } {
            DeviceRequest::Cpu if has_timeline => return Err(Error::NoKernels("trace")),
            DeviceRequest::Cpu => Err(None),
            DeviceRequest::Auto => {
                open(DeviceChoice::Cuda(0)).map_err(|cause| Some(cause.to_string()))
            }
            DeviceRequest::Exactly(choice) => {
                Ok(open(choice).map_err(|cause| Error::NoDevice {
                    name: choice.to_string(),
                    cause: Box::new(cause),
                })?)
            }
        };
        match card {
            Ok(card) => Self::on(keys, card),
            Err(fallback_reason) => Self::on(keys, CpuTraces::new(fallback_reason)),
        }
    }

    fn on<T: Traces>(keys: Keys, traces: T) -> Result<Self, Error> {
        let keys = Arc::new(keys);
        Ok(Self {
            device: traces.device().clone(),
            budget: MemoryBudget {
                card: traces.free_bytes()?,
                cores: thread::available_parallelism().map_or(1, NonZeroUsize::get),
                needs: memory_needs(T::ON_CARD),
            },
            backend: Arc::new(Arc::new(LoadedKeys::new(Arc::new(traces), keys.clone()))),
            keys,
            threads: None,
            work_dir: None,
            max_instructions: None,
            cancellation: Cancellation::default(),
            workers: None,
            pool: Arc::default(),
        })
    }

    /// The keys that it proves with.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The device that proves.
    pub fn device(&self) -> &DeviceUsed {
        &self.device
    }

    /// Whether our kernels make the traces, as they do on every device but the CPU prover.
    pub fn traces_on_card(&self) -> bool {
        self.budget.card.is_some()
    }

    /// Overrides the threads, which otherwise follow the cores and the card's free memory.
    pub fn set_threads(&mut self, threads: Threads) {
        self.threads = Some(threads);
    }

    /// Stores each run's cuts and verified segments under `folder`, and proves only the segments that
    /// are not there yet.
    pub fn set_work_dir(&mut self, folder: PathBuf) {
        self.work_dir = Some(folder);
    }

    /// Ends a run with [`Error::TooManyInstructions`] once the guest goes beyond `limit`.
    pub fn set_max_instructions(&mut self, limit: u64) {
        self.max_instructions = Some(limit);
    }

    /// Lets another thread end this prover's runs, with [`Error::Cancelled`].
    pub fn set_cancellation(&mut self, cancellation: Cancellation) {
        self.cancellation = cancellation;
    }

    /// Has other processes prove. This one then only executes and verifies, so the CPU will do as its
    /// device. It changes as the runtime does.
    #[doc(hidden)]
    pub fn set_workers(&mut self, workers: Arc<dyn Workers>) {
        self.workers = Some(workers);
    }

    /// Compiles every kernel for app proofs into the cache on disk, and those for `aggregation`.
    /// `progress` is told how many modules are done, of how many so far.
    pub fn prepare(
        &self,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        self.backend.compile_kernels(aggregation, progress)
    }

    /// Executes `program`, and proves each segment of the run as it is cut. It fails unless the program
    /// exits with code 0.
    pub fn prove_app(
        &self,
        program: &Program,
        input: &Input,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Proved<AppProof>, Error> {
        let run = Run::new(self, program, input, Goal::App, None);
        run.coordinate(progress, |finished| finished.into_app())
    }

    /// Executes and proves `program`, with the segments aggregated into one proof. It comes with the baseline that
    /// OpenVM's verifier wants. A leaf takes fewer segments than `arity` says where the keys leave it no room for more.
    pub fn prove_stark(
        &self,
        program: &Program,
        input: &Input,
        arity: Arity,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Proved<StarkProof>, Baseline), Error> {
        let arity = self.backend.sizer()?.fit_arity(arity);
        let run = Run::new(self, program, input, Goal::Stark, Some(arity));
        run.coordinate(progress, |finished| finished.into_stark())
    }

    /// Executes `program`, and tests every constraint and bus of each segment on the device. Returns
    /// the number of segments, or [`Error::InvalidWitness`] for the first with a fault.
    pub fn check(
        &self,
        program: &Program,
        input: &Input,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<usize, Error> {
        let run = Run::new(self, program, input, Goal::Check, None);
        run.coordinate(progress, |finished| Ok(finished.outcome.segments))
    }

    /// Judges the segments of a run with this `goal`.
    fn sizer(&self, goal: Goal) -> Result<SegmentSizer, Error> {
        let sizer = self.backend.sizer()?;
        Ok(match goal {
            Goal::Stark => sizer,
            Goal::App | Goal::Check => sizer.without_aggregation(),
        })
    }

    /// Cuts segments of at most `max_memory` bytes for so many `devices`.
    fn cutter(&self, goal: Goal, max_memory: u64, devices: usize) -> Result<Cutter, Error> {
        Ok(Cutter {
            sizer: self.sizer(goal)?,
            policy: match self.keys.config().segment_max_memory() {
                Some(_) => Policy::Fill,
                None => Policy::Cheapest,
            },
            devices,
            max_memory,
        })
    }

    /// For tests against OpenVM's plain execution. Cuts the run, after `lengths` instructions at first,
    /// and shows `visit` the start of each segment as a worker in another process would restore it.
    #[doc(hidden)]
    pub fn visit_start_states(
        &self,
        (program, input): (&Program, &Input),
        lengths: &[u64],
        visit: &mut dyn FnMut(&openvm_circuit::arch::execution_mode::Segment, &VmState<F>),
    ) -> Result<crate::ExecutorUsed, Error> {
        Run::new(self, program, input, Goal::App, None).visit_start_states(lengths, visit)
    }
}
