//! The workers and the runs of a server.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::sleep;

use crate::{
    Presence, Result, RunState, Server,
    messages::VERSION,
    nats::{Link, Reactor, failure},
    roster::{self, Roster},
};

/// The time that workers get to answer.
const ROLL_CALL: Duration = Duration::from_millis(400);

/// One look at a cluster.
#[derive(Debug, Serialize)]
pub struct Status {
    /// The workers that answer.
    pub workers: Vec<WorkerStatus>,
    /// The runs of the last day, the one that was active last first.
    pub runs: Vec<RunStatus>,
}

/// A worker.
#[derive(Debug, Serialize)]
pub struct WorkerStatus {
    /// `HOST:PID:NONCE`.
    pub name: String,
    /// The version of its messages.
    pub message_version: u32,
    /// What the worker says of itself, or `None` if its version is not ours.
    #[serde(flatten)]
    pub presence: Option<Presence>,
}

/// A run.
#[derive(Debug, Serialize)]
pub struct RunStatus {
    /// The run's name on the server.
    pub id: String,
    /// The name of its program's file.
    pub program: String,
    /// Where the run stands.
    pub state: RunState,
    /// Whether it is open and its client is gone.
    pub abandoned: bool,
    /// The run's segments.
    pub segments: usize,
    /// The segments' proofs, and the aggregation proofs over them.
    pub proofs: usize,
    /// How many of them its client has verified.
    pub proved: usize,
}

impl Status {
    /// Asks `server`.
    pub fn read(server: &Server) -> Result<Self> {
        Reactor::new()?.run(async {
            let link = Link::open(server).await?;
            let roster = Roster::call(&link).await?;
            let (runs, ()) = tokio::join!(link.unless_denied(runs(&link)), sleep(ROLL_CALL));
            let workers = roster
                .present()
                .into_iter()
                .map(|(name, member)| WorkerStatus {
                    name,
                    message_version: member.as_ref().err().copied().unwrap_or(VERSION),
                    presence: member.ok(),
                });
            Ok(Self {
                workers: workers.collect(),
                runs: runs?,
            })
        })
    }
}

async fn runs(link: &Link) -> Result<Vec<RunStatus>> {
    let records = link
        .runs()
        .await
        .map_err(|error| failure("list the runs", error))?;
    let runs = records.into_iter().map(|record| async move {
        RunStatus {
            id: record.id.to_string(),
            abandoned: record.state == RunState::Open
                && !roster::attends(link, &record.client).await,
            program: record.label,
            state: record.state,
            segments: record.segments,
            proofs: record.proofs,
            proved: record.proved,
        }
    });
    Ok(join_all(runs).await)
}
