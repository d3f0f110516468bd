//! Plans for the fake machine: one tree as OpenVM has it, and two trees that join.

use serde::{Deserialize, Serialize};
use vortica_runtime::{JobId, Need, Plan, PlannedJob, Tree};

pub const NODES: Need = Need::new("nodes");
/// What the last job over two trees needs.
pub const WRAPPING: Need = Need::new("wrapping");

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// A node of a tree, at this height.
    Node(usize),
    /// A job outside the trees, whose result has this name around its inputs.
    Named(String),
}

impl Task {
    pub fn level(self) -> usize {
        match self {
            Self::Node(level) => level,
            Self::Named(_) => 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Arity {
    pub leaf: usize,
    pub internal: usize,
}

impl Arity {
    pub const MAX: Self = Self {
        leaf: 4,
        internal: 3,
    };

    /// `None`, for no aggregation, if a `leaf` has no children.
    pub fn new(leaf: usize, internal: usize) -> Option<Self> {
        (leaf > 0).then_some(Self { leaf, internal })
    }
}

/// A tree whose nodes are of one kind, and are numbered as they are planned. The first is a leaf.
#[derive(Clone)]
struct NumberedTree {
    kind: &'static str,
    tree: Tree,
    nodes: usize,
}

impl NumberedTree {
    fn new(kind: &'static str, arity: Arity) -> Self {
        let tree = Tree::new(arity.leaf, arity.internal);
        Self {
            kind,
            tree,
            nodes: 0,
        }
    }

    fn push(&mut self, proof: JobId, is_last: bool, jobs: &mut Vec<PlannedJob>) -> Option<JobId> {
        self.tree.push(proof, is_last, |height, children| {
            let id = JobId::new(self.kind, self.nodes);
            self.nodes += 1;
            jobs.push(PlannedJob::new(id, NODES, Task::Node(height), children));
            id
        })
    }
}

#[derive(Clone)]
pub struct OneTree(Option<NumberedTree>);

impl OneTree {
    pub fn new(arity: Option<Arity>) -> Self {
        Self(arity.map(|arity| NumberedTree::new("node", arity)))
    }
}

impl Plan for OneTree {
    fn extend(&mut self, segment: JobId, is_last: bool) -> Vec<PlannedJob> {
        let mut jobs = Vec::new();
        if let Some(tree) = &mut self.0 {
            tree.push(segment, is_last, &mut jobs);
        }
        jobs
    }
}

/// One tree is over the segments, and one over so many proofs that need none. A job joins their roots, and a last
/// one wraps that.
#[derive(Clone)]
pub struct TwoTrees {
    over_segments: NumberedTree,
    side_proofs: usize,
    side_root: Option<JobId>,
}

impl TwoTrees {
    pub fn new(side_proofs: usize) -> Self {
        Self {
            over_segments: NumberedTree::new("node", Arity::MAX),
            side_proofs,
            side_root: None,
        }
    }
}

fn named(id: JobId, need: Need, inputs: Vec<JobId>) -> PlannedJob {
    PlannedJob::new(id, need, Task::Named(id.to_string()), inputs)
}

impl Plan for TwoTrees {
    fn extend(&mut self, segment: JobId, is_last: bool) -> Vec<PlannedJob> {
        let mut jobs = Vec::new();
        if segment.index == 0 {
            let mut side = NumberedTree::new("side_node", Arity::MAX);
            for index in 0..self.side_proofs {
                let id = JobId::new("side", index);
                jobs.push(named(id, NODES, Vec::new()));
                self.side_root = side.push(id, index + 1 == self.side_proofs, &mut jobs);
            }
        }
        if let Some(root) = self.over_segments.push(segment, is_last, &mut jobs) {
            let join = JobId::new("join", 0);
            jobs.push(named(join, NODES, vec![root, self.side_root.unwrap()]));
            jobs.push(named(JobId::new("wrap", 0), WRAPPING, vec![join]));
        }
        jobs
    }
}
