//! Why the service cannot start, refuses a call, or fails a request.

use std::{fmt::Display, io, net::SocketAddr, path::PathBuf};

use crate::flags::{DATA_DIR, TOKEN_FILE};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use vortica_failure::{ErrorKind, catch_panic};

/// A failure before the service answers, whose message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum StartError {
    #[error(
        "other machines can reach {0}, so it needs a token; set VORTICA_TOKEN, or pass {TOKEN_FILE}"
    )]
    NoToken(SocketAddr),
    #[error(
        "the token must be one word of ASCII letters, digits and punctuation; `openssl rand -hex 32` makes one"
    )]
    BadToken,
    #[error("cannot listen on {address}: {cause}; choose another address or port")]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("another vortica serve is using {}; stop that, or give this one its own {DATA_DIR}", .0.display())]
    InUse(PathBuf),
    #[error("{} is of format {version}, from a later vortica; run that release, or pass another {DATA_DIR}", path.display())]
    LaterFormat { path: PathBuf, version: i64 },
    #[error("cannot use {}: {cause}; free some space if the disk is full, restore the folder if it is damaged, or pass another {DATA_DIR}", path.display())]
    Store { path: PathBuf, cause: String },
    #[error("cannot start a thread or a signal handler: {0}")]
    System(#[from] io::Error),
}

impl StartError {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoToken(_) | Self::BadToken | Self::LaterFormat { .. } => ErrorKind::Input,
            _ => ErrorKind::Machine,
        }
    }
}

/// What a client should do about an error.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = ErrorKind)]
pub enum Kind {
    Guest,
    Input,
    Machine,
    Internal,
    Deadline,
    Unauthorized,
    NotFound,
    Pending,
    Conflict,
    KeyReused,
    TooLarge,
    QueueFull,
    Busy,
    DiskFull,
    Draining,
}

/// Why a call was refused, or a request has failed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    /// The cause and the remedy, for people.
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Kind {
    pub fn because(self, message: impl Display) -> Error {
        Error {
            kind: self,
            message: message.to_string(),
        }
    }
}

impl From<vortica_openvm::Error> for Error {
    fn from(error: vortica_openvm::Error) -> Self {
        match error.kind() {
            ErrorKind::Guest => Kind::Guest,
            ErrorKind::Input => Kind::Input,
            ErrorKind::Internal => Kind::Internal,
            _ => Kind::Machine,
        }
        .because(error)
    }
}

/// Turns a panic of `step` into an error, so that it costs only one request.
pub fn caught<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(step).map_err(vortica_openvm::Error::from)?
}
