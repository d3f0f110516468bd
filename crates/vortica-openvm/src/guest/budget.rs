//! The work that a guest may cause besides its instructions.
//!
//! One instruction can ask for the hint of a million pairings, or fill thousands of rows, so a limit on instructions alone bounds
//! no time. Such work has a price in nanoseconds. Prices are fixed, so that a run is judged alike on every host.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::Error;

/// What any guest may spend, and what it may besides for each instruction that it is allowed.
const ALLOWANCE: u64 = 1_000_000_000;
const PER_INSTRUCTION: u64 = 10;

/// A kind of work, and how much of it.
pub(crate) enum Work {
    Pairing { pairs: usize },
    SquareRoot,
    Print { bytes: usize },
    Trace { cells: u64 },
}

/// What a run has spent.
#[derive(Default)]
pub struct Budget {
    max_instructions: Option<u64>,
    spent: u64,
}

impl Budget {
    /// Without a limit on instructions there is none on work.
    pub(crate) fn new(max_instructions: Option<u64>) -> Self {
        Self {
            max_instructions,
            spent: 0,
        }
    }

    /// Fails if the run cannot afford this `work` too.
    pub(crate) fn spend(&mut self, work: Work) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(match work {
            Work::Pairing { pairs } => 2_000_000 + 500_000 * pairs as u64,
            Work::SquareRoot => 100_000,
            Work::Print { bytes } => 100 + bytes as u64,
            Work::Trace { cells } => cells / 200,
        });
        match self.max_instructions {
            Some(limit) if self.spent.saturating_sub(ALLOWANCE) / PER_INSTRUCTION > limit => {
                Err(Error::TooMuchWork { limit })
            }
            _ => Ok(()),
        }
    }
}

/// Fails once `stop` is set.
pub(crate) fn go_on(stop: &AtomicBool) -> Result<(), Error> {
    match stop.load(Ordering::Relaxed) {
        true => Err(Error::Cancelled),
        false => Ok(()),
    }
}
