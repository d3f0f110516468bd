//! What is proved and what is due. Reports may come twice, late, or in any order.

use std::{collections::BTreeMap, iter::successors};

use vortica_vm::split::{Node, Tree};

use crate::{Error, Result, messages::Job};

/// Failures of one job that end the run.
const FAILURES: u32 = 3;
/// Deliveries of one job that end it. A worker that dies loses all that it holds, so this is lenient,
/// and catches only a job that kills its workers.
const STARTS: u32 = 12;

#[derive(Default)]
struct Entry {
    starts: u32,
    failures: u32,
    /// The object with its verified result.
    result: Option<String>,
}

pub struct Ledger {
    tree: Tree,
    entries: BTreeMap<Node, Entry>,
}

impl Ledger {
    pub fn new(tree: Tree) -> Self {
        let entries = tree.nodes().map(|node| (node, Entry::default())).collect();
        Self { tree, entries }
    }

    /// Whether `node` is of this run, and neither it nor a node over it is proved.
    pub fn needs(&self, node: Node) -> bool {
        let mut line = successors(Some(node), |&node| self.tree.parent(node));
        self.entries.contains_key(&node) && line.all(|node| self.entries[&node].result.is_none())
    }

    pub fn is_top(&self, node: Node) -> bool {
        self.tree.parent(node).is_none()
    }

    /// The nodes that are not needed any more.
    pub fn settled(&self) -> impl Iterator<Item = Node> {
        self.tree.nodes().filter(|&node| !self.needs(node))
    }

    /// The jobs that can be done now, segments in order.
    pub fn due(&self) -> impl Iterator<Item = Job> {
        let needed = self.tree.nodes().filter(|&node| self.needs(node));
        needed.filter_map(|node| {
            let results = (self.tree.children(node)).map(|it| self.entries[&it].result.clone());
            Some(Job {
                node,
                attempt: self.entries[&node].failures,
                children: results.collect::<Option<_>>()?,
            })
        })
    }

    pub fn started(&mut self, node: Node) -> Result<()> {
        let Some(entry) = self.needed(node) else {
            return Ok(());
        };
        entry.starts += 1;
        match entry.starts < STARTS {
            true => Ok(()),
            false => Err(Error::JobFailed(format!(
                "{node} has been started {STARTS} times, and its workers die or stall over it; see their logs"
            ))),
        }
    }

    /// Returns whether this is the node's first result.
    pub fn proved(&mut self, node: Node, result: String) -> bool {
        self.needed(node)
            .map(|it| it.result = Some(result))
            .is_some()
    }

    /// Each attempt counts once, however many workers it went to.
    pub fn failed(&mut self, node: Node, attempt: u32, cause: &str) -> Result<()> {
        let Some(entry) = self.needed(node).filter(|entry| attempt >= entry.failures) else {
            return Ok(());
        };
        entry.failures = attempt.saturating_add(1);
        if entry.failures >= FAILURES {
            let message = format!("{node} has failed {FAILURES} times, last {cause}");
            return Err(Error::JobFailed(message));
        }
        tracing::warn!("{node} is tried again, since it failed {cause}");
        Ok(())
    }

    fn needed(&mut self, node: Node) -> Option<&mut Entry> {
        self.needs(node).then(|| self.entries.get_mut(&node))?
    }
}

#[cfg(test)]
mod tests {
    use vortica_vm::Arity;

    use super::*;

    fn node(level: usize, index: usize) -> Node {
        Node { level, index }
    }

    fn ledger() -> Ledger {
        Ledger::new(Tree::new(3, Arity::new(2, 2)))
    }

    fn due(ledger: &Ledger) -> Vec<(usize, usize)> {
        let nodes = ledger.due().map(|job| (job.node.level, job.node.index));
        nodes.collect()
    }

    #[test]
    fn a_node_is_due_as_soon_as_its_children_exist_and_keeps_their_first_results() {
        let mut ledger = ledger();
        assert!(ledger.proved(node(0, 1), "b".into()));
        assert_eq!(due(&ledger), [(0, 0), (0, 2)]);
        assert!(ledger.proved(node(0, 0), "a".into()));
        assert!(!ledger.proved(node(0, 1), "late".into()));
        assert_eq!(due(&ledger), [(0, 2), (1, 0)]);
        assert_eq!(ledger.due().last().unwrap().children, ["a", "b"]);
    }

    #[test]
    fn a_proved_node_settles_all_under_it_and_foreign_nodes_are_ignored() {
        let mut ledger = ledger();
        assert!(ledger.proved(node(1, 0), "leaf".into()));
        assert_eq!((due(&ledger), ledger.settled().count()), (vec![(0, 2)], 3));
        for foreign in [node(0, 3), node(usize::MAX, 0)] {
            assert!(!ledger.proved(foreign, "x".into()));
            ledger.failed(foreign, 9, "").unwrap();
        }
        ledger.failed(node(0, 0), 9, "too late to matter").unwrap();
    }

    #[test]
    fn the_third_attempt_that_fails_ends_the_run() {
        let mut ledger = ledger();
        for attempt in [0, 0, 1, 0, 1] {
            ledger.failed(node(0, 2), attempt, "early").unwrap();
        }
        assert_eq!(ledger.due().last().unwrap().attempt, 2);
        let error = ledger.failed(node(0, 2), 2, "on w: why").unwrap_err();
        assert_eq!(
            error.to_string(),
            "segment 2 has failed 3 times, last on w: why"
        );
    }

    #[test]
    fn a_job_that_keeps_killing_workers_ends_the_run() {
        let mut ledger = ledger();
        (1..STARTS).for_each(|_| ledger.started(node(0, 0)).unwrap());
        ledger.started(node(0, 1)).unwrap();
        assert!(ledger.started(node(0, 0)).is_err());
    }
}
