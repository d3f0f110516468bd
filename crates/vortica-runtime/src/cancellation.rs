//! Ending a run from another thread.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

/// Cancels every run that was given it or a clone of it, now and later.
#[derive(Clone)]
pub struct Cancellation(Arc<Shared>);

struct Shared {
    is_cancelled: AtomicBool,
    /// Dropping it wakes all who wait on `receiver`.
    sender: Mutex<Option<Sender<Infallible>>>,
    receiver: Receiver<Infallible>,
}

impl Default for Cancellation {
    fn default() -> Self {
        let (sender, receiver) = bounded(0);
        Self(Arc::new(Shared {
            is_cancelled: AtomicBool::new(false),
            sender: Mutex::new(Some(sender)),
            receiver,
        }))
    }
}

impl Cancellation {
    /// Cancels the run, and returns at once. A proof that is under way on a device still runs to its end.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
        *self.0.sender.lock() = None;
    }

    /// Waits for [`cancel`](Self::cancel), but no longer than `timeout`. Returns whether it was called.
    pub fn wait(&self, timeout: Duration) -> bool {
        self.0
            .receiver
            .recv_timeout(timeout)
            .is_err_and(|it| it.is_disconnected())
    }

    /// The flag that cancelling sets, for a loop that cannot wait on a channel.
    pub fn flag(&self) -> &AtomicBool {
        &self.0.is_cancelled
    }

    pub(crate) fn receiver(&self) -> &Receiver<Infallible> {
        &self.0.receiver
    }
}
