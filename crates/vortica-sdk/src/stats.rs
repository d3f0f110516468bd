//! What a client tells of a run at its end.

use std::{collections::BTreeMap, time::Duration};

use vortica_openvm::{ExecutorUsed, Statement};
use vortica_runtime::Times;

/// The size of a run, and how it went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RunStats {
    /// Instructions executed.
    pub instructions: u64,
    /// What executed them.
    pub executor: ExecutorUsed,
    /// Segments that they were cut into.
    pub segments: usize,
    /// The segments whose proofs an earlier attempt had left.
    pub resumed_segments: usize,
    /// Cells of the segments' main traces, padding included.
    pub cells: u64,
    /// The limit that the segments were cut to, in bytes.
    pub segment_max_memory: u64,
    /// From the input to the finished proof, less the loading of keys and program.
    pub time: Duration,
    /// The run's time up to the start of the first segment's proof. `None` if nothing had to be proved.
    pub first_proof: Option<Duration>,
}

/// A proof that has been verified.
#[non_exhaustive]
pub struct Proved<P> {
    /// The proof.
    pub proof: P,
    /// What the proof shows.
    pub statement: Statement,
    /// The run behind it.
    pub stats: RunStats,
    /// The time of the workers' threads, wherever they were.
    pub times: Times,
    /// How many of the run's proofs came from each worker in another process.
    pub workers: BTreeMap<String, usize>,
    /// The run's AIRs that no kernel serves. OpenVM's CPU chips make the traces of each segment that has one.
    pub host_airs: Vec<String>,
}

impl<P> Proved<P> {
    /// This run, with what `convert` makes of its proof.
    pub fn try_map<Q, E>(self, convert: impl FnOnce(P) -> Result<Q, E>) -> Result<Proved<Q>, E> {
        Ok(Proved {
            proof: convert(self.proof)?,
            statement: self.statement,
            stats: self.stats,
            times: self.times,
            workers: self.workers,
            host_airs: self.host_airs,
        })
    }
}
