//! Whose fault an error is, and so whether the runtime tries its job again.

use std::io;

use vortica_runtime::{Classified, ErrorKind};

use super::{COMMIT_PROGRAM, Error, LOAD_MEMORY, MAKE_KEYS, TRANSPILE};
use crate::openvm::traces::BUILD;

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            GuestExited(_)
            | GuestFault { .. }
            | TooManyInstructions { .. }
            | InputExhausted { .. }
            | InvalidWitness { .. }
            | UndiagnosedWitness { .. } => ErrorKind::Guest,
            Read { cause, .. } if is_of_the_machine(cause) => ErrorKind::Machine,
            Read { .. }
            | BadFile { .. }
            | BadProgram(_)
            | TooLittleSecurity { .. }
            | BadSecurityVariable(_)
            | InputNotBytes { .. }
            | Mismatch { .. }
            | NoAggregation(_)
            | BadParams(_)
            | BadConfig(_)
            | Deferrals
            | BadInput(_)
            | UnknownDevice
            | NoKernels(_)
            | HeightOutOfRange { .. }
            | HeightConflict { .. }
            | TraceTooTall { .. }
            | SegmentsTooSmall { .. }
            | UnknownInstruction(_)
            | OpenVm {
                action: MAKE_KEYS | BUILD | TRANSPILE | COMMIT_PROGRAM | LOAD_MEMORY,
                ..
            } => ErrorKind::Input,
            Write { cause, .. } if is_of_the_path(cause) => ErrorKind::Input,
            OtherHeight { .. }
            | OtherConfig { .. }
            | OtherAppKey
            | InvalidProof(_)
            | OtherProgram { .. } => ErrorKind::InvalidProof,
            Cancelled => ErrorKind::Cancelled,
            Bug(_) => ErrorKind::Internal,
            Run(cause) => {
                (cause.downcast_ref()).map_or(ErrorKind::Machine, vortica_runtime::Error::kind)
            }
            Write { .. }
            | WorkDirInUse(_)
            | OutOfHostMemory(_)
            | OtherRun { .. }
            | BadMessage { .. }
            | Unfit(_)
            | NoDevice { .. }
            | NotCompiled(_)
            | OpenVm { .. }
            | Proving(_)
            | InvalidProofMade(_) => ErrorKind::Machine,
        }
    }
}

/// Whether a file could not be read for want of memory, of descriptors or of a working disk.
fn is_of_the_machine(cause: &io::Error) -> bool {
    use libc::{EIO, EMFILE, ENFILE, ESTALE};
    cause.kind() == io::ErrorKind::OutOfMemory
        || matches!(cause.raw_os_error(), Some(EIO | EMFILE | ENFILE | ESTALE))
}

/// Whether a file could not be written because its path names no place for one. The kind `Other` is
/// `OutputFile`'s own refusal.
fn is_of_the_path(cause: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory, Other};
    matches!(
        cause.kind(),
        Other | NotADirectory | IsADirectory | AlreadyExists | InvalidFilename
    )
}

/// What the runtime should do about a job that has failed so.
impl From<Error> for vortica_runtime::Error {
    fn from(error: Error) -> Self {
        use Error::{
            BadMessage, Cancelled, InvalidProofMade, OpenVm, OutOfHostMemory, Proving, Run, Unfit,
        };
        let kind = error.kind();
        // Building the machine takes device memory, so that alone may succeed another time.
        let is_certain =
            kind != ErrorKind::Machine && !matches!(error, OpenVm { action: BUILD, .. });
        match error {
            Run(cause) => (cause.downcast()).map_or_else(Self::Transient, |own| *own),
            Cancelled => Self::Cancelled,
            Proving(_)
            | InvalidProofMade(_)
            | OpenVm { .. }
            | BadMessage { .. }
            | OutOfHostMemory(_)
                if !is_certain =>
            {
                Self::Transient(error.into())
            }
            Unfit(_) => Self::Unfit(error.into()),
            _ => Self::Fatal(
                Classified {
                    kind,
                    cause: error.into(),
                }
                .into(),
            ),
        }
    }
}

/// An error of this crate that has not left the process comes back as itself.
impl From<vortica_runtime::Error> for Error {
    fn from(error: vortica_runtime::Error) -> Self {
        use vortica_runtime::Error::{Cancelled, DeviceLost, Exhausted, Fatal, Transient, Unfit};
        match error {
            Cancelled => Self::Cancelled,
            Fatal(cause)
                if (cause.downcast_ref::<Classified>()).is_some_and(|it| it.cause.is::<Self>()) =>
            {
                let classified = cause.downcast::<Classified>().expect("that is its type");
                *classified.cause.downcast().expect("that is its type")
            }
            Transient(cause)
            | Unfit(cause)
            | DeviceLost(cause)
            | Exhausted {
                worker: None,
                cause,
                ..
            } if cause.is::<Self>() => *cause.downcast().expect("that is its type"),
            other => Self::Run(other.into()),
        }
    }
}
