//! The jobs that turn the segments and the children of a run into one proof.
//!
//! ```text
//! segments ▸ leaves ▸ internal nodes ▸ recursive nodes ──────────────────┐
//!                                                                        ├▸ join ▸ wrap ▸ root ▸ EVM
//! children ▸ deferral circuits ▸ a tree for each ▸ hooks ▸ their tree ───┘
//! ```

mod deferrals;
mod task;

use std::{collections::BTreeMap, mem};

use vortica_openvm::{Arity, ChildKind, Children, Circuit, Keys};
use vortica_runtime::{JobId, Need, Plan, PlannedJob, Tree};

pub(crate) use self::task::{Absent, Work};
pub use self::task::{Node, Root, Task};

/// What a node or a root needs of its worker.
pub const AGGREGATION: Need = Need::new("nodes");

/// The trees that OpenVM builds, and the jobs over them.
#[derive(Clone)]
pub struct AggregationPlan {
    /// Without a tree, the segments' proofs stay as they are.
    tree: Option<Tree>,
    has_segments: bool,
    /// The top of the tree over the children, if there are any.
    deferrals: Option<Top>,
    /// What follows the aggregated proof, in order.
    after: Vec<Task>,
    jobs: Jobs,
}

/// The one proof that is left of a tree, which is of the recursive circuit.
#[derive(Clone, Copy)]
struct Top {
    id: JobId,
    /// The layers of that circuit, with its own.
    layers: usize,
}

/// Numbers the jobs, and holds them until the runtime takes them.
#[derive(Clone, Default)]
struct Jobs {
    counts: BTreeMap<&'static str, usize>,
    planned: Vec<PlannedJob>,
}

impl AggregationPlan {
    /// The tree over the segments, or no job at all without an `arity`.
    pub fn new(arity: Option<Arity>) -> Self {
        Self {
            tree: arity.map(|it| Tree::new(it.leaf(), it.internal())),
            has_segments: true,
            deferrals: None,
            after: Vec::new(),
            jobs: Jobs::default(),
        }
    }

    /// Aggregates the segments and the `children`, and then does the tasks `after`.
    pub fn of_run(arity: Arity, keys: &Keys, children: &Children, after: Vec<Task>) -> Self {
        let mut jobs = Jobs::default();
        let deferrals = jobs.add_deferrals(children.list(), &keys.configured_commits());
        let tree = Tree::new(arity.leaf(), arity.internal());
        Self {
            tree: Some(if deferrals.is_some() {
                tree.unwrapped()
            } else {
                tree
            }),
            has_segments: true,
            deferrals,
            after,
            jobs,
        }
    }

    /// Only the tasks `after` an aggregated proof that the run is given.
    pub fn of_proof(after: Vec<Task>) -> Self {
        let mut plan = Self::new(None);
        plan.has_segments = false;
        plan.jobs.add_chain(None, after);
        plan
    }
}

impl Plan for AggregationPlan {
    fn has_segments(&self) -> bool {
        self.has_segments
    }

    fn begin(&mut self) -> Vec<PlannedJob> {
        mem::take(&mut self.jobs.planned)
    }

    fn extend(&mut self, segment: JobId, is_last: bool) -> Vec<PlannedJob> {
        let Some(tree) = &mut self.tree else {
            return Vec::new();
        };
        let jobs = &mut self.jobs;
        let mut layers = 0;
        let top = tree.push(segment, is_last, |height, children| {
            let over_segments = [Circuit::App, Circuit::Leaf, Circuit::InternalForLeaf];
            let kind = if height == 1 { "leaf" } else { "internal" };
            layers = height.saturating_sub(2);
            jobs.add(
                kind,
                Task::Node(Node::join(over_segments, height, None)),
                children,
            )
        });
        if let Some(id) = top {
            let mut top = Top { id, layers };
            if let Some(deferrals) = self.deferrals {
                top = jobs.join(top, deferrals);
                // A proof's size follows from the two nodes under it, and only the smallest fits the root's heights.
                for _ in 0..1 + usize::from(!self.after.is_empty()) {
                    top = jobs.over(&[top]);
                }
            }
            jobs.add_chain(Some(top.id), mem::take(&mut self.after));
        }
        mem::take(&mut jobs.planned)
    }
}

impl Node {
    /// A node of this `layer` over recursive nodes.
    pub(crate) fn recursive(layer: usize) -> Self {
        Self {
            circuit: Circuit::Recursive,
            child: Circuit::Recursive,
            work: Work::Join {
                layer,
                absent: None,
            },
        }
    }

    /// The node of this `height` in a tree whose proofs and first two layers are of these `lowest` circuits.
    fn join(lowest: [Circuit; 3], height: usize, absent: Option<Absent>) -> Self {
        let at = |height: usize| lowest.get(height).copied().unwrap_or(Circuit::Recursive);
        let layer = height.saturating_sub(lowest.len());
        Self {
            circuit: at(height),
            child: at(height - 1),
            work: Work::Join { layer, absent },
        }
    }
}

impl Jobs {
    fn add(&mut self, kind: &'static str, task: Task, inputs: Vec<JobId>) -> JobId {
        let count = self.counts.entry(kind).or_default();
        let id = JobId::new(kind, *count);
        *count += 1;
        let need = if matches!(task, Task::Evm) {
            Need::EVM
        } else {
            AGGREGATION
        };
        self.planned.push(PlannedJob::new(id, need, task, inputs));
        id
    }

    /// Adds `tasks`, of which each takes the result of the one before, and the first that of `input`.
    fn add_chain(&mut self, mut input: Option<JobId>, tasks: Vec<Task>) {
        for task in tasks {
            let kind = if matches!(task, Task::Evm) {
                "evm"
            } else {
                "root"
            };
            input = Some(self.add(kind, task, Vec::from_iter(input)));
        }
    }

    /// A recursive node over `tops` of equal layers.
    fn over(&mut self, tops: &[Top]) -> Top {
        let layer = tops[0].layers;
        let node = Node::recursive(layer);
        Top {
            id: self.add(
                "internal",
                Task::Node(node),
                tops.iter().map(|it| it.id).collect(),
            ),
            layers: layer + 1,
        }
    }

    /// Joins the two trees. Siblings must have equal layers, so the lower one is wrapped first.
    fn join(&mut self, segments: Top, deferrals: Top) -> Top {
        let layers = segments.layers.max(deferrals.layers);
        let tops = [segments, deferrals]
            .map(|top| (top.layers..layers).fold(top, |top, _| self.over(&[top])));
        self.over(&tops)
    }
}

/// Each circuit that the nodes of a run verify, with the circuit that does, where its children are of these `kinds`.
pub(crate) fn verifications(kinds: &[ChildKind]) -> Vec<(Circuit, Circuit)> {
    use Circuit::*;
    let mut pairs = Keys::BASELINE.to_vec();
    for kind in kinds {
        let [child, leaf, internal] = kind.circuits();
        let chain = [kind.verified(), child, leaf, internal, ChildRecursive];
        pairs.extend(chain.windows(2).map(|it| (it[0], it[1])));
    }
    if !kinds.is_empty() {
        let chain = [
            ChildRecursive,
            ChildRecursive,
            Hook,
            HookLeaf,
            HookInternal,
            Recursive,
        ];
        pairs.extend(chain.windows(2).map(|it| (it[0], it[1])));
    }
    pairs
}
