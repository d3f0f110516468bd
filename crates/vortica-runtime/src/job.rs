//! What a coordinator asks of the workers, and what they answer.

use std::{ops::AddAssign, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Chain, Error, Node};

/// A stretch of the guest's execution that is proved by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Where the segment is cut, in the machine's own encoding.
    pub spec: Vec<u8>,
    /// Whether the guest exits in it.
    pub last: bool,
}

/// One proof to make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The proof's place in the tree.
    pub node: Node,
    /// How often it has failed.
    pub attempt: u32,
    /// What the proof is made from.
    pub inputs: Inputs,
}

/// What a proof is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    /// A segment, and the checkpoints that lead to its start.
    Segment(Segment, Chain),
    /// The names of the objects with the proofs to aggregate.
    Children(Vec<String>),
}

/// What a transport tells the coordinator. A report may come twice, late, or out of order.
#[derive(Debug)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Report {
    /// A worker that may die has taken the job for this node.
    Started(Node),
    /// A worker has begun to prove its first segment of the run.
    Proving,
    /// The object `result` is said to be the proof of `node`. A `worker` is named unless it is this
    /// process.
    Proved {
        node: Node,
        attempt: u32,
        worker: Option<String>,
        result: String,
        times: StepTimes,
    },
    /// That attempt at `node` has failed.
    Failed {
        node: Node,
        attempt: u32,
        worker: Option<String>,
        error: Error,
    },
    /// Jobs may have been lost, so all that are due should be submitted again.
    JobsLost,
    /// The transport cannot go on, or the user has cancelled the run.
    Ended(Error),
}

/// The time that a worker's threads have spent on each step of one or more jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepTimes {
    /// Fetching checkpoints, and restoring the guest from them.
    pub seek: Duration,
    /// The longest that any one thread has taken for that.
    pub longest_seek: Duration,
    /// Executing segments for their records.
    pub records: Duration,
    /// Giving the chips the guest's memory.
    pub memory: Duration,
    /// Making the traces of segments.
    pub traces: Duration,
    /// Making the traces of the nodes over them.
    pub aggregation_traces: Duration,
    /// Proving either.
    pub prove: Duration,
}

impl AddAssign for StepTimes {
    /// It saturates, since the figures may be from another machine.
    fn add_assign(&mut self, other: Self) {
        for (sum, time) in [
            (&mut self.seek, other.seek),
            (&mut self.records, other.records),
            (&mut self.memory, other.memory),
            (&mut self.traces, other.traces),
            (&mut self.aggregation_traces, other.aggregation_traces),
            (&mut self.prove, other.prove),
        ] {
            *sum = sum.saturating_add(time);
        }
        self.longest_seek = self.longest_seek.max(other.longest_seek);
    }
}
