//! The share of one device that all crews of a process work within.

use std::num::NonZeroUsize;

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::{Threads, prover::share::Room};

/// It is fixed before the first crew, since later the card's free memory says nothing.
#[derive(Clone)]
pub struct Shift {
    pub(super) room: Room,
    threads: Threads,
    pub(super) tracing: Turns,
    pub(super) proving: Turns,
}

impl Shift {
    pub(super) fn new(room: Room, threads: Option<Threads>) -> Self {
        let threads = threads.unwrap_or_else(|| room.threads(room.segment_bytes(), true));
        Self {
            room,
            threads,
            tracing: Turns::new(threads.tracers),
            proving: Turns::new(threads.provers),
        }
    }

    /// The threads of each crew.
    pub fn threads(&self) -> Threads {
        self.threads
    }

    /// The limit on a segment that suits the device, in bytes.
    pub fn capacity(&self) -> u64 {
        self.room.segment_bytes()
    }

    /// The card's memory that the threads hold at most.
    pub(super) fn need(&self) -> u64 {
        self.room.expected(self.threads, self.capacity())
    }
}

/// A semaphore: each turn that is taken fills a slot of the channel.
#[derive(Clone)]
pub(super) struct Turns(Sender<()>, Receiver<()>);

pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    fn new(count: NonZeroUsize) -> Self {
        let (fill, clear) = bounded(count.get());
        Self(fill, clear)
    }

    pub fn take(&self) -> Turn<'_> {
        self.0.send(()).expect("it holds the receiver too");
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.0.1.try_recv();
    }
}
