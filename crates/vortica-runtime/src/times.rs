//! Where a job's time has gone, by the names of the `tracing` spans that its threads have closed.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

thread_local! {
    /// The times of the job that this thread works on.
    static OF_JOB: RefCell<Option<Times>> = const { RefCell::new(None) };
}

/// For each name, the sum of its spans' times and the longest of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Times(BTreeMap<String, (Duration, Duration)>);

impl Times {
    /// Counts a span that this thread has closed. If the thread works on a job, the time goes to that job's
    /// client instead, which may be another process.
    pub fn add_span(&mut self, name: &str, time: Duration) {
        OF_JOB.with_borrow_mut(|job| job.as_mut().unwrap_or(self).add(name, time, time));
    }

    /// Adds the spans of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (name, &(total, longest)) in &other.0 {
            self.add(name, total, longest);
        }
    }

    /// The sum saturates, since the figures may be from another machine.
    fn add(&mut self, name: &str, total: Duration, longest: Duration) {
        let known = self.0.entry(name.into()).or_default();
        *known = (known.0.saturating_add(total), known.1.max(longest));
    }

    /// The sum over the spans of this `name`, if there were any.
    pub fn total(&self, name: &str) -> Option<Duration> {
        self.0.get(name).map(|times| times.0)
    }

    /// The longest span of this `name`.
    pub fn longest(&self, name: &str) -> Duration {
        self.0.get(name).map_or(Duration::ZERO, |times| times.1)
    }

    /// Does a thread's part of a job, and returns the spans of that too.
    pub(crate) fn of_job<T>(work: impl FnOnce() -> T) -> (T, Self) {
        OF_JOB.set(Some(Self::default()));
        (work(), OF_JOB.take().unwrap_or_default())
    }
}
