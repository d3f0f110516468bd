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
    /// The failure may pass, so its job is retried.
    #[error("{0}")]
    Transient(Cause),
    /// The failure is certain to repeat, so it ends the run.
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
        /// The worker on which the job failed last, unless that was in this process.
        worker: Option<String>,
        /// Why the job failed there.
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
        /// What the message should hold.
        what: String,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The run's [`Cancellation`](crate::Cancellation) was used.
    #[error("the run was cancelled")]
    Cancelled,
    /// The system has refused a thread, a process or a socket.
    #[error("cannot start a thread or a process: {0}")]
    System(#[from] io::Error),
}

/// Whose fault a failure is, and so what a script should do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The guest fails on this input, and will again.
    Guest,
    /// A file, an argument or the config is missing, malformed, or does not fit the others.
    Input,
    /// The proof does not show what it should.
    InvalidProof,
    /// A card, a driver, a disk, a server or a worker has failed. Another attempt or machine may succeed.
    Machine,
    /// The run was cancelled.
    Cancelled,
    /// A bug in Vortica.
    Internal,
}

/// A cause with its kind. Any other cause counts as the machine's fault.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Classified {
    /// It survives the way to another process, where the cause is only text.
    pub kind: ErrorKind,
    /// The error itself.
    pub cause: Cause,
}

pub(crate) fn on(worker: &Option<String>) -> String {
    (worker.as_ref()).map_or_else(String::new, |name| format!(" on {name}"))
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Fatal(cause) => {
                (cause.downcast_ref::<Classified>()).map_or(ErrorKind::Machine, |it| it.kind)
            }
            Self::Cancelled => ErrorKind::Cancelled,
            _ => ErrorKind::Machine,
        }
    }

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
    kind: ErrorKind,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            cause: error.to_string(),
            fatal: matches!(error, Error::Fatal(_) | Error::Unfit(_)),
            kind: error.kind(),
        }
    }
}

impl From<Failure> for Error {
    fn from(Failure { cause, fatal, kind }: Failure) -> Self {
        let cause = cause.into();
        match fatal {
            true => Self::Fatal(Classified { kind, cause }.into()),
            false => Self::Transient(cause),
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

/// Whether a library has panicked because the system refused it memory or a thread. Such a panic unwraps the
/// system's error, so only its text tells.
pub fn is_exhaustion(payload: &(dyn Any + Send)) -> bool {
    let message = panic_message(payload);
    let kinds = [io::ErrorKind::OutOfMemory, io::ErrorKind::WouldBlock];
    kinds
        .iter()
        .any(|kind| message.contains(&format!("kind: {kind:?}")))
}

/// The text of a caught panic, for a user. What an `unwrap` has found is kept, and an assertion says nothing but to
/// its author.
pub fn describe_panic(payload: &(dyn Any + Send)) -> String {
    const FOR_AUTHORS: [&str; 6] = [
        "assertion",
        "unwrap()",
        "out of bounds",
        "out of range for",
        "unreachable",
        "attempt to ",
    ];
    let message = panic_message(payload);
    let message = message.trim_start_matches("called `Result::unwrap()` on an `Err` value: ");
    if FOR_AUTHORS.iter().any(|word| message.contains(word)) {
        tracing::debug!("a panic was caught: {message}");
        return "an internal check has failed; RUST_BACKTRACE=1 shows which".into();
    }
    message.to_owned()
}

/// Turns a panic of `step` into an error, since other threads wait for its result.
pub(crate) fn caught<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|panic| Err(Error::Transient(describe_panic(&*panic).into())))
}
