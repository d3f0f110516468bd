//! The work that the pipeline orders.

use std::sync::Arc;

use tracing::Span;

use super::tree::Node;

/// Each executor and tracer stays on one thread, is given segments in rising order, and is not used
/// after a failure.
pub trait Steps: Sync {
    type Executor;
    type Tracer;
    type Records: Send;
    type Traces;
    type Proof: Send + Sync;
    type Error: Send;

    fn executor(&self) -> Result<Self::Executor, Self::Error>;
    /// Moves to the start of `segment`.
    fn seek(&self, executor: &mut Self::Executor, segment: usize) -> Result<(), Self::Error>;
    fn execute(
        &self,
        executor: &mut Self::Executor,
        segment: usize,
    ) -> Result<Self::Records, Self::Error>;

    fn tracer(&self) -> Result<Self::Tracer, Self::Error>;
    /// Does all for `segment` that needs no records.
    fn load(&self, tracer: &mut Self::Tracer, segment: usize) -> Result<(), Self::Error>;
    fn trace_segment(
        &self,
        tracer: &mut Self::Tracer,
        records: Self::Records,
    ) -> Result<Self::Traces, Self::Error>;
    fn trace_node(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        children: &[Arc<Self::Proof>],
    ) -> Result<Self::Traces, Self::Error>;
    fn prove(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        traces: Self::Traces,
    ) -> Result<Self::Proof, Self::Error>;
    /// Sees each new proof, while the card is free for the next.
    fn keep(&self, node: Node, proof: &Self::Proof) -> Result<(), Self::Error>;

    /// Whether to try `node` again, after its first failure.
    fn retries(&self, node: Node, error: &Self::Error) -> bool;
    /// The span around a tracer's work on `node`.
    fn span(&self, node: Node) -> Span;
}
