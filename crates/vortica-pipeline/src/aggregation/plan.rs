//! The jobs that aggregate the segments of a run into one proof.

use serde::{Deserialize, Serialize};
use vortica_openvm::{Arity, Circuit};
use vortica_runtime::{Job, JobId, Need, Plan, PlannedJob, Result, Tree};

/// What a node of the tree needs of its worker.
pub const AGGREGATION: Need = Need::new("nodes");

/// The task of an aggregation job.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Node {
    Leaf,
    InternalForLeaf,
    /// A node of the recursive circuit, over so many layers of that same circuit.
    Recursive(usize),
}

impl Node {
    pub fn circuit(self) -> Circuit {
        match self {
            Self::Leaf => Circuit::Leaf,
            Self::InternalForLeaf => Circuit::InternalForLeaf,
            Self::Recursive(_) => Circuit::Recursive,
        }
    }
}

/// The circuit that `job` is a proof of.
pub fn circuit_of(job: &Job) -> Result<Circuit> {
    Ok(job.task()?.map_or(Circuit::App, Node::circuit))
}

/// The tree that OpenVM builds over the segments, or no job at all.
#[derive(Clone)]
pub struct AggregationPlan {
    tree: Option<Tree>,
    /// The leaves, and the other nodes, that are planned so far.
    leaves: usize,
    internal: usize,
}

impl AggregationPlan {
    /// Without an `arity`, the segments' proofs stay as they are.
    pub fn new(arity: Option<Arity>) -> Self {
        Self {
            tree: arity.map(|it| Tree::new(it.leaf(), it.internal())),
            leaves: 0,
            internal: 0,
        }
    }
}

impl Plan for AggregationPlan {
    fn extend(&mut self, segment: JobId, is_last: bool) -> Vec<PlannedJob> {
        let mut jobs = Vec::new();
        if let Some(tree) = &mut self.tree {
            tree.push(segment, is_last, |height, children| {
                let (node, kind, count) = match height {
                    1 => (Node::Leaf, "leaf", &mut self.leaves),
                    2 => (Node::InternalForLeaf, "internal", &mut self.internal),
                    _ => (Node::Recursive(height - 3), "internal", &mut self.internal),
                };
                let id = JobId::new(kind, *count);
                *count += 1;
                jobs.push(PlannedJob::new(id, AGGREGATION, node, children));
                id
            });
        }
        jobs
    }
}
