//! Which proofs of a run are made, which are due, and how often each of those has been tried.

use std::collections::BTreeMap;

use super::Counts;
use crate::{Arity, Chain, Error, Inputs, Job, Node, Object, Result, Segment, Tree, error::on};

/// Failures of one job that end the run.
const ATTEMPTS: u32 = 3;
/// Deliveries of one job that end it. A worker that dies loses all that it holds, so this is lenient,
/// and catches only a job that kills its workers.
const STARTS: u32 = 12;

struct Due {
    job: Job,
    starts: u32,
    /// Earlier attempts had other inputs.
    first_attempt: u32,
}

pub(super) struct Ledger {
    tree: Tree,
    due: BTreeMap<Node, Due>,
    /// The proofs whose parents are not proved, with the names of their objects.
    frontier: BTreeMap<Node, (String, Object)>,
    proved: usize,
}

impl Ledger {
    pub fn new(arity: Option<Arity>) -> Self {
        Self {
            tree: Tree::new(arity),
            due: BTreeMap::new(),
            frontier: BTreeMap::new(),
            proved: 0,
        }
    }

    /// Makes the next segment due, and returns its node.
    pub fn cut(&mut self, segment: Segment, chain: Chain) -> Node {
        let node = self.tree.push(segment.last);
        self.make_due(node, Inputs::Segment(segment, chain))
    }

    fn make_due(&mut self, node: Node, inputs: Inputs) -> Node {
        let job = Job {
            node,
            attempt: 0,
            inputs,
        };
        let due = Due {
            job,
            starts: 0,
            first_attempt: 0,
        };
        self.due.insert(node, due);
        node
    }

    /// The job that the parent of `node` will have if the `unverified` results hold.
    pub fn parent_job(&self, node: Node, unverified: &BTreeMap<Node, String>) -> Option<Job> {
        let parent = self.tree.parent(node)?;
        let names = self.tree.children(parent).map(|child| {
            let verified = self.frontier.get(&child).map(|(name, _)| name);
            verified.or(unverified.get(&child)).cloned()
        });
        Some(Job {
            node: parent,
            attempt: 0,
            inputs: Inputs::Children(names.collect::<Option<_>>()?),
        })
    }

    /// Passes over the first attempt at `node`, which was made on a result that did not hold.
    pub fn void_first_attempt(&mut self, node: Node) {
        if let Some(due) = self.due.get_mut(&node) {
            (due.job.attempt, due.first_attempt) = (1, 1);
        }
    }

    pub fn is_void(&self, node: Node, attempt: u32) -> bool {
        (self.due.get(&node)).is_some_and(|due| attempt < due.first_attempt)
    }

    /// The next attempt at `node`, if it is due.
    pub fn job(&self, node: Node) -> Option<&Job> {
        self.due.get(&node).map(|due| &due.job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.due.values().map(|due| &due.job)
    }

    /// The first segment without a proof, which may not be cut yet.
    pub fn first_unproved(&self) -> usize {
        let first = self.due.keys().next().filter(|node| node.level == 0);
        first.map_or(self.tree.segments(), |node| node.index)
    }

    pub fn counts(&self) -> Counts {
        Counts {
            segments: self.tree.segments(),
            complete: self.tree.is_complete(),
            proofs: self.tree.least_size(),
            proved: self.proved,
        }
    }

    /// The proofs of the top level, once all are made.
    pub fn top(&self) -> Option<Vec<Object>> {
        let proofs = self.frontier.values().map(|(_, proof)| proof.clone());
        (self.tree.is_complete() && self.due.is_empty()).then(|| proofs.collect())
    }

    pub fn started(&mut self, node: Node) -> Result<()> {
        let Some(Due { starts, .. }) = self.due.get_mut(&node) else {
            return Ok(());
        };
        *starts += 1;
        match *starts {
            STARTS.. => Err(Error::KillsWorkers {
                node,
                starts: STARTS,
            }),
            _ => Ok(()),
        }
    }

    /// Settles `node`, which is due. Returns the objects of its children, which are needed no more, and
    /// its parent if that has become due.
    pub fn proved(
        &mut self,
        node: Node,
        name: String,
        proof: Object,
    ) -> (Vec<String>, Option<Node>) {
        self.due.remove(&node);
        self.proved += 1;
        self.frontier.insert(node, (name, proof));
        let children = self.tree.children(node);
        let spent = children.filter_map(|child| Some(self.frontier.remove(&child)?.0));
        let spent = spent.collect();
        let parent = self.parent_job(node, &BTreeMap::new());
        (spent, parent.map(|job| self.make_due(job.node, job.inputs)))
    }

    /// Returns whether `node` has a new attempt. Each attempt counts once, however many workers it went to.
    pub fn failed(
        &mut self,
        node: Node,
        attempt: u32,
        worker: Option<String>,
        error: Error,
    ) -> Result<bool> {
        let Some(Due {
            job, first_attempt, ..
        }) = self.due.get_mut(&node)
        else {
            return Ok(false);
        };
        if matches!(
            error,
            Error::Fatal(_) | Error::Unfit(_) | Error::DeviceLost(_)
        ) {
            return Err(error);
        }
        if attempt < job.attempt {
            return Ok(false);
        }
        job.attempt = attempt.saturating_add(1);
        if job.attempt >= *first_attempt + ATTEMPTS {
            return Err(Error::Exhausted {
                node,
                attempts: ATTEMPTS,
                worker,
                cause: error.into_cause(),
            });
        }
        tracing::warn!(
            "{node} is tried again, since it failed{}: {error}",
            on(&worker)
        );
        Ok(true)
    }
}
