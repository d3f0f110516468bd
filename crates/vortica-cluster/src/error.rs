//! What can go wrong between processes.

use std::{io, net::SocketAddr, path::PathBuf};

use vortica_runtime::ErrorKind;

/// A failure, whose message names the cause. None shows a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("--nats takes URLs such as nats://HOST:4222 or tls://HOST, with commas between ({0})")]
    BadUrl(String),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "cannot reach the NATS server at {server}: {cause}; start it with `nats-server -js`, or correct --nats"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "the NATS server at {server} refuses these credentials; give them in NATS_USER and \
         NATS_PASSWORD, NATS_TOKEN, --nats-creds or --nats-nkey"
    )]
    Refused { server: String },
    #[error(
        "the NATS server denies this login a subject ({0}); allow it those that docs/cluster.md lists under Permissions"
    )]
    Denied(String),
    #[error("no TLS connection to {server}: {cause}; check --nats-ca, --nats-cert and --nats-key")]
    Tls { server: String, cause: String },
    #[error(
        "the NATS server at {server} offers no JetStream to this account; start it with `nats-server -js`"
    )]
    NoJetStream { server: String },
    #[error("cannot {action} on the NATS server: {cause}")]
    Server { action: &'static str, cause: String },
    #[error("no worker is connected; start one with `vortica worker --nats URL`")]
    NoWorker,
    #[error("no worker takes this run: {0}")]
    Declined(String),
    #[error("another client has taken the run over, or the server has lost it; run this again")]
    RunLost,
    #[error("{0} has not ended in half an hour, so this worker must be restarted")]
    Stuck(String),
    #[error("cannot serve metrics at {address}: {cause}; give --metrics another port")]
    Metrics { address: SocketAddr, cause: String },
    #[error("cannot start a thread or a signal handler: {0}")]
    System(io::Error),
    #[error(transparent)]
    Runtime(#[from] vortica_runtime::Error),
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::BadUrl(_)
            | Self::File { .. }
            | Self::Refused { .. }
            | Self::Tls { .. }
            | Self::Denied(_) => ErrorKind::Input,
            Self::Runtime(error) => error.kind(),
            _ => ErrorKind::Machine,
        }
    }
}

/// The transport has already waited for the server, so the runtime need not try again.
impl From<Error> for vortica_runtime::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Runtime(own) => own,
            other => Self::Fatal(other.into()),
        }
    }
}
