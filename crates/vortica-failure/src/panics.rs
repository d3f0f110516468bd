//! Panics as values. OpenVM reports some bad input by panicking, and other threads wait for a job's result.

use std::{
    io::ErrorKind::{OutOfMemory, WouldBlock},
    panic::{AssertUnwindSafe, catch_unwind},
};

/// A panic with any of these words says nothing but to its author.
const FOR_AUTHORS: [&str; 6] = [
    "assertion",
    "unwrap()",
    "out of bounds",
    "out of range for",
    "unreachable",
    "attempt to ",
];

/// A panic that was caught, described for a user.
#[derive(Debug, thiserror::Error)]
#[error("{description}")]
pub struct Panic {
    description: String,
    /// Whether the system has refused a library memory or a thread.
    pub is_exhaustion: bool,
}

impl Panic {
    /// What to tell a user whose host has refused memory or a thread.
    pub const EXHAUSTION: &str =
        "the host is out of memory or of threads; free some memory, or raise this process's limits";

    fn new(message: &str) -> Self {
        // Libraries unwrap the system's error, so only their text tells.
        let is_exhaustion = [OutOfMemory, WouldBlock]
            .iter()
            .any(|kind| message.contains(&format!("kind: {kind:?}")));
        let mut found = message.trim_start_matches("called `Result::unwrap()` on an `Err` value: ");
        if FOR_AUTHORS.iter().any(|word| found.contains(word)) {
            tracing::debug!("a panic was caught: {found}");
            found = "an internal check has failed; RUST_BACKTRACE=1 shows which";
        }
        Self {
            description: one_line(found),
            is_exhaustion,
        }
    }
}

/// Runs `step`. Whatever it has changed is not to be used after a panic.
pub fn catch_panic<T>(step: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(step)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(payload.downcast_ref::<&str>().copied());
        Panic::new(message.unwrap_or("a panic"))
    })
}

/// `text` with one space in place of each run of white space.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
