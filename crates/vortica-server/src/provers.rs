//! The processes that prove for the service. It has no card open itself, so no card's fault can end it.

use std::sync::Arc;

use vortica_cluster::Client;
use vortica_runtime::{ChildProcesses, Workers};
use vortica_vm::{Error, ExeCommit, Program, Prover};

/// Who proves.
#[derive(Clone)]
pub enum Provers {
    /// A child process for each device of this machine.
    Children(Arc<ChildProcesses>),
    /// The workers of a NATS server.
    Cluster(Arc<Client>),
}

impl Provers {
    pub(crate) fn workers(&self) -> Arc<dyn Workers> {
        match self {
            Self::Children(children) => children.clone(),
            Self::Cluster(client) => client.clone(),
        }
    }

    /// How many are alive.
    pub(crate) fn count(&self) -> usize {
        self.workers().count()
    }

    /// Does all for `program` that its first request would otherwise wait for. Without a card it leaves out
    /// aggregation and kernels, which would take the cores from the requests for minutes.
    pub(crate) fn prepare(&self, prover: &Prover, program: &Program) -> Result<ExeCommit, Error> {
        let has_cards = match self {
            Self::Children(children) => children
                .devices()
                .iter()
                .all(|it| it.id.starts_with("cuda")),
            Self::Cluster(_) => true,
        };
        let (commit, aggregation) = match prover.load_commitments(program, has_cards) {
            Err(Error::NoAggregation(_)) => (prover.load_commitments(program, false)?, false),
            other => (other?, has_cards),
        };
        // A cluster's workers hear of a program only with its first job.
        if matches!(self, Self::Children(_)) {
            prover.load_workers(program, aggregation, has_cards)?;
        }
        Ok(commit)
    }

    /// Drops what was kept for resuming the runs whose proofs have been made.
    pub(crate) fn forget_proved_runs(&self) {
        if let Self::Cluster(client) = self {
            client.close();
        }
    }
}
