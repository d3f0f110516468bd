//! One run of an OpenVM program, as the runtime's coordinator sees it.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    num::NonZeroUsize,
    sync::{Arc, atomic::AtomicBool},
    thread,
};

use once_cell::sync::OnceCell;
use openvm_circuit::arch::{VmState, execution_mode::Segment as VmSegment};
use parking_lot::Mutex;
use vortica_runtime::{
    self as runtime, Checkpoint as _, Coordinator, InProcess, Node, Object, RunObjects, Segment,
    Store, Transport,
};

use super::{
    ExecutorUsed, Progress, Prover,
    finish::{Commitments, Finished},
    work_dir::WorkDir,
};
use crate::{
    Arity, Error, F, Input, Program,
    openvm::{
        checkpoint::Checkpoint,
        cuts::Cutter,
        executor::Executor,
        guest::Guest,
        proofs::NodeProof,
        spec::{Code, Goal, KeySpec, RunSpec, SegmentSpec},
    },
    wire,
};

pub(super) struct Run<'a> {
    prover: &'a Prover,
    program: &'a Program,
    input: &'a Input,
    goal: Goal,
    arity: Option<Arity>,
    executor: OnceCell<ExecutorUsed>,
    /// What the guest has revealed in this process's execution, once it has exited.
    public_values: OnceCell<Vec<u8>>,
    /// The AIRs without a kernel that the segments so far use.
    untraced: Mutex<BTreeSet<String>>,
    /// The input again, so that it is encoded at most once.
    input_object: Object,
}

impl<'a> Run<'a> {
    pub fn new(
        prover: &'a Prover,
        program: &'a Program,
        input: &'a Input,
        goal: Goal,
        arity: Option<Arity>,
    ) -> Self {
        Self {
            prover,
            program,
            input,
            goal,
            arity,
            executor: OnceCell::new(),
            public_values: OnceCell::new(),
            untraced: Mutex::default(),
            input_object: Object::new(input.clone()),
        }
    }

    /// Does the run on the prover's workers or on its own pool, and has `finish` make the result.
    pub fn coordinate<R>(
        &self,
        progress: &mut dyn FnMut(Progress),
        finish: impl FnOnce(Finished) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (prover, goal) = (self.prover, self.goal);
        if goal != Goal::Check {
            prover.keys.app_security_bits()?;
        }
        let here = InProcess::new(|first| Ok(prover.pool_for(&SegmentSpec::decode(first)?, goal)?));
        let elsewhere = match &prover.workers {
            Some(workers) => Some(workers.transport(&|| Ok(self.fingerprint()?))?),
            None => None,
        };
        let transport: &dyn Transport = elsewhere.as_deref().unwrap_or(&here);
        let folder = prover.work_dir.as_ref().filter(|_| goal != Goal::Check);
        let sizer = prover.sizer(goal)?;
        let is_usable = |rows: &[u32]| goal != Goal::Stark || sizer.suits_leaf(rows);
        let open = |root| WorkDir::open(root, &prover.keys, self.program, self.input, &is_usable);
        let folder = folder.map(|root| open(root)).transpose()?;
        let coordinator = Coordinator {
            guest: self,
            transport,
            store: (folder.as_ref().map(|it| it as &dyn Store)).or(transport.store()),
            arity: self.arity,
            cores: thread::available_parallelism().map_or(1, NonZeroUsize::get),
            cancellation: &prover.cancellation,
        };

        let (commitments, progress) = (
            Commitments {
                prover,
                program: self.program,
            },
            RefCell::new(progress),
        );
        let tell = |step| progress.borrow_mut()(step);
        let mut executed = false;
        let mut follow = |step| match step {
            runtime::Progress::Executing => tell(Progress::Executing),
            runtime::Progress::Loading => tell(Progress::Loading),
            runtime::Progress::Proving(counts) => {
                if counts.segments == 1 && counts.proved == 0 {
                    commitments.begin(goal);
                }
                if counts.complete && !std::mem::replace(&mut executed, true) {
                    tell(Progress::Executed);
                }
                let (done, total) = (counts.proved, counts.proofs);
                tell(match goal {
                    Goal::Check => Progress::Checking { done, total },
                    Goal::App | Goal::Stark => Progress::Proving { done, total },
                });
            }
        };
        Ok(coordinator.run(&mut follow, |outcome| {
            if goal != Goal::Check {
                tell(Progress::Verifying);
            }
            Ok(finish(Finished {
                commitments: &commitments,
                executor: *self.executor.get().expect("every run executes its guest"),
                public_values: self
                    .public_values
                    .get()
                    .expect("every run executes its guest"),
                threads: here.pool().map(|pool| pool.info().threads),
                untraced: self.untraced.lock().iter().cloned().collect(),
                outcome,
            })?)
        })?)
    }

    /// A hash of all that the user has decided, by which the same command finds its run again.
    fn fingerprint(&self) -> Result<wire::Hash, Error> {
        let keys = &self.prover.keys;
        let input = wire::hash(self.input_object.bytes()?);
        let decided = (
            KeySpec::new(keys, self.goal)?,
            self.program.hash()?,
            input,
            self.arity.map(|arity| (arity.leaf(), arity.internal())),
            keys.config().segment_max_memory(),
        );
        Ok(wire::hash(&wire::encode(&decided)?))
    }

    /// Does all that must come before the execution, and is not part of it.
    fn prepare(&self, stored: Vec<SegmentSpec>) -> Result<LazyExecutor<'_>, Error> {
        let prover = self.prover;
        let chosen =
            (stored.last().map(|it| it.max_memory)).or(prover.keys.config().segment_max_memory());
        let segment_max_memory = match (chosen, &prover.workers) {
            (Some(bytes), _) => bytes,
            (None, Some(workers)) => workers.segment_bytes()?,
            (None, None) => prover.budget.segment_bytes(),
        };
        let devices = (prover.workers.as_ref())
            .map_or(prover.budget.card.is_some().into(), |it| it.count().max(1));
        let cutter = prover.cutter(self.goal, segment_max_memory, devices)?;
        // The executor finds the code and the initial state kept with the program.
        cutter.sizer.layout.native.begin_loading(self.program)?;
        Ok(LazyExecutor {
            run: self,
            parts: Some((cutter, stored)),
            executor: None,
        })
    }

    /// What a worker loads for a run that starts with the segment `first`.
    pub fn objects_for(
        &self,
        first: SegmentSpec,
        compiles_kernels: bool,
    ) -> Result<RunObjects, Error> {
        // Aggregation's keys are first needed here, so that a guest that fails early does not wait for them.
        if self.goal == Goal::Stark {
            self.prover.keys.stark_security_bits()?;
        }
        let spec = RunSpec {
            goal: self.goal,
            keys: KeySpec::new(&self.prover.keys, self.goal)?,
            program: self.program.hash()?,
            first,
            compiles_kernels,
        };
        Ok(RunObjects {
            spec: Object::new(spec),
            program: Object::new(Code(self.program.exe.clone())),
        })
    }

    /// See [`Prover::visit_start_states`].
    pub fn visit_start_states(
        &self,
        lengths: &[u64],
        visit: &mut dyn FnMut(&VmSegment, &VmState<F>),
    ) -> Result<ExecutorUsed, Error> {
        // Tests are of the compiled code, however large the program.
        (self.prover.backend.sizer()?.layout.native).load(self.program)?;
        let max_memory = self.prover.keys.config().segment_max_memory();
        let stored = lengths.iter().scan(0, |start, &length| {
            Some(SegmentSpec {
                segment: VmSegment::new(
                    std::mem::replace(start, *start + length),
                    length,
                    Vec::new(),
                ),
                last: false,
                max_memory: max_memory.unwrap_or(u64::MAX),
            })
        });
        let (mut executor, mut state) = (
            self.prepare(stored.collect())?,
            Arc::<Checkpoint>::default(),
        );
        let mut guest = Guest::new(&self.prover.keys.config().system().memory_config)?;
        loop {
            let (segment, changes) =
                runtime::Executor::next(&mut executor, &AtomicBool::new(false))?;
            let sent = Object::from_bytes(Object::new(changes).bytes()?.to_vec());
            state = Arc::new(state.then(&*sent.value("the checkpoint")?));
            guest.restore(&state)?;
            let start = guest.lend().into_openvms(self.input);
            visit(&SegmentSpec::decode(&segment)?.segment, &start);
            guest.take_back(start.memory, std::iter::empty());
            if segment.last {
                return Ok(*self.executor.get().expect("one has run"));
            }
        }
    }
}

/// Builds the guest's memory with its first segment, so that this counts as execution.
struct LazyExecutor<'a> {
    run: &'a Run<'a>,
    parts: Option<(Cutter, Vec<SegmentSpec>)>,
    executor: Option<Executor>,
}

impl runtime::Executor for LazyExecutor<'_> {
    type Checkpoint = Checkpoint;

    fn next(&mut self, stop: &AtomicBool) -> runtime::Result<(Segment, Checkpoint)> {
        if let Some((cutter, stored)) = self.parts.take() {
            let guest = (
                self.run.prover.keys.config(),
                self.run.program,
                self.run.input,
            );
            self.executor = Some(Executor::new(
                guest,
                cutter,
                stored,
                self.run.prover.max_instructions,
            )?);
        }
        let executor = self.executor.as_mut().expect("a failure ends the run");
        self.run.executor.get_or_init(|| executor.used);
        let (spec, changes) = executor.next(stop)?;
        let sizer = self.run.prover.backend.sizer()?;
        self.run
            .untraced
            .lock()
            .extend(sizer.airs_without_kernels(&spec.segment.trace_heights));
        if spec.last {
            (self.run.public_values).get_or_init(|| executor.public_values());
        }
        Ok((spec.encode()?, changes))
    }
}

impl runtime::Guest for Run<'_> {
    type Checkpoint = Checkpoint;

    fn executor(
        &self,
        stored: Vec<Segment>,
    ) -> runtime::Result<impl runtime::Executor<Checkpoint = Checkpoint>> {
        let stored = stored.iter().map(SegmentSpec::decode);
        Ok(self.prepare(stored.collect::<Result<_, _>>()?)?)
    }

    fn input(&self) -> Object {
        self.input_object.clone()
    }

    fn objects(&self, first: &Segment) -> runtime::Result<RunObjects> {
        Ok(self.objects_for(SegmentSpec::decode(first)?, false)?)
    }

    fn verify(&self, node: Node, proof: &Object) -> runtime::Result<()> {
        if self.goal == Goal::Check {
            return Ok(());
        }
        let verifier = self.prover.keys.part_verifier(node.level)?;
        Ok(verifier.verify(&proof.value::<NodeProof>("the result")?.proof)?)
    }
}
