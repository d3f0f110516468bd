//! Jobs that start while their children are still being verified.
//!
//! At the end of a run the card would otherwise wait for the verifier on every level of the tree. The reports
//! of such a job are held back until its node is due, and count only if the node then has the same inputs.

use std::collections::BTreeMap;

use super::ledger::Ledger;
use crate::{Job, Node, Report};

/// A job for a node that is not due, and what its workers have reported.
pub(super) struct SpeculativeJob {
    pub job: Job,
    pub reports: Vec<Report>,
}

#[derive(Default)]
pub(super) struct Speculation {
    /// The name of each node's latest result, while that is being verified.
    unverified: BTreeMap<Node, String>,
    jobs: BTreeMap<Node, SpeculativeJob>,
}

impl Speculation {
    /// Notes that `result` is being verified. Returns the first job for the parent of `node`, if all
    /// children of that have results now.
    pub fn verifying(&mut self, ledger: &Ledger, node: Node, result: &str) -> Option<Job> {
        self.unverified.insert(node, result.to_owned());
        let job = ledger.parent_job(node, &self.unverified)?;
        (!self.jobs.contains_key(&job.node)).then_some(job)
    }

    pub fn verified(&mut self, node: Node) {
        self.unverified.remove(&node);
    }

    pub fn submitted(&mut self, job: Job) {
        let reports = Vec::new();
        self.jobs.insert(job.node, SpeculativeJob { job, reports });
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().map(|it| &it.job)
    }

    /// Where the reports of `node` wait, if it has a speculative job.
    pub fn held_reports(&mut self, node: Node) -> Option<&mut Vec<Report>> {
        self.jobs.get_mut(&node).map(|it| &mut it.reports)
    }

    /// Ends the speculation on `node`, which has become due.
    pub fn take(&mut self, node: Node) -> Option<SpeculativeJob> {
        self.jobs.remove(&node)
    }
}
