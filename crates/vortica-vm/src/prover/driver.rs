//! Plans a run, loads what it needs onto the device, and hands it to the pipeline.

use std::{
    num::NonZeroUsize,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use once_cell::sync::OnceCell;
use openvm_circuit::arch::PreflightExecutor;
use openvm_sdk_config::SdkVmConfig;
use openvm_verify_stark_host::pvs::VkCommit;
use tracing::info_span;

use super::{
    Progress,
    aggregation::Aggregation,
    machine::{self, Guest, Machine},
    parts::{Outcome, Plan},
    pipeline,
    run::Run,
    share::Room,
    split::Station,
    threads::Threads,
    traces::{AnyExecutor, Arena, Key, Traces},
    tree::{Arity, Tree},
    work::WorkDir,
};
use crate::{Error, F, Input, Keys, Program, error::guard};

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub program: &'a Program,
    pub input: &'a Input,
    /// `None` for an app proof.
    pub arity: Option<Arity>,
    /// Otherwise it follows this device.
    pub segment_max_memory: Option<u64>,
    pub threads: Option<Threads>,
    pub work_dir: Option<&'a Path>,
}

/// Hides the type of the traces, so that OpenVM's large generic machine is compiled once for it.
pub(super) trait Driver: Station + Send + Sync {
    fn compile_kernels(
        &self,
        keys: &Keys,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error>;

    fn run(
        &self,
        keys: &Keys,
        job: Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error>;

    /// Diagnoses the segments in turn, and returns their number if none has a fault.
    fn check(
        &self,
        keys: &Keys,
        job: Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<usize, Error>;

    /// The commitments to the verifying keys, as the aggregation circuits have them.
    fn vk_commits(&self, keys: &Keys) -> Result<[VkCommit<F>; 4], Error>;
}

/// A device, and the keys that it has been given. They are always from the same [`Keys`].
pub(super) struct Loaded<T: Traces> {
    pub traces: T,
    pub room: Room,
    app: OnceCell<Key<T>>,
    aggregation: OnceCell<Aggregation<T>>,
}

impl<T: Traces> Loaded<T> {
    pub fn new(traces: T) -> Result<Self, Error> {
        let room = Room {
            card: traces.free_bytes()?,
            cores: thread::available_parallelism().map_or(1, NonZeroUsize::get),
            traces_on_card: T::ON_CARD,
        };
        Ok(Self {
            traces,
            room,
            app: OnceCell::new(),
            aggregation: OnceCell::new(),
        })
    }

    pub fn app(&self, keys: &Keys) -> Result<&Key<T>, Error> {
        self.app.get_or_try_init(|| {
            let pk = keys.app()?;
            let _span = info_span!("load_key").entered();
            self.traces.load_key(&self.traces.engine(&pk.params)?, pk)
        })
    }

    pub fn aggregation(&self, keys: &Keys) -> Result<&Aggregation<T>, Error> {
        (self.aggregation).get_or_try_init(|| Aggregation::load(&self.traces, keys))
    }
}

/// A run that is cut into segments.
pub(super) struct Planned<T: Traces> {
    config: SdkVmConfig,
    machine: Machine<T>,
    pub plan: Plan,
    /// OpenVM's estimate of the most memory that a segment's proof takes.
    pub largest: u64,
    work: Option<WorkDir>,
    /// What the cutting took.
    pub time: Duration,
}

impl<T: Traces> Loaded<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    /// Loads no more than it must, so that a guest that fails does so at once.
    pub fn plan(
        &self,
        keys: &Keys,
        job: &Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Planned<T>, Error> {
        let segment_max_memory =
            (job.segment_max_memory).unwrap_or_else(|| self.room.segment_bytes());
        let mut config = keys.config().vm().clone();
        config.as_mut().segmentation_max_memory = segment_max_memory as usize;
        let key = self.app(keys)?;
        let machine = Machine::<T>::new(self.traces.engine(&key.params)?, &config, key)?;
        let open = |root| WorkDir::open(root, keys, job.program, job.input);
        let mut work = job.work_dir.map(open).transpose()?;

        progress(Progress::Executing);
        let start = Instant::now();
        let make = || {
            Ok(Plan {
                segment_max_memory,
                segments: machine.plan(job.program, job.input)?,
            })
        };
        let plan = work.as_mut().map_or_else(make, |work| work.plan(make))?;
        let time = start.elapsed();
        progress(Progress::Loading);
        let sizes = plan.segments.iter().map(|it| machine.proof_bytes(it));
        Ok(Planned {
            largest: sizes.max().unwrap_or_default(),
            config,
            machine,
            plan,
            work,
            time,
        })
    }
}

impl<T: Traces> Driver for Loaded<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    fn compile_kernels(
        &self,
        keys: &Keys,
        aggregation: bool,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(), Error> {
        let mut before = 0;
        for pk in keys.by_level(aggregation)? {
            let engine = self.traces.engine(&pk.params)?;
            let key = self.traces.load_key(&engine, pk)?;
            let mut modules = 0;
            self.traces
                .compile_kernels(&engine, &key, &mut |done, total| {
                    modules = total;
                    progress(before + done, before + total);
                })?;
            before += modules;
        }
        Ok(())
    }

    fn run(
        &self,
        keys: &Keys,
        job: Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let Planned {
            config,
            machine,
            plan,
            largest,
            work,
            time,
        } = self.plan(keys, &job, progress)?;
        let (traces, key, segments) = (&self.traces, self.app(keys)?, &plan.segments);
        let stored = |index| Some((index, work.as_ref()?.segment(index)?));
        let given: Vec<_> = (0..segments.len()).filter_map(stored).collect();
        let resumed_segments = given.len();

        let threads =
            (job.threads).unwrap_or_else(|| self.room.threads(largest, job.arity.is_some()));
        let threads = threads.for_run(segments.len() - resumed_segments);
        let aggregation = job.arity.map(|_| self.aggregation(keys)).transpose()?;
        let (code, exe_commit) = info_span!("commit_program").in_scope(|| {
            let code = traces.commit(machine.engine(), job.program.trace())?;
            let exe_commit = job
                .program
                .exe_commit_around(code.commitment, keys.config())?;
            Ok::<_, Error>((code, exe_commit))
        })?;
        let heights = plan.heights(key.per_air.len());
        info_span!("load_key")
            .in_scope(|| traces.expect_heights(machine.engine(), key, &heights))?;
        drop(machine);
        traces.expect_need(self.room.expected(threads, largest));

        let (tree, pk) = (Tree::new(segments.len(), job.arity), keys.app()?);
        let run = Run {
            traces,
            config: &config,
            executors: &machine::executors(&config)?,
            key,
            aggregation,
            program: job.program,
            code,
            input: job.input,
            segments,
            tree: &tree,
            work: work.as_ref().map(|work| (work, pk.get_vk())),
        };
        let total = tree.size();
        let mut proved = |done| progress(Progress::Proving { done, total });
        proved(resumed_segments);
        let (parts, proving) = guard("finish the run", || {
            pipeline::run(&run, &tree, threads, given, &mut proved)
        })??;
        let mut outcome = Outcome::new(&plan, parts, exe_commit, time + proving)?;
        outcome.stats.resumed_segments = resumed_segments;
        outcome.stats.threads = Some(threads);
        Ok(outcome)
    }

    fn check(
        &self,
        keys: &Keys,
        job: Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<usize, Error> {
        let Planned {
            config,
            mut machine,
            plan,
            ..
        } = self.plan(keys, &job, progress)?;
        let (key, total) = (self.app(keys)?, plan.segments.len());
        machine.load_program(self.traces.commit(machine.engine(), job.program.trace())?);
        let executors = machine::executors(&config)?;
        let mut guest = Guest::new(&executors, job.program, job.input)?;
        let mut recorder = machine.recorder(job.program)?;
        for (done, segment) in plan.segments.iter().enumerate() {
            progress(Progress::Checking { done, total });
            machine.load_memory(guest.seek(segment)?)?;
            let records = machine.execute(&mut recorder, &mut guest, segment, false)?;
            let (traces, _) = machine.trace(records)?;
            let diagnosis = self.traces.diagnose(machine.engine(), key, &traces)?;
            if !diagnosis.is_clean() {
                return Err(Error::InvalidWitness {
                    segment: done,
                    diagnosis,
                });
            }
        }
        Ok(total)
    }

    fn vk_commits(&self, keys: &Keys) -> Result<[VkCommit<F>; 4], Error> {
        Ok(self.aggregation(keys)?.commits())
    }
}
