//! The jobs of a run besides its segments, and which results each of them needs.

use serde::Serialize;
use serde_json::Value;

use crate::{JobId, Need};

/// Says what is made of a run's segments. It grows as they are cut, since their number is known only at the end.
///
/// Each result is the input of one job at most, and those that no job takes are the run's outputs. The same
/// segments must give the same jobs, so that a later coordinator can use the results of an earlier one.
pub trait Plan: Clone {
    /// Whether the guest is executed. If it is not, the run has only the jobs that it [begins](Self::begin) with.
    fn has_segments(&self) -> bool {
        true
    }

    /// The jobs that rest on no segment. Each comes after the jobs of its inputs.
    fn begin(&mut self) -> Vec<PlannedJob> {
        Vec::new()
    }

    /// The jobs that are certain once `segment` is cut. Each comes after the jobs of its inputs.
    fn extend(&mut self, segment: JobId, is_last: bool) -> Vec<PlannedJob>;
}

/// A job that is due once its inputs are proved.
#[derive(Clone)]
pub struct PlannedJob {
    pub(crate) id: JobId,
    pub(crate) need: Need,
    pub(crate) task: Value,
    pub(crate) inputs: Vec<JobId>,
}

impl PlannedJob {
    /// A worker that meets the `need` gets the `task` back from [`Job::task`](crate::Job::task).
    pub fn new(id: JobId, need: Need, task: impl Serialize, inputs: Vec<JobId>) -> Self {
        let task = serde_json::to_value(task).expect("a task is plain data");
        Self {
            id,
            need,
            task,
            inputs,
        }
    }
}
