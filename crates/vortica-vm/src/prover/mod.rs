//! From a program and its input to a verified proof.

mod aggregation;
mod driver;
mod machine;
mod parts;
mod pipeline;
mod run;
mod share;
pub mod split;
mod steps;
mod threads;
pub mod traces;
mod tree;
mod work;

use std::{path::PathBuf, time::Duration};

use openvm_circuit::arch::PreflightExecutor;
pub use threads::Threads;
pub use tree::Arity;

use self::{
    driver::{Driver, Job, Loaded},
    parts::Outcome,
    traces::{AnyExecutor, Arena, Traces},
};
use crate::{
    AppProof, Baseline, DeviceUsed, Error, F, Input, Keys, Program, StarkProof, Statement,
};

/// The step that a [`Prover`] is about to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Executing the guest, to find its segments. It runs again later, on several threads.
    Executing,
    /// Putting the program and the aggregation keys on the device.
    Loading,
    /// Proving segments, and aggregating them.
    Proving {
        /// Proofs made so far.
        done: usize,
        /// Proofs in the run.
        total: usize,
    },
    /// Verifying the proof.
    Verifying,
    /// Looking for a broken constraint or an unbalanced bus.
    Checking {
        /// Segments without one so far.
        done: usize,
        /// Segments in the run.
        total: usize,
    },
}

/// The size of a run, and how it went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RunStats {
    /// Instructions executed.
    pub instructions: u64,
    /// Segments that they were cut into.
    pub segments: usize,
    /// Those whose proofs an earlier attempt had left.
    pub resumed_segments: usize,
    /// Cells of the segments' main traces, padding included.
    pub cells: u64,
    /// The limit that the segments were cut to, in bytes.
    pub segment_max_memory: u64,
    /// The threads that worked, if they were this process's.
    pub threads: Option<Threads>,
    /// From the input to the finished proof, less the loading of keys and program.
    pub time: Duration,
}

/// A proof that has been verified.
#[non_exhaustive]
pub struct Proved<P> {
    /// The proof.
    pub proof: P,
    /// What it shows.
    pub statement: Statement,
    /// The run behind it.
    pub stats: RunStats,
}

/// Proves any number of programs for one config, on one device.
pub struct Prover {
    keys: Keys,
    device: DeviceUsed,
    traces_on_card: bool,
    threads: Option<Threads>,
    work_dir: Option<PathBuf>,
    driver: Box<dyn Driver>,
}

impl Prover {
    /// Opens the device, for traces from OpenVM's CPU chips. The `device` of `options` is not read,
    /// and a timeline in them rules out the CPU prover.
    #[cfg(feature = "host-traces")]
    pub fn new(
        keys: Keys,
        device: crate::DeviceRequest,
        options: vortica::Options,
    ) -> Result<Self, Error> {
        let traces = crate::host::HostTraces::open(keys.config().params(), device, options)?;
        Self::with_traces(keys, traces)
    }

    /// For `vortica-gpu`, which brings OpenVM's GPU chips. It changes as OpenVM's types do.
    #[doc(hidden)]
    pub fn with_traces<T: Traces>(keys: Keys, traces: T) -> Result<Self, Error>
    where
        AnyExecutor: PreflightExecutor<F, Arena<T>>,
    {
        Ok(Self {
            keys,
            device: traces.device().clone(),
            traces_on_card: T::ON_CARD,
            threads: None,
            work_dir: None,
            driver: Box::new(Loaded::new(traces)?),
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
        self.traces_on_card
    }

    /// Overrides the threads, which otherwise follow the cores and the card's free memory.
    pub fn set_threads(&mut self, threads: Threads) {
        self.threads = Some(threads);
    }

    /// Stores each run's plan and verified segments under `folder`, and proves only the segments that
    /// are not there yet.
    pub fn set_work_dir(&mut self, folder: PathBuf) {
        self.work_dir = Some(folder);
    }

    /// Compiles every kernel for app proofs into the cache on disk, and those for `aggregation`.
    /// `progress` is told how many modules are done, of how many so far.
    pub fn prepare(
        &self,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        (self.driver).compile_kernels(&self.keys, aggregation, progress)
    }

    /// Executes `program` and, if it exits with code 0, proves each segment of the run.
    pub fn prove_app(
        &self,
        program: &Program,
        input: &Input,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Proved<AppProof>, Error> {
        self.prove(self.job(program, input, None), progress, |run| {
            run.into_app(&self.keys)
        })
    }

    /// The same, with the segments aggregated into one proof. It comes with the baseline that
    /// OpenVM's verifier wants.
    pub fn prove_stark(
        &self,
        program: &Program,
        input: &Input,
        arity: Arity,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Proved<StarkProof>, Baseline), Error> {
        self.prove(self.job(program, input, Some(arity)), progress, |run| {
            run.into_stark(&self.keys, self.driver.vk_commits(&self.keys)?)
        })
    }

    /// Executes `program`, and tests every constraint and bus of each segment on the device. Returns
    /// the number of segments, or [`Error::InvalidWitness`] for the first with a fault.
    pub fn check(
        &self,
        program: &Program,
        input: &Input,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<usize, Error> {
        (self.driver).check(&self.keys, self.job(program, input, None), progress)
    }

    /// Runs `job`, and has `verify` make its result. If that is invalid, the witness may say why.
    fn prove<P>(
        &self,
        job: Job,
        progress: &mut dyn FnMut(Progress),
        verify: impl FnOnce(Outcome) -> Result<P, Error>,
    ) -> Result<P, Error> {
        let outcome = self.driver.run(&self.keys, job, progress).and_then(|run| {
            progress(Progress::Verifying);
            verify(run)
        });
        if let Err(Error::InvalidProofMade(_)) = outcome
            && let Err(fault @ Error::InvalidWitness { .. }) =
                self.driver.check(&self.keys, job, progress)
        {
            return Err(fault);
        }
        outcome
    }

    fn job<'a>(&'a self, program: &'a Program, input: &'a Input, arity: Option<Arity>) -> Job<'a> {
        Job {
            program,
            input,
            arity,
            segment_max_memory: self.keys.config().segment_max_memory(),
            threads: self.threads,
            work_dir: self.work_dir.as_deref(),
        }
    }
}
