//! OpenVM's steps on one device, as the runtime's pool orders them.

use std::sync::Arc;

use bytesize::ByteSize;
use openvm_circuit::arch::instructions::exe::VmExe;
use openvm_stark_backend::{proof::Proof, prover::MatrixDimensions};
use tracing::{Span, info_span};
use vortica_failure::settings::SEGMENT_MAX_MEMORY;
use vortica_openvm::{
    Circuit, Error, F, Input, Program, ProofKind, RootProof, RootSC, SC, SegmentSizer, SegmentSpec,
    StarkProof, Step, calls::guard, checkpoint::Checkpoint,
};
use vortica_runtime::{
    Failure, Job, JobId, Machine, Object, Objects, Result, Role, RunObjects, Segment,
};

use crate::{
    NodeProof,
    aggregation::NodeTracegen,
    loaded::{LoadedDevice, LoadedKeys, LoadedProgram},
    messages::{Goal, Plain, RunSpec, Sent, State, decode_segment},
    plan::{Task, Work, verifications},
    planner::{MAKING, NODE_TRACES, segment_sizer},
    provers::Traces,
    records::{Preflight, Records},
    threads::side_by_side,
    tracegen::{SegmentStart, SegmentTracegen},
};

pub(crate) struct OpenVmMachine<P: NodeTracegen> {
    pub device: Arc<LoadedDevice<P>>,
    pub is_cpu: bool,
    /// A segment whose proof takes more bytes than this is left to other workers.
    pub largest_segment: Option<u64>,
    /// The bytes on the card for the traces of all tracers.
    pub room_for_traces: Option<u64>,
}

pub(crate) struct LoadedRun<P: NodeTracegen> {
    keys: Arc<LoadedKeys<P>>,
    program: Arc<LoadedProgram<P>>,
    input: Arc<Sent<Input>>,
    goal: Goal,
    sizer: SegmentSizer,
    given: Option<StarkProof>,
}

/// What a thread keeps while its jobs are under one config's keys.
pub(crate) struct ThreadContext<P: NodeTracegen + SegmentTracegen> {
    keys: Arc<LoadedKeys<P>>,
    /// The guest's state at the start of the thread's segment.
    state: Arc<Checkpoint>,
    /// A thread has one of these two, by its role.
    preflight: Option<Preflight>,
    chips: Option<P::Chips>,
}

/// What a tracer has made of a job before its turn on the device.
pub(crate) enum Made<P: NodeTracegen> {
    Traces(NodeProof<Traces<P>>),
    /// The result of a job that needs no turn, as a SNARK does not.
    Result(Object),
}

impl<P: NodeTracegen> Made<P> {
    fn traces(&self) -> Option<&Traces<P>> {
        match self {
            Self::Traces(made) => Some(&made.proof),
            Self::Result(_) => None,
        }
    }
}

impl<P: NodeTracegen> LoadedRun<P> {
    fn start<'a>(&'a self, state: &'a Arc<Checkpoint>) -> SegmentStart<'a, P> {
        SegmentStart {
            keys: &self.keys.keys,
            program: &self.program.program,
            code: &self.program.committed,
            state,
        }
    }

    /// The task of a planned `job`, if the run has such jobs.
    fn task(&self, job: &Job) -> Result<Task> {
        let task = job.task()?.filter(|_| self.goal.kind() >= ProofKind::Stark);
        task.ok_or_else(|| foreign_job(job))
    }
}

fn foreign_job(job: &Job) -> Failure {
    Failure::bad_message("the job", format!("the run has no {}", job.id))
}

impl<P: NodeTracegen> OpenVmMachine<P> {
    /// Fails if the card is too small for a segment, and otherwise loads the kernels for its traces.
    fn expect(&self, run: &LoadedRun<P>, spec: &SegmentSpec) -> Result<()> {
        let rows = &spec.segment.trace_heights;
        run.sizer.check_received(rows)?;
        let needed = run.sizer.proof_bytes(rows);
        if let Some(free) = self.largest_segment.filter(|&free| free < needed) {
            let [needed, free] = [needed, free].map(ByteSize::b);
            return Err(Failure::unfit(format!(
                "a segment takes {needed}, and its card has {free}; lower {SEGMENT_MAX_MEMORY}"
            )));
        }
        let prover = &self.device.prover;
        let heights = Vec::from_iter(rows.iter().map(|&rows| rows as usize));
        prover.expect_heights(run.keys.app(prover)?, &heights)
    }

    /// The contents of the EVM proof's file, over the root proof that is the one of `inputs`.
    fn make_snark(&self, job: &Job, inputs: &[Object]) -> Result<Object> {
        let made = NodeProof::over(inputs, |roots: &[&Proof<RootSC>], _| {
            match (&self.device.evm, roots) {
                (Some(evm), &[root]) => Ok(evm.prove(&RootProof(root.clone()))?),
                _ => Err(foreign_job(job)),
            }
        });
        made?.into_result(|proof| Ok(proof.to_bytes()?))
    }

    fn prove_segment(
        &self,
        run: &LoadedRun<P>,
        segment: usize,
        traces: Traces<P>,
    ) -> Result<Proof<SC>> {
        let prover = &self.device.prover;
        let proof = prover.prove(run.keys.app(prover)?, traces);
        // The CPU prover would give the same on another attempt, and has no diagnosis to add.
        let is_invalid = self.is_cpu
            && match &proof {
                Ok(proof) => run.keys.verifier.verify(Circuit::App, proof).is_err(),
                Err(failure) => matches!(failure.cause_as(), Some(vortica::Error::UnbalancedBus)),
            };
        if is_invalid {
            return Err(Error::UndiagnosedWitness { segment }.into());
        }
        proof
    }
}

impl<P: NodeTracegen + SegmentTracegen> Machine for OpenVmMachine<P> {
    type Run = LoadedRun<P>;
    type Checkpoint = State;
    type Context = ThreadContext<P>;
    type Records = Records;
    type Traces = Made<P>;

    fn load(&self, objects: &dyn Objects) -> Result<Self::Run> {
        let prover = &self.device.prover;
        prover.reserve_again();
        let spec = RunSpec::fetch(objects)?;
        let kind = spec.goal.kind();
        let keys = self.device.keys(&spec.keys)?;
        spec.keys.check(&keys.keys, kind)?;
        let fetch = || {
            let code = objects.value::<Sent<Arc<VmExe<F>>>>(RunObjects::PROGRAM)?;
            Ok(Program::from_code(
                code.0.clone(),
                spec.program,
                keys.keys.config(),
            )?)
        };
        // Most of each load is work of the host, or waits for the driver.
        let nodes = || match kind {
            ProofKind::App => Ok(()),
            _ => keys
                .circuits
                .load(prover, &verifications(&spec.child_kinds)),
        };
        let root = || {
            (kind >= ProofKind::Root)
                .then(|| keys.circuits.load_root(prover))
                .transpose()
        };
        let evm = || {
            let wanted = self.device.evm.as_ref().zip(spec.heights_for_evm.as_ref());
            Ok(wanted
                .map(|(evm, heights)| evm.load_keys(&keys.keys, heights))
                .transpose()?)
        };
        let above = || side_by_side(nodes, || side_by_side(root, evm));
        let load_keys = || side_by_side(|| keys.app(prover), above);
        let (program, _) = side_by_side(|| keys.program(prover, spec.program, fetch), load_keys)?;
        // The first segment would otherwise wait for the shapes of its records.
        keys.shapes()?;
        let run = LoadedRun {
            program,
            input: objects.value(RunObjects::INPUT)?,
            goal: spec.goal,
            sizer: segment_sizer(&keys.keys, kind)?,
            given: spec.given,
            keys,
        };
        if spec.compiles_kernels {
            prover.compile_kernels(&run.keys.keys, kind, &|_, _| {})?;
        }
        info_span!("load_key").in_scope(|| self.expect(&run, &spec.first))?;
        Ok(run)
    }

    fn context(
        &self,
        run: &Self::Run,
        role: Role,
        previous: Option<Self::Context>,
    ) -> Result<Self::Context> {
        let layout = &run.sizer.layout;
        if role == Role::Preflight {
            // A thread is readied while the run loads, so its first segment does not wait for this.
            run.program.program.decoded(&layout.isa)?.preflight_code();
        }
        if let Some(context) = previous.filter(|it| Arc::ptr_eq(&it.keys, &run.keys)) {
            return Ok(context);
        }
        let chips = || {
            guard(Step::MakeTraces, || {
                self.device.prover.chips(&run.keys.keys)
            })?
        };
        Ok(ThreadContext {
            keys: run.keys.clone(),
            state: Arc::default(),
            preflight: (role == Role::Preflight)
                .then(|| Preflight::new(layout))
                .transpose()?,
            chips: (role == Role::Tracer).then(chips).transpose()?,
        })
    }

    fn restore(&self, context: &mut Self::Context, state: &State) -> Result<()> {
        context.state = state.0.clone();
        if let Some(preflight) = &mut context.preflight {
            preflight.guest.restore(&state.0)?;
        }
        Ok(())
    }

    fn record(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        segment: &Segment,
    ) -> Result<Records> {
        let spec = decode_segment(segment)?;
        self.expect(run, &spec)?;
        let buffers = self.device.prover.pinned_buffers();
        let arenas = run
            .keys
            .shapes()?
            .arenas(&spec.segment.trace_heights, buffers)?;
        let preflight = context.preflight.as_mut().expect("that is its role");
        Ok(preflight.record(&run.program.program, &run.input.0, &spec, arenas)?)
    }

    /// A cut that cannot be read fails when it is executed.
    fn trace_share(&self, run: &Self::Run, segment: Option<&Segment>) -> f64 {
        let bytes = match segment.and_then(|it| decode_segment(it).ok()) {
            Some(spec) => {
                run.sizer.trace_bytes(&spec.segment.trace_heights) as f64 * (1.0 + MAKING)
            }
            None => NODE_TRACES,
        };
        self.room_for_traces.map_or(0.0, |room| bytes / room as f64)
    }

    fn held_share(&self, traces: &Self::Traces) -> Option<f64> {
        let matrices = traces
            .traces()
            .into_iter()
            .flat_map(|it| it.common_main_traces());
        let cells: usize = matrices.map(|(_, it)| it.height() * it.width()).sum();
        Some((cells * size_of::<F>()) as f64 / self.room_for_traces? as f64)
    }

    fn loads_memory_ahead(&self) -> bool {
        self.is_cpu
    }

    fn load_memory(&self, run: &Self::Run, context: &mut Self::Context) -> Result<()> {
        let chips = context.chips.as_mut().expect("that is its role");
        let start = run.start(&context.state);
        guard(Step::MakeTraces, || self.device.prover.begin(chips, &start))?
    }

    fn trace_segment(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        records: Records,
    ) -> Result<Self::Traces> {
        let chips = context.chips.as_mut().expect("that is its role");
        let start = run.start(&context.state);
        self.device
            .prover
            .finish(chips, &start, records)
            .map(Made::Traces)
    }

    fn trace_task(&self, run: &Self::Run, job: &Job, inputs: &[Object]) -> Result<Self::Traces> {
        let prover = &self.device.prover;
        let circuits = &run.keys.circuits;
        let children = run.input.0.children().list();
        let traces = match run.task(job)? {
            Task::Node(node) => NodeProof::over(inputs, |proofs, _| {
                circuits.trace(prover, node, proofs, children)
            }),
            Task::Root(root) => NodeProof::over(inputs, |proofs: &[&Proof<SC>], revealed| {
                let aggregated = match (proofs, revealed) {
                    (&[last], Some(revealed)) => {
                        StarkProof::assemble(last.clone(), revealed.clone(), root.path.as_ref())?
                    }
                    _ => run.given.clone().ok_or_else(|| foreign_job(job))?,
                };
                circuits.trace_root(prover, aggregated, &root.heights)
            }),
            Task::Evm => return self.make_snark(job, inputs).map(Made::Result),
        };
        traces.map(Made::Traces)
    }

    /// A device that cannot diagnose has found nothing, unless diagnosing is the run's goal.
    fn diagnose(&self, run: &Self::Run, id: JobId, traces: &Self::Traces) -> Result<()> {
        let prover = &self.device.prover;
        let traces = traces.traces().expect("a segment has traces");
        match prover.diagnose(run.keys.app(prover)?, traces) {
            Ok(diagnosis) if !diagnosis.is_clean() => Err(Failure::from(Error::InvalidWitness {
                segment: id.index,
                diagnosis: diagnosis.to_string(),
            })),
            Err(failure) if run.goal == Goal::Check => Err(failure),
            _ => Ok(()),
        }
    }

    fn prove(&self, run: &Self::Run, job: &Job, traces: Self::Traces) -> Result<Object> {
        if run.goal == Goal::Check {
            self.diagnose(run, job.id, &traces)?;
            return Ok(Object::new(Plain(())));
        }
        let traces = match traces {
            Made::Traces(traces) => traces,
            Made::Result(result) => return Ok(result),
        };
        let prover = &self.device.prover;
        let circuits = &run.keys.circuits;
        match (!job.id.is_segment()).then(|| run.task(job)).transpose()? {
            None => traces.into_result(|it| self.prove_segment(run, job.id.index, it)),
            Some(Task::Node(node)) => {
                traces.into_result(|it| prover.prove(&*circuits.key(prover, node.circuit)?, it))
            }
            Some(_) => traces.into_result(|it| prover.prove_root(circuits.root_key(prover)?, it)),
        }
    }

    fn self_test(&self) -> Result<()> {
        self.device.prover.release();
        self.device.self_test()
    }

    /// The span of a job has OpenVM's names, since its dashboards label `total_proof` by the two spans around it.
    fn span(&self, job: &Job, role: Role) -> Span {
        let idx = job.id.index;
        let layer = |group: &str| info_span!("agg_layer", group);
        let internal =
            |group: &str| layer(group).in_scope(|| info_span!("single_internal_agg", idx));
        let span = match job.task().unwrap_or_default() {
            None => info_span!("app_prove", group = "app_proof")
                .in_scope(|| info_span!("prove_segment", segment = idx)),
            Some(Task::Node(node)) => match (node.circuit, node.work) {
                (Circuit::Leaf, _) => layer("leaf").in_scope(|| info_span!("single_leaf_agg", idx)),
                (Circuit::InternalForLeaf, _) => internal("internal_for_leaf"),
                (Circuit::Recursive, Work::Join { layer, .. }) => {
                    internal(&format!("internal_recursive.{layer}"))
                }
                _ => internal(&job.id.kind),
            },
            Some(_) => internal(&job.id.kind),
        };
        match role {
            Role::Preflight => span,
            Role::Tracer => span.in_scope(|| info_span!("total_proof")),
        }
    }
}
