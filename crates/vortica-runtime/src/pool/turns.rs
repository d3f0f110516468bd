//! The turns of tracers to prove.

use parking_lot::{Condvar, Mutex};

/// Lets a number of threads work at once, in the order in which they have asked. In any other order, one segment
/// can wait for seconds, until the segmenter is held back by it and the card runs out of work.
pub(super) struct Turns {
    at_once: u64,
    counts: Mutex<Counts>,
    one_ended: Condvar,
}

#[derive(Default)]
struct Counts {
    asked: u64,
    ended: u64,
}

/// A turn ends when it is dropped.
pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self {
            at_once: at_once as u64,
            counts: Mutex::default(),
            one_ended: Condvar::new(),
        }
    }

    /// Whether no thread has a turn or waits for one.
    pub fn is_idle(&self) -> bool {
        let counts = self.counts.lock();
        counts.asked == counts.ended
    }

    pub fn wait(&self) -> Turn<'_> {
        let mut counts = self.counts.lock();
        let earlier = counts.asked;
        counts.asked += 1;
        self.one_ended
            .wait_while(&mut counts, |it| it.ended + self.at_once <= earlier);
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.counts.lock().ended += 1;
        self.0.one_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_that_asks_again_comes_after_all_that_wait() {
        let turns = &Turns::new(2);
        let order = &Mutex::new(Vec::new());
        let _kept = turns.wait();
        let passed_on = turns.wait();
        thread::scope(|scope| {
            for waiter in 0..8 {
                scope.spawn(move || {
                    let _turn = turns.wait();
                    order.lock().push(waiter);
                });
                while turns.counts.lock().asked < 3 + waiter {
                    thread::yield_now();
                }
            }
            order.lock().push(100);
            drop(passed_on);
            let _again = turns.wait();
            order.lock().push(101);
        });
        assert_eq!(*order.lock(), [100, 0, 1, 2, 3, 4, 5, 6, 7, 101]);
    }
}
