//! A card that only takes time, which its proofs share.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::model::Sharing;

pub struct Card {
    sharing: Sharing,
    /// By worker, its proofs under way.
    proofs: Mutex<Vec<usize>>,
    changed: Condvar,
    busy: Mutex<Duration>,
}

impl Card {
    pub fn new(sharing: Sharing, workers: usize) -> Self {
        Self {
            sharing,
            proofs: Mutex::new(vec![0; workers]),
            changed: Condvar::new(),
            busy: Mutex::default(),
        }
    }

    /// The time in which it has had any proof.
    pub fn busy(&self) -> Duration {
        *self.busy.lock()
    }

    /// Waits for a proof of this `worker` that would take so many `seconds` with the card to itself.
    pub fn work(&self, worker: usize, mut seconds: f64) {
        let mut proofs = self.proofs.lock();
        proofs[worker] += 1;
        self.changed.notify_all();
        while seconds > 0.0 {
            let processes = proofs.iter().filter(|it| **it > 0).count();
            let slowdown = slowdown(proofs[worker], self.sharing.proofs)
                * slowdown(processes, self.sharing.processes);
            let under_way: usize = proofs.iter().sum();
            let start = Instant::now();
            self.changed
                .wait_for(&mut proofs, Duration::from_secs_f64(seconds * slowdown));
            seconds -= start.elapsed().as_secs_f64() / slowdown;
            *self.busy.lock() += start.elapsed() / under_way as u32;
        }
        proofs[worker] -= 1;
        self.changed.notify_all();
    }
}

/// So many `users` have equal shares. Together they get this `speed`, where one alone gets 1.
fn slowdown(users: usize, speed: f64) -> f64 {
    if users > 1 { users as f64 / speed } else { 1.0 }
}
