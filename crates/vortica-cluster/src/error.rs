//! What can go wrong between processes.

use std::{io, net::SocketAddr, path::PathBuf};

use vortica_failure::{ErrorKind, Failure, Retry, settings::Setting};

const METRICS: Setting = Setting("metrics");
const NATS: Setting = Setting("nats");
const NATS_CA: Setting = Setting("nats_ca");
const NATS_CERT: Setting = Setting("nats_cert");
const NATS_CREDS: Setting = Setting("nats_creds");
const NATS_KEY: Setting = Setting("nats_key");
const NATS_NKEY: Setting = Setting("nats_nkey");

/// A failure, whose message names the cause. None shows a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("{NATS} takes URLs such as nats://HOST:4222 or tls://HOST, with commas between ({0})")]
    BadUrl(String),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "cannot reach the NATS server at {server}: {cause}; start it with `nats-server -js`, or correct {NATS}"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "the NATS server at {server} refuses these credentials; give them in NATS_USER and \
         NATS_PASSWORD, NATS_TOKEN, {NATS_CREDS} or {NATS_NKEY}"
    )]
    Refused { server: String },
    #[error(
        "the NATS server denies this login a subject ({0}); allow it those that docs/cluster.md lists under Permissions"
    )]
    Denied(String),
    #[error("no TLS connection to {server}: {cause}; check {NATS_CA}, {NATS_CERT} and {NATS_KEY}")]
    Tls { server: String, cause: String },
    #[error(
        "the NATS server at {server} offers no JetStream to this account; start it with `nats-server -js`"
    )]
    NoJetStream { server: String },
    #[error("cannot {action} on the NATS server: {cause}")]
    Server { action: &'static str, cause: String },
    #[error("no worker is connected; start one with `vortica worker {NATS} URL`")]
    NoWorker,
    #[error("no worker takes this run: {0}")]
    Declined(String),
    #[error("another client has taken the run over, or the server has lost it; run this again")]
    RunLost,
    #[error("{0} has not ended in half an hour, so this worker must be restarted")]
    Stuck(String),
    #[error("cannot serve metrics at {address}: {cause}; give {METRICS} another port")]
    Metrics {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot start a thread or a signal handler: {0}")]
    System(io::Error),
    #[error(transparent)]
    Runtime(#[from] Failure),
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
            Self::Runtime(failure) => failure.kind,
            _ => ErrorKind::Machine,
        }
    }
}

/// The transport has already waited for the server, so the runtime need not try again.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Runtime(own) => own,
            other => Self::new(other.kind(), Retry::Never, other),
        }
    }
}
