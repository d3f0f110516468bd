//! How many steps of a run may be under way at once.

use std::{fmt, num::NonZeroUsize, str::FromStr};

/// The threads of a run, spelled `EXECUTORS,TRACERS,PROVERS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threads {
    /// Threads that execute segments. Each holds the records of one segment in host memory.
    pub executors: NonZeroUsize,
    /// Threads that make traces and prove them. Each holds the traces of one proof.
    pub tracers: NonZeroUsize,
    /// How many of the tracers may prove at once.
    pub provers: NonZeroUsize,
}

impl Threads {
    /// These counts, with one in place of zero.
    pub fn new(executors: usize, tracers: usize, provers: usize) -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            executors: count(executors),
            tracers: count(tracers),
            provers: count(provers),
        }
    }

    pub(crate) fn with_one_tracer_fewer(self) -> Self {
        let tracers = self.tracers.get() - 1;
        Self::new(
            self.executors.get(),
            tracers,
            self.provers.get().min(tracers),
        )
    }

    /// No more threads than have work in a run of so many `segments`.
    pub(crate) fn for_run(self, segments: usize) -> Self {
        let tracers = self.tracers.get().min(segments);
        Self::new(
            self.executors.get().min(segments),
            tracers,
            self.provers.get().min(tracers),
        )
    }
}

impl FromStr for Threads {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counts: Result<Vec<_>, _> = text.split(',').map(|n| n.trim().parse()).collect();
        match counts.as_deref() {
            Ok(&[executors, tracers, provers]) => Ok(Self {
                executors,
                tracers,
                provers,
            }),
            _ => Err("expected three numbers above zero, such as 6,4,2"),
        }
    }
}

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{}", self.executors, self.tracers, self.provers)
    }
}
