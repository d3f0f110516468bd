//! Keeps `exit` from destroying NVRTC or the driver under a thread that is inside them.
//!
//! Exit handlers run in reverse order of registration, so a handler registered after the
//! libraries' destructors runs before them. Ours cancels the compilations and waits briefly. If one
//! is still running, it ends the process at once, with the status that `exit` was given.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::{Error, Result};

static EXITING: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// Holds up `exit` while it lives.
pub(crate) struct Inside(());

impl Inside {
    pub(crate) fn enter() -> Result<Self> {
        INSIDE.fetch_add(1, SeqCst);
        let inside = Self(());
        if is_exiting() {
            return Err(Error::host("build kernels", "the process is exiting"));
        }
        Ok(inside)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

pub(super) fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Puts the handler ahead of every destructor registered so far.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn register_handler() {
    use std::{
        ffi::{c_int, c_void},
        ptr, thread,
        time::{Duration, Instant},
    };

    const PATIENCE: Duration = Duration::from_millis(300);

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    extern "C" fn handler(status: c_int, _: *mut c_void) {
        EXITING.store(true, SeqCst);
        let start = Instant::now();
        while INSIDE.load(SeqCst) > 0 {
            if start.elapsed() > PATIENCE {
                // SAFETY: null asks to flush every stream. Rust flushed its own before `exit`.
                unsafe {
                    libc::fflush(ptr::null_mut());
                    libc::_exit(status);
                }
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    // SAFETY: the handler has the signature that glibc calls, and ignores its argument.
    unsafe { on_exit(handler, ptr::null_mut()) };
}

/// NVIDIA's libraries load only under glibc, so there is nothing to protect.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn register_handler() {}
