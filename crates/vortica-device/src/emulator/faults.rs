//! Makes one operation of the emulated device fail, to test what happens next.
//!
//! Every `Device::alloc`, `Stream::arena`, `Stream::table` and non-empty `Stream::launch` on the
//! calling thread counts as one operation, whatever is cached.
//!
//! Two more switches bring about what otherwise takes cards and luck: a slow compiler, and a second device.

use std::cell::Cell;

use parking_lot::Mutex;

use crate::{Error, Result, backend::Attempt};

thread_local! {
    static COUNTDOWN: Cell<Option<usize>> = const { Cell::new(None) };
    static SLOW_LOOKS: Cell<usize> = const { Cell::new(0) };
}

static EMULATED_CARDS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// Has this thread's next so many `looks` find a module still compiling. Returns those that were left.
#[doc(hidden)]
pub fn delay_modules(looks: usize) -> usize {
    SLOW_LOOKS.replace(looks)
}

pub(crate) fn delays_module() -> bool {
    delay_modules(SLOW_LOOKS.get().saturating_sub(1)) > 0
}

/// Has the card of this number, once it is opened, be one more emulated device.
#[doc(hidden)]
pub fn emulate_card(index: u32) {
    EMULATED_CARDS.lock().push(index);
}

pub(crate) fn is_emulated(index: u32) -> bool {
    EMULATED_CARDS.lock().contains(&index)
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
