//! The work that a pool orders.

use tracing::Span;

use crate::{Checkpoint, Failure, Job, JobId, Object, Objects, Result, Retry, Segment, caught};

/// The two kinds of thread in a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Executes segments for their records.
    Preflight,
    /// Makes traces, and proves them.
    Tracer,
}

/// A virtual machine and its prover, on one device.
pub trait Machine: Send + Sync + 'static {
    /// The keys, the program and the input of a run.
    type Run: Send + Sync;
    /// The guest's state between two segments.
    type Checkpoint: Checkpoint;
    /// What a thread keeps from one job to the next. It is dropped after any failure.
    type Context;
    /// What executing a segment leaves for its traces.
    type Records: Send;
    /// The traces of one proof.
    type Traces;

    /// Loads a run from its [objects](crate::RunObjects).
    fn load(&self, objects: &dyn Objects) -> Result<Self::Run>;

    /// A context for `run`, from as much of the thread's `previous` one as still serves.
    fn context(
        &self,
        run: &Self::Run,
        role: Role,
        previous: Option<Self::Context>,
    ) -> Result<Self::Context>;

    /// Puts the thread's guest into `state`.
    fn restore(&self, context: &mut Self::Context, state: &Self::Checkpoint) -> Result<()>;

    /// Executes `segment`, at whose start the guest stands.
    fn record(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        segment: &Segment,
    ) -> Result<Self::Records>;

    /// The part of the device's room for traces that it may take to make those of a `segment`, or else of a planned job. No tracer
    /// begins a job that would take the sum beyond 1, unless it is the only one.
    fn trace_share(&self, run: &Self::Run, segment: Option<&Segment>) -> f64;

    /// The part of that room that finished `traces` take, if it is known. The job gives the rest of its share back.
    fn held_share(&self, _traces: &Self::Traces) -> Option<f64> {
        None
    }

    /// Whether [`load_memory`](Self::load_memory) takes long enough for a tracer to begin a segment before its
    /// records are made.
    fn loads_memory_ahead(&self) -> bool;

    /// Does all for the segment at whose start the guest stands that needs no records.
    fn load_memory(&self, run: &Self::Run, context: &mut Self::Context) -> Result<()>;

    /// Makes the traces of that segment.
    fn trace_segment(
        &self,
        run: &Self::Run,
        context: &mut Self::Context,
        records: Self::Records,
    ) -> Result<Self::Traces>;

    /// Makes the traces of a planned `job`, from the results that are its `inputs`.
    fn trace_task(&self, run: &Self::Run, job: &Job, inputs: &[Object]) -> Result<Self::Traces>;

    /// Fails if it finds why the traces of the segment `id` have no proof.
    fn diagnose(&self, run: &Self::Run, id: JobId, traces: &Self::Traces) -> Result<()>;

    /// Proves the traces of `job`.
    fn prove(&self, run: &Self::Run, job: &Job, traces: Self::Traces) -> Result<Object>;

    /// Fails unless the device still computes, and computes right.
    fn self_test(&self) -> Result<()>;

    /// The span around a thread's work on `job`.
    fn span(&self, job: &Job, role: Role) -> Span;
}

/// Tells a broken device from a failure of the job itself.
pub(super) fn blame(machine: &impl Machine, failure: Failure) -> Failure {
    if failure.retry != Retry::Anywhere || caught(|| machine.self_test()).is_ok() {
        return failure;
    }
    let message = "the device no longer works, so its process must be restarted";
    let mut lost = Failure::fatal(format!("{message}: {failure}"));
    lost.retry = Retry::AfterRestart;
    lost
}
