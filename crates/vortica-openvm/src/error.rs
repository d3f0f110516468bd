//! What can go wrong between a user's files and a verified proof, and whose fault it is.

use std::{io, path::PathBuf};

use bytesize::ByteSize;
use vortica_failure::{ErrorKind, Failure, Panic, Retry, settings::*};

use crate::ExeCommit;

/// A failure, whose message names the cause. Only a diagnosis has more than one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    BadFile { path: PathBuf, problem: String },
    /// The program is one that cannot be proved, or whose proof would show a wrong result.
    #[error("the program is refused: {0}")]
    BadProgram(String),
    #[error("{}", Panic::EXHAUSTION)]
    OutOfHostMemory,
    #[error(
        "the parameters of {key} give {bits} bits of security, and the minimum is {minimum}; leave out the config's \
         system_params and any agg_prefix.pk to get OpenVM's for 100 bits, or lower {MIN_SECURITY_BITS}"
    )]
    TooLittleSecurity {
        key: &'static str,
        bits: u32,
        minimum: u32,
    },
    #[error("VORTICA_MIN_SECURITY_BITS is {0:?}, and must be a whole number of bits, such as 100")]
    BadSecurityVariable(String),
    /// A key, baseline or commitment is not the one for this config and program.
    #[error("{} does not match: {problem}", path.display())]
    Mismatch { path: PathBuf, problem: String },
    #[error("cannot aggregate: {0}")]
    NoAggregation(String),
    #[error("in the config's system_params, {0}")]
    BadParams(String),
    #[error("in the config, {0}")]
    BadConfig(String),
    #[error(
        "the input has the results of deferrals without their proofs; pass those to `prove_with_children`"
    )]
    Deferrals,
    /// The children count from 1.
    #[error("child proof {number} is refused: {problem}")]
    BadChild { number: usize, problem: String },
    /// The children are valid, and are not those that the guest verifies.
    #[error("the guest and its child proofs do not agree: {0}")]
    OtherChildren(String),
    #[error(
        "EVM proofs need the executable vortica-evm on PATH, and it cannot be started: {0}; install it with \
         `cargo install --locked --path crates/vortica-evm` in Vortica's source"
    )]
    NoEvmWorker(io::Error),
    #[error("{INPUT} {0}")]
    BadInput(String),
    /// The item and the place of the element within it count from 1.
    #[error(
        "element {place} of item {item} of the input is {value:#x}, and a guest reads only bytes; spell the item as \
         01 and its bytes"
    )]
    InputNotBytes {
        item: usize,
        place: usize,
        value: u32,
    },
    #[error("{LOG_STACKED_HEIGHT} {given} is not between {min} and {max}")]
    HeightOutOfRange {
        given: usize,
        min: usize,
        max: usize,
    },
    #[error(
        "{LOG_STACKED_HEIGHT} {given} contradicts the config's own system_params, which say \
         {configured}; leave out one or the other"
    )]
    HeightConflict { given: usize, configured: usize },
    #[error("{air} has 2^{needed} rows; pass {LOG_STACKED_HEIGHT} {needed} or more, not {given}")]
    TraceTooTall {
        air: String,
        needed: usize,
        given: usize,
    },
    #[error(
        "the shortest segment needs {needed}; raise {SEGMENT_MAX_MEMORY} from {given}, which by default follows the \
         device memory that is free, or {MAX_DEVICE_MEMORY}"
    )]
    SegmentsTooSmall { needed: ByteSize, given: ByteSize },
    #[error("the guest exited with code {0}, so there is nothing to prove")]
    GuestExited(u32),
    /// The guest has done what no proof can contain. The function is known if the ELF has symbols.
    #[error(
        "the guest fails at pc {pc:#x}{}: {cause}; fix the guest, or the input or config that leads it there",
        function.as_ref().map(|it| format!(", in {}", it.escape_debug())).unwrap_or_default()
    )]
    GuestFault {
        pc: u32,
        function: Option<String>,
        cause: String,
    },
    #[error(
        "the guest has not ended after {limit} instructions; raise {MAX_INSTRUCTIONS} if it should run longer"
    )]
    TooManyInstructions { limit: u64 },
    #[error(
        "the guest's hints, prints and traces cost more than a limit of {limit} instructions allows; raise {MAX_INSTRUCTIONS} \
         if it should do so much"
    )]
    TooMuchWork { limit: u64 },
    #[error("the guest reads more than {INPUT} gives it (at pc {pc:#x})")]
    InputExhausted { pc: u32 },
    #[error(
        "the program has an instruction that the VM config lacks ({0}); add that, or pass the \
         openvm.toml that the program was built for with {CONFIG}"
    )]
    UnknownInstruction(String),
    #[error("the run was cancelled")]
    Cancelled,
    /// OpenVM's own code has failed or panicked.
    #[error("cannot {step}: {cause}")]
    OpenVm { step: Step, cause: String },
    /// A device, a worker or the way to it has failed, or Vortica has panicked.
    #[error(transparent)]
    Failed(Failure),
    /// No proof exists for the traces of this segment, which is the first such.
    #[error(
        "segment {segment} cannot be proved, since the program does what OpenVM's constraints forbid, \
         or a chip has a bug:\n{diagnosis}"
    )]
    InvalidWitness { segment: usize, diagnosis: String },
    /// The CPU prover has found an invalid witness, and has no diagnosis.
    #[error(
        "segment {segment} cannot be proved, since the program does what OpenVM's constraints forbid, or a chip \
         has a bug; `vortica check` names the constraint, on a GPU or with {DEVICE} emulated"
    )]
    UndiagnosedWitness { segment: usize },
    #[error(
        "the prover made an invalid proof ({0}); `vortica check` on a GPU tests the traces, and if they pass, please report this"
    )]
    InvalidProofMade(String),
    #[error(
        "the proof reveals 0x{}, and this process's own execution 0x{}, so a worker has proved another input; \
         check the workers and their server",
        hex::encode(proved),
        hex::encode(executed)
    )]
    OtherRun { proved: Vec<u8>, executed: Vec<u8> },
    #[error(
        "the proof was made with {LOG_STACKED_HEIGHT} {made}, not {given}; verify with the same"
    )]
    OtherHeight { made: usize, given: usize },
    #[error(
        "the proof is for a VM of {made} AIRs, and this one has {given}; pass the {CONFIG} that \
         it was made with"
    )]
    OtherConfig { made: usize, given: usize },
    /// An aggregated proof is valid, but over segments that were proved under another key.
    #[error(
        "the proof is for another VM config or stacked height; pass the {CONFIG} and \
         {LOG_STACKED_HEIGHT} that it was made with"
    )]
    OtherAppKey,
    #[error("the proof is invalid: it is damaged, or was made with another {CONFIG} ({0})")]
    InvalidProof(String),
    #[error(
        "the proof is of another program, or was made with another {CONFIG} or \
         {LOG_STACKED_HEIGHT}: it commits to {made}, and this program to {given}"
    )]
    OtherProgram { made: ExeCommit, given: ExeCommit },
}

/// What OpenVM's code was called for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[allow(missing_docs, reason = "each text says what its step is")]
pub enum Step {
    #[strum(to_string = "make the keys for this config")]
    MakeKeys,
    #[strum(to_string = "build the VM for this config")]
    BuildVm,
    #[strum(to_string = "transpile the program")]
    Transpile,
    #[strum(to_string = "commit to the program")]
    CommitProgram,
    #[strum(to_string = "load the program's memory")]
    LoadMemory,
    #[strum(to_string = "encode a message or a proof")]
    Encode,
    #[strum(to_string = "make the traces")]
    MakeTraces,
    #[strum(to_string = "commit to a trace")]
    Commit,
    #[strum(to_string = "prove on the CPU")]
    Prove,
}

impl Error {
    pub(crate) fn guest_fault(pc: u32, cause: impl Into<String>) -> Self {
        Self::GuestFault {
            pc,
            function: None,
            cause: cause.into(),
        }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        use Error::*;
        match self {
            GuestExited(_)
            | GuestFault { .. }
            | TooManyInstructions { .. }
            | TooMuchWork { .. }
            | InputExhausted { .. }
            | OtherChildren(_)
            | InvalidWitness { .. }
            | UndiagnosedWitness { .. } => ErrorKind::Guest,
            OtherHeight { .. }
            | OtherConfig { .. }
            | OtherAppKey
            | InvalidProof(_)
            | OtherProgram { .. } => ErrorKind::InvalidProof,
            Cancelled => ErrorKind::Cancelled,
            Failed(failure) => failure.kind,
            Read { cause, .. } if is_of_the_machine(cause) => ErrorKind::Machine,
            Write { cause, .. } if !is_of_the_path(cause) => ErrorKind::Machine,
            OpenVm {
                step: Step::Encode | Step::MakeTraces | Step::Commit | Step::Prove,
                ..
            }
            | OutOfHostMemory
            | OtherRun { .. }
            | InvalidProofMade(_) => ErrorKind::Machine,
            Read { .. }
            | Write { .. }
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
            | NoEvmWorker(_)
            | BadChild { .. }
            | BadInput(_)
            | HeightOutOfRange { .. }
            | HeightConflict { .. }
            | TraceTooTall { .. }
            | SegmentsTooSmall { .. }
            | UnknownInstruction(_)
            | OpenVm { .. } => ErrorKind::Input,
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

/// A job is tried again only after a fault of the machine.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match (error.kind(), error) {
            (_, Error::Failed(failure)) => failure,
            (ErrorKind::Machine, error) => Self::transient(error),
            (kind, error) => Self::new(kind, Retry::Never, error),
        }
    }
}

/// An error that has not left the process comes back as itself.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure.kind {
            ErrorKind::Cancelled => Self::Cancelled,
            _ => failure.downcast().unwrap_or_else(Self::Failed),
        }
    }
}

impl From<Panic> for Error {
    fn from(panic: Panic) -> Self {
        Self::Failed(panic.into())
    }
}
