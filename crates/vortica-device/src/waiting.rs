//! How a thread passes the time until the card has done something.

use std::{
    hint,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

/// A proof's round trips are shorter than this, and a sleep would double them.
const SPINNING: Duration = Duration::from_micros(100);
/// A sleep takes this part of the wait so far, up to the longest.
const SLEEP_DIVISOR: u32 = 8;
const LONGEST_SLEEP: Duration = Duration::from_micros(400);
/// A thread that does not sleep lets others have its core after so many spins, which take about a millisecond.
const SPINS_BEFORE_YIELDING: u64 = 1 << 15;

static SLEEPS: AtomicBool = AtomicBool::new(false);

/// Chooses for the whole process whether threads sleep through long waits for a card. That frees their cores, and wakes
/// them a little late. By default they spin.
pub fn sleep_in_waits(sleeps: bool) {
    SLEEPS.store(sleeps, Ordering::Relaxed);
}

/// One wait.
pub(crate) struct Wait {
    /// When the wait began, which is noted only if the thread may sleep.
    start: Option<Instant>,
    spins: u64,
}

impl Wait {
    pub fn begin() -> Self {
        Self {
            start: SLEEPS.load(Ordering::Relaxed).then(Instant::now),
            spins: 0,
        }
    }

    pub fn may_sleep(&self) -> bool {
        self.start.is_some()
    }

    /// Passes the time until the next look, and tells whether that was by sleeping.
    pub fn pause(&mut self) -> bool {
        self.spins += 1;
        let waited = self
            .start
            .map(|it| it.elapsed())
            .filter(|&it| it > SPINNING);
        match waited {
            Some(waited) => thread::sleep(LONGEST_SLEEP.min(waited / SLEEP_DIVISOR)),
            None if self.spins < SPINS_BEFORE_YIELDING => hint::spin_loop(),
            None => thread::yield_now(),
        }
        waited.is_some()
    }
}
