//! A command's failure, with the kind that scripts act on.

use std::{
    fmt::{self, Display},
    io,
};

use serde::Serialize;
use vortica_runtime::Classified;
use vortica_vm::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

/// `docs/cli.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A malformed command line.
    Usage,
    #[serde(untagged)]
    Run(ErrorKind),
}

#[derive(Debug, Serialize)]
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

    /// The form in which its kind reaches a parent process.
    pub fn into_fatal(self) -> vortica_runtime::Error {
        let kind = match self.kind {
            Kind::Run(kind) => kind,
            Kind::Usage => ErrorKind::Input,
        };
        let cause = self.message.into();
        vortica_runtime::Error::Fatal(Classified { kind, cause }.into())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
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
    vortica_vm::Error,
    vortica_runtime::Error,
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
