//! Aggregation: which nodes a run's tree has (`plan`), and the traces of each (`circuits`).

mod card;
mod circuits;
mod cpu;
mod plan;

use openvm_continuations::prover::ChildVkKind;
use openvm_stark_backend::proof::Proof;
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_openvm::{Circuit, F, Keys, SC};
use vortica_runtime::Result;

pub use self::plan::{AGGREGATION, AggregationPlan, circuit_of};
pub(crate) use self::{circuits::Circuits, plan::Node};
use crate::provers::{Prover, Traces};

/// How a device makes the traces of aggregation. Its methods may panic, as OpenVM's modules do.
pub(crate) trait NodeTracegen: Prover {
    /// What makes the traces of one circuit.
    type Tracer: Send + Sync;

    /// The tracer of `circuit`, which verifies proofs of the circuit `child`. The recursive one verifies its own too.
    fn tracer(&self, keys: &Keys, circuit: Circuit, child: Circuit) -> Result<Self::Tracer>;

    /// The traces of the node over `children`, which are under this `kind` of key.
    fn trace_node(
        &self,
        tracer: &Self::Tracer,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<Traces<Self>>;

    /// The commitment to the children's key of this `kind`.
    fn vk_commit(tracer: &Self::Tracer, kind: ChildVkKind) -> VkCommit<F>;
}
