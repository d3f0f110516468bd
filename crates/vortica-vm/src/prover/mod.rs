//! From a program and its input to a verified proof.

#[cfg(feature = "host-traces")]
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
use vortica_runtime::{MemoryBudget, WorkerPool, Workers};

use self::run::Run;
pub use self::{
    execution::{AirSize, Execution},
    stats::{ExecutorUsed, Progress, Proved, RunStats},
};
use crate::{
    AppProof, Arity, Baseline, Cancellation, DeviceUsed, Error, F, Input, Keys, Program,
    StarkProof, Threads,
    openvm::{
        backend::{Backend, memory_needs},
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
    /// Opens the device, on which our kernels then make a segment's traces too. The `device` of `options` is not read,
    /// and a timeline in them rules out the CPU prover.
    #[cfg(feature = "host-traces")]
    pub fn new(
        keys: Keys,
        device: crate::DeviceRequest,
        options: vortica::Options,
    ) -> Result<Self, Error> {
        use crate::openvm::{card::CardTraces, host::HostTraces};
        if !CardTraces::serve(keys.config().vm()) {
            return Self::with_host_traces(keys, device, options);
        }
        match CardTraces::around(HostTraces::open(keys.config().params(), device, options)?) {
            Ok(traces) => Self::with_traces(keys, traces),
            Err(traces) => Self::with_traces(keys, *traces),
        }
    }

    /// As [`new`](Self::new), but OpenVM's CPU chips make the traces.
    #[cfg(feature = "host-traces")]
    pub fn with_host_traces(
        keys: Keys,
        device: crate::DeviceRequest,
        options: vortica::Options,
    ) -> Result<Self, Error> {
        let params = keys.config().params();
        let traces = crate::openvm::host::HostTraces::open(params, device, options)?;
        Self::with_traces(keys, traces)
    }

    /// For `vortica-gpu`, which brings OpenVM's GPU chips. It changes as OpenVM's types do.
    #[doc(hidden)]
    pub fn with_traces<T: Traces>(keys: Keys, traces: T) -> Result<Self, Error> {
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

    /// Whether the card makes the traces too.
    pub fn traces_on_card(&self) -> bool {
        self.budget.needs.traces_on_card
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
