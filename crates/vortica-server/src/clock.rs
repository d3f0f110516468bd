//! The time by which requests are ended and removed. That cannot be undone, so a step of the system's clock to the future counts
//! only once it has lasted.

use std::time::{Duration, Instant};

use crate::request::{Time, now};

/// A clock that is being adjusted moves by less than this between two readings.
const DRIFT: f64 = 0.5;

pub struct SteadyClock {
    /// For how long a step must last.
    probation: Duration,
    started: Instant,
    /// The time of that start, by the last reading that was believed.
    origin: Time,
    ahead_since: Option<Instant>,
}

impl SteadyClock {
    pub fn new(probation: Duration) -> Self {
        Self {
            probation,
            started: Instant::now(),
            origin: now(),
            ahead_since: None,
        }
    }

    pub fn now(&mut self) -> Time {
        let passed = self.started.elapsed().as_secs_f64();
        let origin = now() - passed;
        if origin <= self.origin + DRIFT
            || self.ahead_since.get_or_insert_with(Instant::now).elapsed() > self.probation
        {
            (self.origin, self.ahead_since) = (origin, None);
        }
        self.origin + passed
    }

    /// Whether its very first reading has lasted, too.
    pub fn is_settled(&self) -> bool {
        self.started.elapsed() > self.probation
    }
}
