//! A command's failure, with the kind that scripts act on.

use std::{fmt::Display, io};

use serde::Serialize;
use vortica_failure::{ErrorKind, Failure};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `docs/cli.md` lists the kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A malformed command line.
    Usage,
    #[serde(untagged)]
    Run(ErrorKind),
}

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
        }
    }

    pub fn input(message: impl Display) -> Self {
        Self::new(Kind::Run(ErrorKind::Input), message)
    }

    pub fn machine(message: impl Display) -> Self {
        Self::new(Kind::Run(ErrorKind::Machine), message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(Kind::Run(ErrorKind::Internal), message)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(Kind::Run(failure.kind), failure)
    }
}

macro_rules! with_own_kind {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::new(Kind::Run(error.kind()), error)
            }
        }
    )*};
}

with_own_kind!(
    vortica_openvm::Error,
    vortica_cluster::Error,
    vortica_server::StartError
);

macro_rules! of_the_machine {
    ($($error:ty),*) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::machine(error)
            }
        }
    )*};
}

of_the_machine!(io::Error, vortica::Error, vortica::device::Error);
