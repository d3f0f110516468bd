//! What can go wrong between a user's files and a verified proof.

mod kinds;
mod panics;

use std::{any::Any, io, path::PathBuf};

use bytesize::ByteSize;
use vortica_runtime::{describe_panic, is_exhaustion};

pub(crate) use self::panics::{attempt, caught, guard, one_line};
use crate::ExeCommit;

/// The actions that fail only for a bad config or program.
pub(crate) const MAKE_KEYS: &str = "make the keys for this config";
pub(crate) const TRANSPILE: &str = "transpile the program";
pub(crate) const COMMIT_PROGRAM: &str = "commit to the program";
pub(crate) const LOAD_MEMORY: &str = "load the program's memory";

/// A failure, whose message names the cause. Only a diagnosis has more than one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The program is one that cannot be proved, or whose proof would show a wrong result.
    #[error("the program is refused: {0}")]
    BadProgram(String),
    /// Another process holds the run's work folder.
    #[error("another process is proving this run in {}; wait for it, or pass another --work-dir", .0.display())]
    WorkDirInUse(PathBuf),
    /// The host has no memory, or no thread, for a step.
    #[error(
        "the host is out of memory or of threads, and cannot {0}; free some memory, or raise this process's limits"
    )]
    OutOfHostMemory(&'static str),
    /// A key gives fewer bits of security than are demanded.
    #[error(
        "the parameters of {key} give {bits} bits of security, and the minimum is {minimum}; leave out the config's \
         system_params and any agg_prefix.pk to get OpenVM's for 100 bits, or lower --min-security-bits"
    )]
    TooLittleSecurity {
        /// The proofs that the key is for.
        key: &'static str,
        /// The key's bits, rounded down.
        bits: u32,
        /// The bits that were demanded.
        minimum: u32,
    },
    /// The variable that sets the least security does not hold a number.
    #[error("VORTICA_MIN_SECURITY_BITS is {0:?}, and must be a whole number of bits, such as 100")]
    BadSecurityVariable(String),
    /// A key, baseline or commitment is not the one for this config and program.
    #[error("{} does not match: {problem}", path.display())]
    Mismatch {
        /// Its file.
        path: PathBuf,
        /// How it differs.
        problem: String,
    },
    /// Proofs under this config cannot be aggregated.
    #[error("cannot aggregate: {0}")]
    NoAggregation(String),
    /// What another process of the same run has sent cannot be used.
    #[error("{what} is damaged, or is from another version of vortica ({cause})")]
    BadMessage {
        /// What it should hold.
        what: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// This prover is not one for the run that it was given, though another may be.
    #[error("{0}")]
    Unfit(String),
    /// The proof system's parameters are out of range.
    #[error("in the config's system_params, {0}")]
    BadParams(String),
    /// A setting of the VM cannot work.
    #[error("in the config, {0}")]
    BadConfig(String),
    /// The input is for a guest with deferrals.
    #[error("the input has deferrals, which need openvm-sdk; prove with that and the drop-in")]
    Deferrals,
    /// The guest's input is malformed.
    #[error("--input {0}")]
    BadInput(String),
    /// The input has a field element that is no byte, of which the guest would read only the low byte.
    #[error(
        "element {place} of item {item} of the input is {value:#x}, and a guest reads only bytes; spell the item as \
         01 and its bytes"
    )]
    InputNotBytes {
        /// The item's number, from 1.
        item: usize,
        /// The element's number within it, from 1.
        place: usize,
        /// The element.
        value: u32,
    },
    /// The device's name is unknown.
    #[error("expected auto, cuda, cuda:N, cpu or emulated")]
    UnknownDevice,
    /// The device that was asked for could not be opened.
    #[error("cannot use device {name}: {cause}")]
    NoDevice {
        /// The device.
        name: String,
        /// Why it is unusable.
        cause: Box<vortica::Error>,
    },
    /// Something that concerns kernels was asked of the CPU prover.
    #[error("the CPU prover has no kernels to {0}; choose another --device")]
    NoKernels(&'static str),
    /// The stacked height is outside OpenVM's range.
    #[error("--log-stacked-height {given} is not between {min} and {max}")]
    HeightOutOfRange {
        /// The logarithm that was given.
        given: usize,
        /// The least one allowed.
        min: usize,
        /// The greatest one allowed.
        max: usize,
    },
    /// The stacked height contradicts parameters that the config spells out.
    #[error(
        "--log-stacked-height {given} contradicts the config's own system_params, which say \
         {configured}; leave out one or the other"
    )]
    HeightConflict {
        /// The logarithm that was given.
        given: usize,
        /// The config's.
        configured: usize,
    },
    /// A trace is taller than the stacked height.
    #[error("{air} has 2^{needed} rows; pass --log-stacked-height {needed} or more, not {given}")]
    TraceTooTall {
        /// The AIR of the trace.
        air: String,
        /// The logarithm of its height.
        needed: usize,
        /// The logarithm of the stacked height.
        given: usize,
    },
    /// Not even the shortest segment stays within the limit on its memory.
    #[error(
        "the shortest segment needs {needed}; raise --segment-max-memory from {given}, which by default follows the device memory that is free, or --max-device-memory"
    )]
    SegmentsTooSmall {
        /// OpenVM's estimate for that segment.
        needed: ByteSize,
        /// The limit.
        given: ByteSize,
    },
    /// The guest ended with an exit code other than zero.
    #[error("the guest exited with code {0}, so there is nothing to prove")]
    GuestExited(u32),
    /// The guest has done what no proof can contain.
    #[error(
        "the guest fails at pc {pc:#x}{}: {cause}; fix the guest, or the input or config that leads it there",
        function.as_ref().map(|it| format!(", in {}", it.escape_debug())).unwrap_or_default()
    )]
    GuestFault {
        /// The instruction.
        pc: u32,
        /// The function that it is in, if the ELF has symbols.
        function: Option<String>,
        /// What it did, and at which address.
        cause: String,
    },
    /// The guest has not ended within the instructions that it was allowed.
    #[error(
        "the guest has not ended after {limit} instructions; raise --max-instructions if it should run longer"
    )]
    TooManyInstructions {
        /// The instructions that it was allowed.
        limit: u64,
    },
    /// The guest read past the end of its input.
    #[error("the guest reads more than --input gives it (at pc {pc:#x})")]
    InputExhausted {
        /// The instruction that read.
        pc: u32,
    },
    /// The program has an instruction that the config does not enable.
    #[error(
        "the program has an instruction that the VM config lacks ({0}); add that, or pass the \
         openvm.toml that the program was built for with --config"
    )]
    UnknownInstruction(String),
    /// The run's [`Cancellation`](crate::Cancellation) was used.
    #[error("the run was cancelled")]
    Cancelled,
    /// A step of OpenVM failed.
    #[error("cannot {action}: {cause}")]
    OpenVm {
        /// The step.
        action: &'static str,
        /// What OpenVM said.
        cause: String,
    },
    /// Kernels could not be compiled for a card that this machine need not have.
    #[error(transparent)]
    NotCompiled(vortica::device::Error),
    /// Vortica's prover failed.
    #[error("proving failed: {0}")]
    Proving(Box<dyn std::error::Error + Send + Sync>),
    /// A worker in another process has failed, or the way to it has.
    #[error("{0}")]
    Run(Box<dyn std::error::Error + Send + Sync>),
    /// OpenVM's chips made traces that no proof exists for.
    #[error(
        "segment {segment} cannot be proved, since the program does what OpenVM's constraints forbid, \
         or a chip has a bug:\n{diagnosis}"
    )]
    InvalidWitness {
        /// The first such segment.
        segment: usize,
        /// What the diagnosis has found in the segment's traces.
        diagnosis: vortica::Diagnosis,
    },
    /// A segment's witness is invalid, as the CPU prover finds. That prover has no diagnosis.
    #[error(
        "segment {segment} cannot be proved, since the program does what OpenVM's constraints forbid, or a chip \
         has a bug; `vortica check` names the constraint, on a GPU or with --device emulated"
    )]
    UndiagnosedWitness {
        /// The first such segment.
        segment: usize,
    },
    /// A proof that was just made does not verify.
    #[error(
        "the prover made an invalid proof ({0}); `vortica check` on a GPU tests the traces, and if they pass, please report this"
    )]
    InvalidProofMade(String),
    /// The workers' proof is valid and of the program, but of another run than this process has executed.
    #[error(
        "the proof reveals 0x{}, and this process's own execution 0x{}, so a worker has proved another input; \
         check the workers and their server",
        hex::encode(proved),
        hex::encode(executed)
    )]
    OtherRun {
        /// The public values in the proof.
        proved: Vec<u8>,
        /// The public values that the guest has revealed here.
        executed: Vec<u8>,
    },
    /// Vortica has panicked.
    #[error("a bug in vortica, which we ask you to report: {0}")]
    Bug(String),
    /// The proof is for another stacked height.
    #[error(
        "the proof was made with --log-stacked-height {made}, not {given}; verify with the same"
    )]
    OtherHeight {
        /// The logarithm that the proof's shape implies.
        made: usize,
        /// The verifier's.
        given: usize,
    },
    /// The proof is for another VM.
    #[error(
        "the proof is for a VM of {made} AIRs, and this one has {given}; pass the --config that \
         it was made with"
    )]
    OtherConfig {
        /// The number of AIRs in the proof.
        made: usize,
        /// The number in the verifier's config.
        given: usize,
    },
    /// An aggregated proof is valid, but over segments that were proved under another key.
    #[error(
        "the proof is for another VM config or stacked height; pass the --config and \
         --log-stacked-height that it was made with"
    )]
    OtherAppKey,
    /// The verifier rejects the proof.
    #[error("the proof is invalid: it is damaged, or was made with another --config ({0})")]
    InvalidProof(String),
    /// The proof is valid, but of another program.
    #[error(
        "the proof is of another program, or was made with another --config or \
         --log-stacked-height: it commits to {made}, and this program to {given}"
    )]
    OtherProgram {
        /// The commitment in the proof.
        made: ExeCommit,
        /// The commitment to the verifier's program.
        given: ExeCommit,
    },
}

impl Error {
    pub(crate) fn guest_fault(pc: u32, cause: impl Into<String>) -> Self {
        Self::GuestFault {
            pc,
            function: None,
            cause: cause.into(),
        }
    }

    /// What a panic of Vortica's own code, while it tried to do `action`, amounts to.
    pub fn from_panic(action: &'static str, payload: &(dyn Any + Send)) -> Self {
        if is_exhaustion(payload) {
            return Self::OutOfHostMemory(action);
        }
        Self::Bug(describe_panic(payload))
    }

    /// A failure of Vortica's prover or of its device.
    pub fn proving(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Proving(Box::new(cause))
    }
}

impl From<vortica::Error> for Error {
    fn from(error: vortica::Error) -> Self {
        match error {
            vortica::Error::UnbalancedBus => Self::InvalidProofMade("a bus is unbalanced".into()),
            other => Self::proving(other),
        }
    }
}
