//! When a client that has many runs to do starts the next: soon enough that no worker waits, and no sooner, since a run that has
//! started holds memory and can no longer be passed by a more urgent one.

use std::time::Duration;

use crate::Counts;

/// So many segments without a proof keep one worker busy while the next run is begun.
const SEGMENTS_PER_WORKER: usize = 4;
/// For each worker, one run in its last segments and the one that follows it. One more may be in its aggregation, whose proofs
/// follow one another and each wait for a turn, so that the next run often catches up with it.
const RUNS_PER_WORKER: usize = 2;
/// A guest that has run for so long is no longer expected to keep a worker busy, and counts only by its segments.
const START: Duration = Duration::from_secs(1);
/// So many runs whose guests give the workers nothing to do may go on beside the others.
const SLOW_RUNS: usize = 2;

/// A run that has been started.
#[derive(Clone, Copy)]
pub struct Underway {
    /// The time since its start.
    pub age: Duration,
    /// Whether the workers are loading its keys and its program.
    pub is_loading: bool,
    /// How far it has come.
    pub counts: Counts,
}

impl Underway {
    fn is_starting(&self) -> bool {
        self.is_loading || !self.counts.complete && self.age < START
    }

    fn segments(&self) -> usize {
        (self.counts.unproved_segments).max(SEGMENTS_PER_WORKER * usize::from(self.is_starting()))
    }
}

/// Whether so many `workers` need another run besides these.
pub fn needs_another_run(runs: &[Underway], workers: usize) -> bool {
    let without_segments = runs.iter().filter(|it| it.segments() == 0);
    let aggregating = without_segments
        .clone()
        .filter(|it| it.counts.complete)
        .count();
    let slow = without_segments.count() - aggregating;
    let segments: usize = runs.iter().map(Underway::segments).sum();
    runs.len() - slow.min(SLOW_RUNS) - aggregating.min(workers) < RUNS_PER_WORKER * workers
        && segments < SEGMENTS_PER_WORKER * workers
}

/// The workers to cut a run for, where so many `runs` want them, itself included. A run for many has short segments, which
/// end it sooner but cost more in all.
pub fn share_of_workers(workers: usize, runs: usize) -> usize {
    (workers / runs.max(1)).max(1)
}
