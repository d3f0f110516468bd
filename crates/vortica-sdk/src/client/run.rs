//! One run of an OpenVM program, as the runtime's coordinator sees it.

use std::{
    collections::BTreeSet,
    num::NonZeroUsize,
    sync::{Arc, OnceLock, atomic::AtomicBool},
    thread,
};

use itertools::Itertools;
use openvm_stark_backend::proof::Proof;
use parking_lot::Mutex;
use vortica_openvm::{
    AccumulatorPath, Arity, Circuit, Cutter, Error, ExecutorUsed, ProofKind, RootProof,
    RootVerifier, Run, SegmentSizer, SegmentSpec, Segmenter, StarkProof, wire,
};
use vortica_pipeline::{
    AggregationPlan, NodeProof, Task,
    messages::{Goal, KeySpec, RunSpec, Sent, State, decode_segment, encode_segment},
    records::ArenaShapes,
    segment_sizer,
};
use vortica_runtime::{
    self as runtime, Coordinator, Device, Guest, Job, Object, Outcome, Progress, Result,
    RunObjects, Segment, Store, share_of_workers,
};

use super::{Client, Control, work_dir::WorkDir};

pub(super) struct ClientRun<'a> {
    pub client: &'a Client,
    pub run: &'a Run,
    goal: Goal,
    arity: Option<Arity>,
    pub sizer: SegmentSizer,
    shapes: &'a ArenaShapes,
    /// The input again, so that it is encoded at most once.
    input: Object,
    /// The AIRs without a kernel that the segments so far use.
    pub host_airs: Mutex<BTreeSet<usize>>,
    pub exit: OnceLock<Exit>,
    executor: ExecutorUsed,
    /// The aggregated proof that the run goes on from, in place of executing the guest.
    pub given: Option<Given<'a>>,
    /// What follows the aggregated proof.
    pub after: Vec<Task>,
}

/// An aggregated proof that has been verified.
pub(super) struct Given<'a> {
    pub proof: &'a StarkProof,
    pub public_values: Vec<u8>,
}

/// How the guest has ended in this process's execution.
pub(super) struct Exit {
    pub last: SegmentSpec,
    pub executor: ExecutorUsed,
    pub public_values: Vec<u8>,
}

impl<'a> ClientRun<'a> {
    /// Does all that must come before the execution, and is not part of its time.
    pub fn new(
        client: &'a Client,
        run: &'a Run,
        goal: Goal,
        arity: Option<Arity>,
    ) -> Result<Self, Error> {
        if goal != Goal::Check {
            client.keys.app_security_bits()?;
        }
        let sizer = segment_sizer(&client.keys, goal.kind())?;
        let (_, executor) = run.program.begin_loading(&sizer.layout.isa)?;
        Ok(Self {
            client,
            run,
            goal,
            arity: arity.map(|it| sizer.fit_arity(it)),
            shapes: client
                .shapes
                .get_or_init(|| ArenaShapes::new(&sizer.layout)),
            sizer,
            input: Object::new(Sent(run.input.clone())),
            host_airs: Mutex::default(),
            exit: OnceLock::new(),
            executor,
            given: None,
            after: Vec::new(),
        })
    }

    /// Does the run on the client's workers, and has `finish` make the result.
    pub fn coordinate<R>(
        &self,
        control: &Control,
        finish: impl FnOnce(Outcome) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let transport = self.client.workers.transport(&|| self.fingerprint())?;
        let is_usable = |rows: &[u32]| self.arity.is_none() || self.sizer.suits_leaf(rows);
        let open = |root| WorkDir::open(root, &self.client.keys, self.run, &is_usable);
        let root = control
            .work_dir
            .filter(|_| self.goal != Goal::Check && self.given.is_none());
        let folder = root.map(open).transpose()?;
        let store = folder.as_ref().map(|it| it as &dyn Store);
        let coordinator = Coordinator {
            guest: self,
            transport: &*transport,
            store: store.or(transport.store()),
            cores: thread::available_parallelism().map_or(1, NonZeroUsize::get),
            cancellation: &control.cancellation,
        };
        let mut follow = |step| {
            if matches!(step, Progress::Proving(it) if it.segments == 1 && it.proved == 0) {
                self.begin_commitments();
            }
            (control.progress)(step);
        };
        Ok(coordinator.run(self.plan(), &mut follow, |outcome| Ok(finish(outcome)?))?)
    }

    fn plan(&self) -> AggregationPlan {
        let after = self.after.clone();
        match (&self.given, self.arity) {
            (Some(_), _) => AggregationPlan::of_proof(after),
            (None, Some(arity)) => {
                AggregationPlan::of_run(arity, &self.client.keys, self.run.input.children(), after)
            }
            (None, None) => AggregationPlan::new(None),
        }
    }

    /// Starts on the commitments that the CPU has to make. A failure comes again when they are asked for.
    fn begin_commitments(&self) {
        let Goal::Prove(kind) = self.goal else { return };
        let has_device = self.client.own.is_some();
        let keys = self.client.keys.clone();
        let program = self.run.program.clone();
        let _ = thread::Builder::new().spawn(move || {
            let is_aggregated = kind >= ProofKind::Stark;
            let _ = is_aggregated.then(|| AccumulatorPath::of(&program, keys.config()));
            if !has_device {
                let _ = program.exe_commit(keys.config());
                let _ = is_aggregated.then(|| keys.vk_commits());
            }
        });
    }

    /// A hash of all that the user has decided, by which the same command finds its run again.
    fn fingerprint(&self) -> Result<wire::Hash> {
        let decided = (
            KeySpec::new(&self.client.keys, self.goal.kind())?,
            self.run.program.hash()?,
            wire::hash(self.input.bytes()?),
            self.arity.map(|arity| (arity.leaf(), arity.internal())),
            self.sizer.user_limit,
            &self.after,
            self.given.as_ref().map(|it| it.proof),
        );
        Ok(wire::hash(&wire::encode(&decided)?))
    }
}

/// The segmenter of a run, which notes what the run's result will need.
struct Noting<'a> {
    segmenter: Segmenter,
    run: &'a ClientRun<'a>,
}

impl runtime::Segmenter for Noting<'_> {
    type Checkpoint = State;

    fn next(&mut self, stop: &AtomicBool) -> Result<(Segment, State)> {
        let (spec, changes) = self.segmenter.next(stop)?;
        let host_airs = self.run.shapes.without_kernels(&spec.segment.trace_heights);
        self.run.host_airs.lock().extend(host_airs);
        if spec.last {
            self.run.exit.get_or_init(|| Exit {
                last: spec.clone(),
                executor: self.segmenter.executor,
                public_values: self.segmenter.public_values(),
            });
        }
        Ok((encode_segment(&spec)?, Sent(Arc::new(changes))))
    }
}

impl Guest for ClientRun<'_> {
    type Checkpoint = State;

    fn segmenter(
        &self,
        stored: Vec<Segment>,
    ) -> Result<impl runtime::Segmenter<Checkpoint = State>> {
        let workers = &self.client.workers;
        let stored: Vec<_> = stored.iter().map(decode_segment).collect::<Result<_>>()?;
        // A run that is cut to its end needs no worker to tell its limit. The others' may be from another card.
        let finished = stored.last().filter(|it| it.last).map(|it| it.max_memory);
        let chosen = self.sizer.user_limit.or(finished);
        // One CPU prover in this process overlaps nothing, so short first segments would only cost it time.
        let is_serial = self.client.own_device() == Some(Device::Cpu);
        let cutter = Cutter {
            sizer: self.sizer.clone(),
            devices: if is_serial {
                0
            } else {
                share_of_workers(workers.count(), self.client.runs)
            },
            max_memory: chosen.map_or_else(|| workers.segment_bytes(), Ok)?,
        };
        Ok(Noting {
            segmenter: Segmenter::new(self.run, cutter, stored)?,
            run: self,
        })
    }

    fn input(&self) -> Object {
        self.input.clone()
    }

    fn objects(&self, first: Option<&Segment>) -> Result<RunObjects> {
        let keys = &self.client.keys;
        let program = &self.run.program;
        let kind = self.goal.kind();
        let empty = || Ok(SegmentSpec::empty(&self.sizer.layout, program));
        // Aggregation's keys are first needed here, so that a guest that fails early does not wait for them.
        if kind >= ProofKind::Stark {
            keys.stark_security_bits()?;
        }
        let mut spec = RunSpec::new(
            self.goal,
            keys,
            program,
            first.map_or_else(empty, decode_segment)?,
        )?;
        if kind >= ProofKind::Stark {
            let children = self.run.input.children().list().iter();
            spec.child_kinds = children.map(|it| it.kind).unique().collect();
        }
        if let [Task::Root(root), Task::Evm] = &self.after[..] {
            spec.heights_for_evm = Some(root.heights.clone());
        }
        if let Some(given) = &self.given {
            spec.given = Some(given.proof.clone());
            self.exit.get_or_init(|| Exit {
                last: SegmentSpec::empty(&self.sizer.layout, program),
                executor: self.executor,
                public_values: given.public_values.clone(),
            });
        }
        Ok(spec.into_objects(program))
    }

    fn verify(&self, job: &Job, proof: &Object) -> Result<()> {
        let circuit = match job.task()? {
            _ if self.goal == Goal::Check => return Ok(()),
            None => Circuit::App,
            Some(Task::Node(node)) => node.circuit,
            Some(Task::Root(_)) => {
                let proof = RootProof(NodeProof::<Proof<_>>::of(proof)?.0.proof.clone());
                let verdict = RootVerifier::new(&self.client.keys)?.verify_any(&proof);
                return Ok(verdict.map_err(Error::InvalidProofMade)?);
            }
            // Only the contract can tell, and it is asked once the run has ended.
            Some(Task::Evm) => return Ok(()),
        };
        let proof = <NodeProof>::of(proof)?;
        Ok(self.client.verifier.verify(circuit, &proof.0.proof)?)
    }
}
