//! The pipeline's steps for one run of an OpenVM program.

use std::sync::Arc;

use openvm_circuit::arch::{PreflightExecutor, execution_mode::Segment};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    keygen::types::MultiStarkVerifyingKey,
    prover::{CommittedTraceData, ProvingContext},
};
use tracing::{Span, info_span};

use super::{
    aggregation::Aggregation,
    machine::{Executors, Guest, Machine, Recorder, Records},
    parts::Part,
    steps::Steps,
    traces::{AnyExecutor, Arena, Key, Traces},
    tree::{FIRST_RECURSIVE, INTERNAL_FOR_LEAF, LEAF, Node, Tree},
    work::WorkDir,
};
use crate::{Error, F, Input, Program, SC};

pub(super) struct Run<'a, T: Traces> {
    pub traces: &'a T,
    pub config: &'a SdkVmConfig,
    pub executors: &'a Executors,
    pub key: &'a Key<T>,
    pub aggregation: Option<&'a Aggregation<T>>,
    pub program: &'a Program,
    pub code: CommittedTraceData<T::Backend>,
    pub input: &'a Input,
    pub segments: &'a [Segment],
    pub tree: &'a Tree,
    /// Where segments' proofs are stored, and the key that they must first verify under.
    pub work: Option<(&'a WorkDir, MultiStarkVerifyingKey<SC>)>,
}

pub(super) struct Executor<'a, T: Traces> {
    machine: Machine<T>,
    recorder: Recorder,
    guest: Guest<'a>,
}

pub(super) struct Tracer<'a, T: Traces> {
    machine: Machine<T>,
    guest: Guest<'a>,
    /// For leaves and for internal nodes, if the run aggregates.
    engines: Vec<T::Engine>,
}

impl<T: Traces> Tracer<'_, T> {
    fn aggregation_engine(&self, node: Node) -> &T::Engine {
        &self.engines[usize::from(node.level > LEAF)]
    }
}

impl<'a, T: Traces> Run<'a, T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    fn machine(&self) -> Result<Machine<T>, Error> {
        Machine::new(self.traces.engine(&self.key.params)?, self.config, self.key)
    }

    fn guest(&self) -> Result<Guest<'a>, Error> {
        Guest::new(self.executors, self.program, self.input)
    }

    fn aggregation(&self) -> &Aggregation<T> {
        (self.aggregation).expect("only the tree of an aggregated proof has nodes over segments")
    }
}

impl<'a, T: Traces> Steps for Run<'a, T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    type Executor = Executor<'a, T>;
    type Tracer = Tracer<'a, T>;
    type Records = Records<T>;
    type Traces = Part<ProvingContext<T::Backend>>;
    type Proof = Part;
    type Error = Error;

    fn executor(&self) -> Result<Self::Executor, Error> {
        let machine = self.machine()?;
        Ok(Executor {
            recorder: machine.recorder(self.program)?,
            machine,
            guest: self.guest()?,
        })
    }

    fn seek(&self, executor: &mut Self::Executor, segment: usize) -> Result<(), Error> {
        executor.guest.seek(&self.segments[segment]).map(drop)
    }

    fn execute(&self, executor: &mut Self::Executor, segment: usize) -> Result<Records<T>, Error> {
        let _span = segment_span(segment).entered();
        executor.machine.execute(
            &mut executor.recorder,
            &mut executor.guest,
            &self.segments[segment],
            segment + 1 == self.segments.len(),
        )
    }

    fn tracer(&self) -> Result<Self::Tracer, Error> {
        let mut machine = self.machine()?;
        machine.load_program(self.code.clone());
        let engines = (self.aggregation.iter())
            .flat_map(|aggregation| [LEAF, INTERNAL_FOR_LEAF].map(|level| aggregation.key(level)))
            .map(|key| self.traces.engine(&key.params));
        Ok(Tracer {
            machine,
            guest: self.guest()?,
            engines: engines.collect::<Result<_, _>>()?,
        })
    }

    fn load(&self, tracer: &mut Self::Tracer, segment: usize) -> Result<(), Error> {
        let memory = tracer.guest.seek(&self.segments[segment])?;
        tracer.machine.load_memory(memory)
    }

    fn trace_segment(
        &self,
        tracer: &mut Self::Tracer,
        records: Records<T>,
    ) -> Result<Self::Traces, Error> {
        tracer.machine.trace(records).map(Part::segment)
    }

    fn trace_node(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        children: &[Arc<Part>],
    ) -> Result<Self::Traces, Error> {
        Part::over(children.iter().map(Arc::as_ref), |proofs| {
            (self.aggregation()).trace(tracer.aggregation_engine(node), node.level, proofs)
        })
    }

    fn prove(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        traces: Self::Traces,
    ) -> Result<Part, Error> {
        let (engine, key) = match node.level {
            0 => (tracer.machine.engine(), self.key),
            level => (
                tracer.aggregation_engine(node),
                self.aggregation().key(level),
            ),
        };
        traces.prove(|traces| self.traces.prove(engine, key, traces))
    }

    fn keep(&self, node: Node, part: &Part) -> Result<(), Error> {
        let (0, Some((work, vk))) = (node.level, &self.work) else {
            return Ok(());
        };
        let _span = info_span!("store_segment").entered();
        part.verify(vk)?;
        work.store_segment(node.index, part)
    }

    fn retries(&self, node: Node, error: &Error) -> bool {
        use Error::{InvalidProofMade, OpenVm, Proving};
        let may_pass = matches!(error, Proving(_) | InvalidProofMade(_) | OpenVm { .. });
        if may_pass {
            tracing::warn!("{node} is tried once more, since {error}");
        }
        may_pass
    }

    /// OpenVM's spans: its dashboards label `total_proof` by the two around it.
    fn span(&self, Node { level, index }: Node) -> Span {
        let layer = |group: &str| info_span!("agg_layer", group);
        let internal = |layer: Span| {
            let idx = self.tree.count(INTERNAL_FOR_LEAF..level) + index;
            layer.in_scope(|| info_span!("single_internal_agg", idx))
        };
        let node = match level {
            0 => segment_span(index),
            LEAF => layer("leaf").in_scope(|| info_span!("single_leaf_agg", idx = index)),
            INTERNAL_FOR_LEAF => internal(layer("internal_for_leaf")),
            _ => internal(layer(&format!(
                "internal_recursive.{}",
                level - FIRST_RECURSIVE
            ))),
        };
        node.in_scope(|| info_span!("total_proof"))
    }
}

fn segment_span(segment: usize) -> Span {
    let app = info_span!("app_prove", group = "app_proof");
    app.in_scope(|| info_span!("prove_segment", segment))
}
