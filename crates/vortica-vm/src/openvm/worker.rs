//! OpenVM's steps on one device, as the runtime's pool orders them.

use std::{num::NonZeroUsize, sync::Arc};

use bytesize::ByteSize;
use lru::LruCache;
use openvm_stark_backend::prover::ProvingContext;
use parking_lot::Mutex;
use tracing::{Span, info_span};
use vortica_runtime::{
    self as runtime, FIRST_RECURSIVE, INTERNAL_FOR_LEAF, LEAF, Node, Object, Objects, Role,
    RunObjects, Segment,
};

use super::{
    aggregation::Aggregation,
    checkpoint::Checkpoint,
    device::{LoadedKeys, LoadedProgram, PROGRAMS, self_test},
    guest::Guest,
    proofs::{NodeProof, Sound},
    recorder::Recorder,
    records::Records,
    sizer::SegmentSizer,
    spec::{Code, Goal, KeySpec, RunSpec, SegmentSpec},
    traces::{BUILD, Chips, Traces},
};
use crate::{
    Error, Input, Keys, Program,
    error::guard,
    threads::side_by_side,
    wire::{self, Hash},
};

/// Configs whose keys stay on a device that serves any.
const CONFIGS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// What is allowed on the card for the traces of an aggregation proof.
const NODE_TRACE_BYTES: u64 = 3 << 29;

pub(crate) struct Worker<T: Traces> {
    traces: Arc<T>,
    keys: ServedKeys<T>,
    /// A segment whose proof takes more bytes than this is left to other workers.
    largest_segment: Option<u64>,
    /// The bytes on the card for the traces of all tracers.
    room_for_traces: u64,
}

enum ServedKeys<T: Traces> {
    Only(Arc<LoadedKeys<T>>),
    /// The keys that were used last, by the hash of their config.
    Recent(Mutex<LruCache<Hash, Arc<LoadedKeys<T>>>>),
}

pub(crate) struct LoadedRun<T: Traces> {
    keys: Arc<LoadedKeys<T>>,
    program: Arc<LoadedProgram<T>>,
    input: Arc<Input>,
    goal: Goal,
    sizer: SegmentSizer,
}

/// What a thread keeps while its jobs are under one config's keys.
pub(crate) struct ThreadContext<T: Traces> {
    keys: Arc<LoadedKeys<T>>,
    /// An executor's: the guest, and each program decoded.
    guest: Option<Guest>,
    recorders: LruCache<Hash, Recorder>,
    /// A tracer's.
    chips: Option<T::Chips>,
}

impl<T: Traces> ThreadContext<T> {
    fn chips(&mut self) -> &mut T::Chips {
        self.chips.as_mut().expect("a tracer's context has chips")
    }
}

impl<T: Traces> LoadedRun<T> {
    /// The circuits for a job that is the `node` of this run.
    fn aggregation(&self, node: Node) -> Result<&Aggregation<T>, Error> {
        if self.goal != Goal::Stark {
            return Err(Error::BadMessage {
                what: "the job",
                cause: format!("the run has no {node}"),
            });
        }
        self.keys.aggregation()
    }
}

impl<T: Traces> Worker<T> {
    /// It serves the keys that are given, or without them those of any config.
    pub fn new(
        traces: Arc<T>,
        only: Option<Arc<LoadedKeys<T>>>,
        largest_segment: Option<u64>,
        room_for_traces: u64,
    ) -> Self {
        let recent = || ServedKeys::Recent(Mutex::new(LruCache::new(CONFIGS)));
        Self {
            traces,
            keys: only.map_or_else(recent, ServedKeys::Only),
            largest_segment,
            room_for_traces,
        }
    }

    fn keys_for(&self, spec: &KeySpec) -> Result<Arc<LoadedKeys<T>>, Error> {
        let load = || {
            let keys = Arc::new(Keys::new(spec.config()?));
            Ok(Arc::new(LoadedKeys::new(self.traces.clone(), keys)))
        };
        match &self.keys {
            ServedKeys::Only(keys) => Ok(keys.clone()),
            ServedKeys::Recent(recent) => (recent
                .lock()
                .try_get_or_insert(wire::hash(&spec.config), load))
            .cloned(),
        }
    }

    /// Fails if the card is too small for a segment, and otherwise loads the kernels for its traces.
    fn expect(&self, run: &LoadedRun<T>, spec: &SegmentSpec) -> Result<(), Error> {
        run.sizer.check_received(&spec.segment)?;
        let needed = run.sizer.proof_bytes(&spec.segment.trace_heights);
        if let Some(free) = self.largest_segment.filter(|&free| free < needed) {
            let [needed, free] = [needed, free].map(ByteSize::b);
            return Err(Error::Unfit(format!(
                "a segment takes {needed}, and its card has {free}; lower --segment-max-memory"
            )));
        }
        let heights = spec.segment.trace_heights.iter();
        let heights: Vec<_> = heights.map(|&rows| rows as usize).collect();
        (self.traces).expect_heights(run.keys.app()?, &heights)
    }
}

impl<T: Traces> runtime::Machine for Worker<T> {
    type Run = LoadedRun<T>;
    type Checkpoint = Checkpoint;
    type Context = ThreadContext<T>;
    type Records = Records<T>;
    type Traces = NodeProof<ProvingContext<T::Backend>>;

    fn load(&self, objects: &dyn Objects) -> runtime::Result<Self::Run> {
        let spec = objects.value::<RunSpec>(RunObjects::SPEC)?;
        let keys = self.keys_for(&spec.keys)?;
        spec.keys.check(&keys.keys, spec.goal)?;
        let fetch = || {
            let code = objects.value::<Code>(RunObjects::PROGRAM)?;
            Program::from_code(code.0.clone(), keys.keys.config())
        };
        // Most of each load is work of the host, or waits for the driver.
        let load_keys = || {
            let aggregation = || {
                (spec.goal == Goal::Stark)
                    .then(|| keys.aggregation())
                    .transpose()
            };
            side_by_side(|| keys.app(), aggregation)
        };
        let (program, _) = side_by_side(|| keys.program(spec.program, fetch), load_keys)?;
        let run = LoadedRun {
            program,
            input: objects.value(RunObjects::INPUT)?,
            goal: spec.goal,
            sizer: keys.sizer()?.clone(),
            keys,
        };
        if spec.compiles_kernels {
            (run.keys).compile_kernels(spec.goal == Goal::Stark, &mut |_, _| {})?;
        }
        info_span!("load_key").in_scope(|| self.expect(&run, &spec.first))?;
        Ok(run)
    }

    fn context(
        &self,
        run: &Self::Run,
        role: Role,
        previous: Option<Self::Context>,
    ) -> runtime::Result<Self::Context> {
        let mut context = match previous.filter(|it| Arc::ptr_eq(&it.keys, &run.keys)) {
            Some(context) => context,
            None => ThreadContext {
                keys: run.keys.clone(),
                guest: None,
                recorders: LruCache::new(PROGRAMS),
                chips: None,
            },
        };
        let LoadedProgram {
            hash,
            program,
            committed,
        } = &*run.program;
        let config = run.keys.keys.config();
        if role == Role::Executor {
            let decode = || Recorder::new(&run.sizer.layout, program);
            context.recorders.try_get_or_insert(*hash, decode)?;
            if context.guest.is_none() {
                context.guest = Some(Guest::new(&config.system().memory_config)?);
            }
            return Ok(context);
        }
        if context.chips.is_none() {
            context.chips = Some(guard(BUILD, || self.traces.chips(&run.keys.keys))??);
        }
        context.chips().load_program(program, committed.clone());
        Ok(context)
    }

    fn restore(&self, context: &mut Self::Context, state: &Arc<Checkpoint>) -> runtime::Result<()> {
        Ok(match &mut context.guest {
            Some(guest) => guest.restore(state),
            None => context.chips().restore(state),
        }?)
    }

    fn record(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        segment: &Segment,
    ) -> runtime::Result<Self::Records> {
        let spec = SegmentSpec::decode(segment)?;
        self.expect(run, &spec)?;
        let (recorder, guest) = (context.recorders.get_mut(&run.program.hash))
            .zip(context.guest.as_mut())
            .expect("an executor's context has a guest, and the run's program");
        Ok(Records::make(
            &*self.traces,
            (recorder, &run.sizer.layout),
            (guest, &run.input),
            &spec,
        )?)
    }

    /// A cut that cannot be read fails when it is executed.
    fn trace_share(&self, run: &Self::Run, segment: Option<&Segment>) -> f64 {
        let bytes = match segment.and_then(|it| SegmentSpec::decode(it).ok()) {
            Some(spec) => run.sizer.trace_bytes(&spec.segment.trace_heights),
            None => NODE_TRACE_BYTES,
        };
        bytes as f64 / self.room_for_traces as f64
    }

    fn loads_memory_ahead(&self) -> bool {
        !T::ON_CARD
    }

    fn load_memory(&self, context: &mut Self::Context) -> runtime::Result<()> {
        Ok(context.chips().load_memory()?)
    }

    fn trace_segment(
        &self,
        context: &mut Self::Context,
        records: Self::Records,
    ) -> runtime::Result<Self::Traces> {
        let keys = context.keys.keys.clone();
        Ok(NodeProof::segment(
            records.trace(context.chips(), keys.config().system())?,
        ))
    }

    fn trace_node(
        &self,
        run: &Self::Run,
        _: &mut Self::Context,
        node: Node,
        children: &[Object],
    ) -> runtime::Result<Self::Traces> {
        let children = children.iter().map(|it| it.value("a child's result"));
        let children: Vec<Arc<NodeProof>> = children.collect::<Result<_, _>>()?;
        let circuits = run.aggregation(node)?;
        let trace = |proofs: &[&_]| circuits.trace(&self.traces, node.level, proofs);
        Ok(NodeProof::over(children.iter().map(Arc::as_ref), trace)?)
    }

    /// A device that cannot diagnose has found nothing, unless diagnosing is the run's goal.
    fn diagnose(
        &self,
        run: &Self::Run,
        _: &Self::Context,
        node: Node,
        traces: &Self::Traces,
    ) -> runtime::Result<()> {
        let segment = node.index;
        match self.traces.diagnose(run.keys.app()?, &traces.proof) {
            Ok(diagnosis) if !diagnosis.is_clean() => {
                Err(Error::InvalidWitness { segment, diagnosis }.into())
            }
            Err(error) if run.goal == Goal::Check => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn prove(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        node: Node,
        traces: Self::Traces,
    ) -> runtime::Result<Object> {
        if run.goal == Goal::Check {
            self.diagnose(run, context, node, &traces)?;
            return Ok(Object::new(Sound));
        }
        let key = match node.level {
            0 => run.keys.app()?,
            level => run.aggregation(node)?.key(level),
        };
        let proof = traces.prove(|traces| self.traces.prove(key, traces));
        // The CPU prover would give the same on another attempt, and has no diagnosis to add.
        if node.level == 0 && !T::ON_CARD {
            let is_invalid = match &proof {
                Ok(proof) => (run.keys.keys.part_verifier(0)?.verify(&proof.proof)).is_err(),
                Err(error) => error.to_string().contains("root sum"),
            };
            if is_invalid {
                return Err(Error::UndiagnosedWitness {
                    segment: node.index,
                }
                .into());
            }
        }
        Ok(Object::new(proof?))
    }

    fn self_test(&self) -> runtime::Result<()> {
        self.traces.release();
        Ok(self_test(&*self.traces)?)
    }

    /// OpenVM's spans: its dashboards label `total_proof` by the two around it.
    fn span(&self, Node { level, index }: Node, role: Role) -> Span {
        let layer = |group: &str| info_span!("agg_layer", group);
        let internal = |it: Span| it.in_scope(|| info_span!("single_internal_agg", idx = index));
        let node = match level {
            0 => info_span!("app_prove", group = "app_proof")
                .in_scope(|| info_span!("prove_segment", segment = index)),
            LEAF => layer("leaf").in_scope(|| info_span!("single_leaf_agg", idx = index)),
            INTERNAL_FOR_LEAF => internal(layer("internal_for_leaf")),
            _ => internal(layer(&format!(
                "internal_recursive.{}",
                level - FIRST_RECURSIVE
            ))),
        };
        match role {
            Role::Executor => node,
            Role::Tracer => node.in_scope(|| info_span!("total_proof")),
        }
    }
}
