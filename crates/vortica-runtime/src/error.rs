//! Failures, sorted by what the runtime does about them.

use std::{
    any::Any,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::{Deserialize, Serialize};

use crate::Node;

/// The error of a machine, a store or a transport. Within one process it keeps its type.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, whose message names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It may pass, so its job is tried again.
    #[error("{0}")]
    Transient(Cause),
    /// It is certain to repeat, so it ends the run.
    #[error("{0}")]
    Fatal(Cause),
    /// This worker cannot do the run, though another may.
    #[error("{0}")]
    Unfit(Cause),
    /// A job has failed, and then the device has failed its test.
    #[error("the device no longer works, so its process must be restarted: {0}")]
    DeviceLost(Cause),
    /// A job has used up its attempts.
    #[error("{node} has failed {attempts} times, last{}: {cause}", on(worker))]
    Exhausted {
        /// The job's proof.
        node: Node,
        /// How often it was tried.
        attempts: u32,
        /// Where it failed last, unless that was in this process.
        worker: Option<String>,
        /// Why it failed there.
        cause: Cause,
    },
    /// A job is started again and again, and never reported on.
    #[error(
        "{node} has been started {starts} times, and its workers die or stall over it; see their logs"
    )]
    KillsWorkers {
        /// The job's proof.
        node: Node,
        /// How often it was started.
        starts: u32,
    },
    /// What another process of the run has sent cannot be used.
    #[error("{what} is missing or damaged, or is from another version of vortica ({cause})")]
    BadMessage {
        /// What it should hold.
        what: String,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The system has refused a thread, a process or a socket.
    #[error("cannot start a thread or a process: {0}")]
    System(#[from] io::Error),
}

pub(crate) fn on(worker: &Option<String>) -> String {
    (worker.as_ref()).map_or_else(String::new, |name| format!(" on {name}"))
}

impl Error {
    /// The error inside, without what the runtime has added.
    pub fn into_cause(self) -> Cause {
        match self {
            Self::Transient(cause)
            | Self::Fatal(cause)
            | Self::Unfit(cause)
            | Self::DeviceLost(cause) => cause,
            other => Box::new(other),
        }
    }
}

/// An [`Error`] on its way to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    cause: String,
    fatal: bool,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            cause: error.to_string(),
            fatal: matches!(error, Error::Fatal(_) | Error::Unfit(_)),
        }
    }
}

impl From<Failure> for Error {
    fn from(Failure { cause, fatal }: Failure) -> Self {
        match fatal {
            true => Self::Fatal(cause.into()),
            false => Self::Transient(cause.into()),
        }
    }
}

/// The text of a caught panic, on one line.
pub fn panic_message(payload: &(dyn Any + Send)) -> String {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let text = owned.or(payload.downcast_ref::<&str>().copied());
    let words: Vec<_> = text.unwrap_or("a panic").split_whitespace().collect();
    words.join(" ")
}

/// Turns a panic of `step` into an error, since other threads wait for its result.
pub(crate) fn caught<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|panic| Err(Error::Transient(panic_message(&*panic).into())))
}
