//! How many steps of a run may be under way at once.

use std::{fmt, num::NonZeroUsize, str::FromStr};

use serde::{Deserialize, Serialize};

/// The threads of a run, spelled `PREFLIGHT,TRACERS,PROVERS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threads {
    /// Threads that execute segments for their records. Each holds the records of one segment in host memory.
    pub preflight: NonZeroUsize,
    /// Threads that make traces and prove them. Each holds the traces of one proof.
    pub tracers: NonZeroUsize,
    /// How many of the tracers may prove at once.
    pub provers: NonZeroUsize,
}

impl Threads {
    /// The given counts of threads, with one in place of zero.
    pub fn new(preflight: usize, tracers: usize, provers: usize) -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            preflight: count(preflight),
            tracers: count(tracers),
            provers: count(provers),
        }
    }

    /// The segments that these threads work on at once.
    pub fn segments(self) -> usize {
        self.preflight.get() + self.tracers.get()
    }

    /// The proofs that can be under way at once.
    pub fn proofs(self) -> usize {
        self.provers.min(self.tracers).get()
    }
}

impl FromStr for Threads {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counts: Result<Vec<_>, _> = text.split(',').map(|n| n.trim().parse()).collect();
        match counts.as_deref() {
            Ok(&[preflight, tracers, provers]) => Ok(Self {
                preflight,
                tracers,
                provers,
            }),
            _ => Err("expected three numbers above zero, such as 6,4,2"),
        }
    }
}

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{}", self.preflight, self.tracers, self.provers)
    }
}
