//! What a job other than a segment's is to prove.

use serde::{Deserialize, Serialize};
use vortica_openvm::{AccumulatorPath, Circuit, Digest};

/// The task of a planned job.
#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// A proof of the results of other jobs, or of a child proof.
    Node(Node),
    /// The root proof, over an aggregated one.
    Root(Root),
    /// The SNARK of a root proof.
    Evm,
}

/// One proof of a circuit that verifies others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Node {
    /// The circuit.
    pub circuit: Circuit,
    /// The circuit of the proofs that it verifies.
    pub(crate) child: Circuit,
    pub(crate) work: Work,
}

/// What a node does besides verifying.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Work {
    /// Joins what its children show of the segments, of the hooks, or of both. So many layers of its own circuit are under it.
    Join {
        layer: usize,
        absent: Option<Absent>,
    },
    /// Shows what the guest is told of the child at this place among the run's.
    Child { place: usize },
    /// Hashes the calls under its children, which are subtrees of this depth. Without one, it passes its only child on.
    Gather { depth: Option<usize> },
    /// Goes through all calls of the deferral circuit with this index.
    Hook { index: usize },
}

/// A subtree of the accumulators whose circuits are never called. It has no proof, and the node beside it states it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Absent {
    pub root: Digest,
    pub depth: usize,
    /// Its number among the subtrees of that depth.
    pub index: usize,
}

/// What the root's job needs besides the proof under it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Root {
    /// The height of each trace.
    pub heights: Vec<usize>,
    /// The program's path, if its config has deferrals.
    pub path: Option<AccumulatorPath>,
}
