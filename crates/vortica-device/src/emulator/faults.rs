//! Makes one operation of the emulated device fail, to test what happens next.
//!
//! Every `Device::alloc`, `Stream::arena`, `Stream::table` and non-empty `Stream::launch` on the
//! calling thread counts as one operation, whatever is cached.

use std::cell::Cell;

use crate::{Error, Result, backend::Attempt};

thread_local! {
    static COUNTDOWN: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Lets `successes` operations pass, and fails the next one only.
pub fn fail_after(successes: usize) {
    COUNTDOWN.set(Some(successes));
}

/// Cancels the failure, and returns whether it was still to come.
pub fn disarm() -> bool {
    COUNTDOWN.take().is_some()
}

pub(super) fn attempt(attempt: Attempt) -> Result<()> {
    let countdown = COUNTDOWN.get();
    COUNTDOWN.set(countdown.and_then(|left| left.checked_sub(1)));
    match (countdown, attempt) {
        (Some(0), Attempt::Allocation { bytes }) => Err(Error::OutOfMemory {
            requested: bytes as u64,
            free: 0,
        }),
        (Some(0), Attempt::Launch) => Err(Error::Fault {
            reason: "an injected failure".into(),
        }),
        _ => Ok(()),
    }
}
