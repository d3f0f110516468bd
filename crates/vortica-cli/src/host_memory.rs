//! Ending with an error of the kind `machine`, wherever the host runs out of memory or of threads.

use std::{io, os::fd::RawFd, sync::OnceLock};

use crate::{Error, Result, console::Console};

/// What to write, and where to. It is made beforehand, since nothing can be allocated by then.
static MESSAGES: OnceLock<Vec<(RawFd, String)>> = OnceLock::new();

/// Rust aborts the process when an allocation fails. From now on the command ends with its usual error instead.
pub fn report_exhaustion(console: &Console) {
    let error = Error::from(vortica_openvm::Error::OutOfHostMemory);
    MESSAGES.get_or_init(|| console.render_error(&error));
    // SAFETY: the handler calls only functions that a signal handler may.
    unsafe {
        libc::signal(
            libc::SIGABRT,
            on_abort as extern "C" fn(libc::c_int) as libc::sighandler_t,
        )
    };
}

/// The thread that aborts still has the error of the call that failed. After any other, the abort goes on.
extern "C" fn on_abort(_signal: libc::c_int) {
    let is_out_of_memory = io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    let Some(messages) = MESSAGES.get().filter(|_| is_out_of_memory) else {
        return;
    };
    for (descriptor, text) in messages {
        // SAFETY: the pointer is valid for that length.
        unsafe { libc::write(*descriptor, text.as_ptr().cast(), text.len()) };
    }
    // SAFETY: it takes no pointers.
    unsafe { libc::_exit(1) }
}

/// Starts rayon's threads. It would otherwise do so at its first use and panic if it cannot, in the middle of a step
/// whose failure is laid on a file or a proof.
pub fn start_threads() -> Result<()> {
    let started = rayon::ThreadPoolBuilder::new().build_global();
    started.map_err(|_| vortica_openvm::Error::OutOfHostMemory.into())
}
