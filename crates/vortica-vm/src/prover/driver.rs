//! Plans a run, loads what it needs onto the device, and hands it to the pipeline.

use std::{num::NonZeroUsize, thread, time::Instant};

use once_cell::sync::OnceCell;
use openvm_circuit::arch::PreflightExecutor;
use openvm_stark_backend::proof::Proof;
use openvm_verify_stark_host::pvs::VkCommit;
use tracing::info_span;

use super::{
    Progress, RunStats,
    aggregation::Aggregation,
    machine::{self, Machine, PublicValues},
    pipeline,
    share::Room,
    steps::Run,
    threads::Threads,
    traces::{AnyExecutor, Arena, Key, Traces},
    tree::{Arity, Tree},
};
use crate::{Error, ExeCommit, F, Input, Keys, Program, SC, error::guard};

pub(super) struct Job<'a> {
    pub program: &'a Program,
    pub input: &'a Input,
    /// `None` for an app proof.
    pub arity: Option<Arity>,
    pub threads: Option<Threads>,
}

/// What a run leaves, not yet verified.
pub(super) struct Outcome {
    /// Those of the segments, or the one over them all.
    pub proofs: Vec<Proof<SC>>,
    pub public_values: PublicValues,
    pub exe_commit: ExeCommit,
    pub stats: RunStats,
}

/// Hides the type of the traces, so that OpenVM's large generic machine is compiled once for it.
pub(super) trait Driver: Send + Sync {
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

    /// The commitments to the verifying keys, as the aggregation circuits have them.
    fn vk_commits(&self, keys: &Keys) -> Result<[VkCommit<F>; 4], Error>;
}

/// A device, and the keys that it has been given. They are always from the same [`Keys`].
pub(super) struct Loaded<T: Traces> {
    traces: T,
    room: Room,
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

    fn app(&self, keys: &Keys) -> Result<&Key<T>, Error> {
        self.app.get_or_try_init(|| {
            let pk = keys.app()?;
            let _span = info_span!("load_key").entered();
            self.traces.load_key(&self.traces.engine(&pk.params)?, pk)
        })
    }

    fn aggregation(&self, keys: &Keys) -> Result<&Aggregation<T>, Error> {
        (self.aggregation).get_or_try_init(|| Aggregation::load(&self.traces, keys))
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
        let mut pks = vec![keys.app()?];
        if aggregation {
            let all = keys.aggregation()?;
            let prefix = &all.prefix;
            pks.extend([
                &prefix.leaf,
                &prefix.internal_for_leaf,
                &all.internal_recursive,
            ]);
        }
        let mut before = 0;
        for pk in pks {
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
        Job {
            program,
            input,
            arity,
            threads,
        }: Job,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome, Error> {
        let traces = &self.traces;
        let segment_max_memory =
            (keys.config().segment_max_memory()).unwrap_or_else(|| self.room.segment_bytes());
        let mut config = keys.config().vm().clone();
        config.as_mut().segmentation_max_memory = segment_max_memory as usize;
        let key = self.app(keys)?;
        let planner = Machine::<T>::new(traces.engine(&key.params)?, &config, key)?;

        // Before the rest is loaded, so that a guest that fails does so at once.
        progress(Progress::Executing);
        let start = Instant::now();
        let segments = planner.plan(program, input)?;
        let planning = start.elapsed();

        progress(Progress::Loading);
        let largest = segments.iter().map(|s| planner.proof_bytes(s)).max();
        let largest = largest.unwrap_or_default();
        let threads = threads.unwrap_or_else(|| self.room.threads(largest, arity.is_some()));
        let threads = threads.for_run(segments.len());
        let aggregation = arity.map(|_| self.aggregation(keys)).transpose()?;
        let (code, exe_commit) = info_span!("commit_program").in_scope(|| {
            let code = traces.commit(planner.engine(), program.trace())?;
            let exe_commit = program.exe_commit_around(code.commitment, keys.config())?;
            Ok::<_, Error>((code, exe_commit))
        })?;
        let tallest = |air: usize| segments.iter().map(|s| s.trace_heights[air] as usize).max();
        let heights: Vec<_> = (0..key.per_air.len()).filter_map(tallest).collect();
        info_span!("load_key")
            .in_scope(|| traces.expect_heights(planner.engine(), key, &heights))?;
        drop(planner);
        traces.expect_need(self.room.need(threads, largest));

        let tree = Tree::new(segments.len(), arity);
        let run = Run {
            traces,
            config: &config,
            executors: &machine::executors(&config)?,
            key,
            aggregation,
            program,
            code,
            input,
            segments: &segments,
            tree: &tree,
            cells: 0.into(),
            public_values: Default::default(),
        };
        let total = tree.count(0..tree.top() + 1);
        let mut proved = |done| progress(Progress::Proving { done, total });
        proved(0);
        let (proofs, proving) = guard("finish the run", || {
            pipeline::run(&run, &tree, threads, &mut proved)
        })??;
        Ok(Outcome {
            proofs,
            public_values: (run.public_values.into_inner()).expect("the last segment is proved"),
            exe_commit,
            stats: RunStats {
                instructions: segments.iter().map(|segment| segment.num_insns).sum(),
                segments: segments.len(),
                cells: run.cells.into_inner(),
                segment_max_memory,
                threads,
                time: planning + proving,
            },
        })
    }

    fn vk_commits(&self, keys: &Keys) -> Result<[VkCommit<F>; 4], Error> {
        Ok(self.aggregation(keys)?.commits())
    }
}
