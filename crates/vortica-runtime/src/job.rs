//! What a coordinator asks of the workers, and what they answer.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tinystr::TinyAsciiStr;

use crate::{Chain, Failure, Result, Times};

/// A word that names objects, subjects and metrics.
type Word = TinyAsciiStr<16>;

const fn word(text: &str) -> Word {
    match Word::try_from_str(text) {
        Ok(word) => word,
        Err(_) => panic!("a kind or a need has at most 16 ASCII characters"),
    }
}

/// Names one job of a run, and its proof. It is the same for each coordinator of that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId {
    /// What people call such a job, such as `leaf`.
    pub kind: Word,
    /// The job's number among those of its kind.
    pub index: usize,
}

impl JobId {
    /// The job of this `index` among those of a `kind`.
    pub const fn new(kind: &str, index: usize) -> Self {
        let kind = word(kind);
        Self { kind, index }
    }

    /// The job that proves the segment of this `index`.
    pub const fn segment(index: usize) -> Self {
        Self::new("segment", index)
    }

    /// Whether the job proves a segment.
    pub fn is_segment(self) -> bool {
        self == Self::segment(self.index)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.index)
    }
}

/// What a job needs of a worker. Each worker says which needs it meets, and gets no other job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need(Word);

impl Need {
    /// Executing and proving segments.
    pub const SEGMENTS: Self = Self::new("segments");

    /// Making a SNARK, which takes the host minutes even where it has a card.
    pub const EVM: Self = Self::new("evm");

    /// The need of this `name`.
    pub const fn new(name: &str) -> Self {
        Self(word(name))
    }

    /// The failure of a run with such a job, where no worker takes it.
    pub fn unmet(self) -> Failure {
        Failure::fatal(format!("no worker takes the run's jobs that need {self}"))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A stretch of the guest's execution that is proved by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// Where the segment is cut, in the machine's own encoding.
    pub spec: Vec<u8>,
    /// Whether the guest exits in it.
    pub last: bool,
}

/// One attempt at one proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The proof's name.
    pub id: JobId,
    /// How often the job has failed.
    pub attempt: u32,
    /// Who may take the job.
    pub need: Need,
    /// What the proof is made from.
    pub inputs: Inputs,
}

/// What a proof is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    /// A segment, and the checkpoints that lead to its start.
    Segment(Segment, Chain),
    /// A task of the plan's, and the names of the objects with the results that it works on.
    Results(Value, Vec<String>),
}

impl Job {
    /// The task that the plan has given the job, or `None` for a segment.
    pub fn task<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let Inputs::Results(task, _) = &self.inputs else {
            return Ok(None);
        };
        let task = T::deserialize(task).map_err(|cause| Failure::bad_message("the job", cause))?;
        Ok(Some(task))
    }

    /// The report that this attempt has ended.
    pub fn done(&self, worker: Option<String>, result: Result<(String, Times)>) -> Report {
        Report::Done {
            id: self.id,
            attempt: self.attempt,
            worker,
            result,
        }
    }
}

/// What a transport tells the coordinator. A report may come twice, late, or out of order.
#[derive(Debug)]
pub enum Report {
    /// A worker that may die has taken this job.
    Started(JobId),
    /// A worker has begun its first proof of the run.
    Proving,
    /// An attempt has ended.
    Done {
        /// The job that was attempted.
        id: JobId,
        /// How often the job had failed before.
        attempt: u32,
        /// The worker's name, unless it is in this process.
        worker: Option<String>,
        /// The name of the object that is said to be the proof, and the worker's time for it.
        result: Result<(String, Times)>,
    },
    /// Jobs may have been lost, so all that are due should be submitted again.
    JobsLost,
    /// The transport cannot go on, or the user has cancelled the run.
    Ended(Failure),
}
