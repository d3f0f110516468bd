//! What a prover tells of a run, while it lasts and at its end.

use std::{collections::BTreeMap, fmt, time::Duration};

use crate::{Statement, StepTimes, Threads};

/// What a [`Prover`](crate::Prover) is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Executing the guest's first segment. The others are executed while that is proved.
    Executing,
    /// Putting the program and the aggregation keys on the device.
    Loading,
    /// Proving segments, and aggregating them.
    Proving {
        /// Proofs made so far.
        done: usize,
        /// Proofs in the run. Until [`Executed`](Self::Executed) it is a lower bound, and grows.
        total: usize,
    },
    /// The guest has exited, so each total from now on is final.
    Executed,
    /// Verifying the proof.
    Verifying,
    /// Looking for a broken constraint or an unbalanced bus.
    Checking {
        /// Segments without one so far.
        done: usize,
        /// Segments in the run. Until [`Executed`](Self::Executed) it is a lower bound, and grows.
        total: usize,
    },
}

/// What executed the guest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExecutorUsed {
    /// Vortica's executor, with the program compiled to the host's instructions.
    Compiled,
    /// Its interpreter, where the processor is no x86-64, the system gives no executable memory, or the program is
    /// too large to compile. A warning in the log says which was the reason.
    Interpreter,
}

impl fmt::Display for ExecutorUsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Compiled => "compiled",
            Self::Interpreter => "interpreter",
        })
    }
}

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
    /// The threads that worked, if they were this process's.
    pub threads: Option<Threads>,
    /// From the input to the finished proof, less the loading of keys and program.
    pub time: Duration,
    /// The run's time up to the start of the first segment's proof. `None` if nothing had to be proved.
    pub first_proof: Option<Duration>,
    /// The time of the workers' threads, wherever they were.
    pub steps: StepTimes,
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
    /// How many of the run's proofs came from each worker in another process.
    pub workers: BTreeMap<String, usize>,
    /// The run's AIRs that no kernel serves. OpenVM's CPU chips make the traces of each segment that has one.
    pub host_airs: Vec<String>,
}
