//! The one type of failure that passes between a client and its workers.

use std::{error::Error, io};

use serde::{Deserialize, Serialize};

use crate::panics::Panic;

/// Any error, or a text.
pub type Cause = Box<dyn Error + Send + Sync>;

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

/// Where a failed job is worth another attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retry {
    /// The failure may pass.
    Anywhere,
    /// This worker cannot do the run, though another may.
    Elsewhere,
    /// The device has failed its test, so its process must end.
    AfterRestart,
    /// The failure is certain to repeat, so it ends the run.
    Never,
}

/// An error with its kind. Its cause keeps its type within a process, and is only text in another.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// What to do with the job that has failed.
    pub retry: Retry,
    message: String,
    #[serde(skip)]
    cause: Option<Cause>,
}

impl Failure {
    /// A failure whose message is that of `cause`.
    pub fn new(kind: ErrorKind, retry: Retry, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self {
            kind,
            retry,
            message: cause.to_string(),
            cause: Some(cause),
        }
    }

    /// A fault of the machine that may pass.
    pub fn transient(cause: impl Into<Cause>) -> Self {
        Self::new(ErrorKind::Machine, Retry::Anywhere, cause)
    }

    /// A fault of the machine that ends the run.
    pub fn fatal(cause: impl Into<Cause>) -> Self {
        Self::new(ErrorKind::Machine, Retry::Never, cause)
    }

    /// A reason to leave the run to other workers.
    pub fn unfit(cause: impl Into<Cause>) -> Self {
        Self::new(ErrorKind::Machine, Retry::Elsewhere, cause)
    }

    /// The end of a run that its user has stopped.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, Retry::Never, "the run was cancelled")
    }

    /// What another process of the run has sent as `what` cannot be used.
    pub fn bad_message(what: &str, cause: impl Into<Cause>) -> Self {
        Self::transient(format!(
            "{what} is missing or damaged, or is from another version of vortica ({})",
            cause.into()
        ))
    }

    /// The cause, if it is an `E` of this process.
    pub fn cause_as<E: Error + 'static>(&self) -> Option<&E> {
        self.cause.as_ref()?.downcast_ref()
    }

    /// Takes out the cause, if it is an `E` of this process.
    pub fn downcast<E: Error + 'static>(mut self) -> Result<E, Self> {
        let cause = self.cause.take_if(|cause| cause.is::<E>());
        cause.and_then(|it| Some(*it.downcast().ok()?)).ok_or(self)
    }
}

/// The system has refused a thread, a process or a socket.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::transient(format!("cannot start a thread or a process: {error}"))
    }
}

/// A panic of our own code is a bug, unless the host has run out of something.
impl From<Panic> for Failure {
    fn from(panic: Panic) -> Self {
        if panic.is_exhaustion {
            return Self::transient(Panic::EXHAUSTION);
        }
        let message = format!("a bug in vortica, which we ask you to report: {panic}");
        Self::new(ErrorKind::Internal, Retry::Anywhere, message)
    }
}
