//! Why a proof could not be made.

use std::path::PathBuf;

use vortica_failure::{
    ErrorKind, Failure, Retry,
    settings::{MAX_DEVICE_MEMORY, SEGMENT_MAX_MEMORY},
};

/// An error of the prover. Its text names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device is missing, full or broken.
    #[error(transparent)]
    Device(#[from] vortica_device::Error),
    /// A device name could not be understood.
    #[error("unknown device {0:?}; use auto, cuda, cuda:N or emulated")]
    UnknownDevice(String),
    /// A file under `VORTICA_KERNEL_DIR` could not be read.
    #[error("cannot read {}: {reason}; correct or unset VORTICA_KERNEL_DIR", path.display())]
    KernelFile {
        /// The file.
        path: PathBuf,
        /// What the system said.
        reason: String,
    },
    /// The system parameters are out of range.
    #[error("unusable system parameters: {0}")]
    Parameters(String),
    /// One AIR, or its trace, does not fit the key.
    #[error("AIR {id} ({name}): {problem}")]
    Air {
        /// The AIR's index in the key.
        id: usize,
        /// The AIR's name.
        name: String,
        /// What is wrong.
        problem: String,
    },
    /// The proof does not fit, even if it recomputes all that it can.
    #[error(
        "the proof needs {needed} bytes of device memory beside its traces and key, and {free} are \
         free; {}, or prove smaller segments ({SEGMENT_MAX_MEMORY})",
        if *.limited { format!("raise {MAX_DEVICE_MEMORY}") } else { "stop other work on the card".into() }
    )]
    NoRoom {
        /// The least that it can do with.
        needed: u64,
        /// What the card has free, or the budget has left.
        free: u64,
        /// Whether [`Options::max_device_memory`](crate::Options::max_device_memory) is the cause.
        limited: bool,
    },
    /// The traces as a whole do not fit the key.
    #[error("{0}")]
    Traces(String),
    /// What the AIRs send is not what they receive.
    #[error(
        "a bus is unbalanced: the messages sent differ from those received; `Prover::diagnose` or `StarkEngine::debug` finds the message"
    )]
    UnbalancedBus,
    /// The transcript gave a value for which the protocol has no proof. The odds are negligible
    /// unless the grinding bits approach the size of the field.
    #[error("no proof exists for this transcript: {0}")]
    Transcript(&'static str),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The constraints of the AIR with this `id` and `name` are beyond the compiler.
    pub(crate) fn uncompilable(id: usize, name: &str, cause: vortica_compiler::Error) -> Self {
        Self::Air {
            id,
            name: name.into(),
            problem: format!("{cause}; generate the key again"),
        }
    }
}

/// Any failure of a proof may be the card's, unless no prover of ours takes its parameters.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Parameters(_) => Self::new(ErrorKind::Input, Retry::Never, error),
            _ => Self::transient(error),
        }
    }
}
