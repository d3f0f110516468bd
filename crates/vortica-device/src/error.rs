//! What can go wrong, and what to do about it.

use crate::Version;

/// The result of a device operation.
pub type Result<T> = std::result::Result<T, Error>;

const MIB: u64 = 1 << 20;

/// A failure of the device layer. Messages name the cause and, where there is one, the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The CUDA driver is missing, too old, or cannot start.
    #[error(
        "no usable NVIDIA driver: {reason}; install driver 525 or newer and check that \
         `nvidia-smi` works (a container needs `--gpus all`)"
    )]
    NoDriver {
        /// What was found instead.
        reason: String,
    },
    /// The driver works but has no card of this number.
    #[error(
        "there is no CUDA card {index}: the driver shows {count}, numbered from 0; check \
         `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    NoSuchCard {
        /// The card asked for.
        index: u32,
        /// The number of visible cards.
        count: u32,
    },
    /// The card is older than any that the kernels are written for.
    #[error(
        "this card is sm_{sm}, and Vortica needs sm_75 or later, such as a T4 or any newer card"
    )]
    CardTooOld {
        /// The card's architecture.
        sm: u32,
    },
    /// No NVRTC library could be loaded.
    #[error(
        "NVRTC, the CUDA kernel compiler, is missing: {reason}; run `vortica fetch-nvrtc`, or install it with \
         `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for drivers before 580), from conda-forge \
         (`cuda-nvrtc`) or with the CUDA toolkit, or set VORTICA_NVRTC to libnvrtc or its folder"
    )]
    NoNvrtc {
        /// Where it was looked for, or why it did not load.
        reason: String,
    },
    /// NVRTC makes code that this driver cannot run.
    #[error(
        "NVRTC {nvrtc} is too new for a driver that supports CUDA {driver}; update the driver, \
         run `vortica fetch-nvrtc`, or install NVRTC {} and set VORTICA_NVRTC to it",
        driver.major
    )]
    NvrtcTooNew {
        /// The version of NVRTC.
        nvrtc: Version,
        /// The newest CUDA that the driver supports.
        driver: Version,
    },
    /// NVRTC is too old or too new for the card.
    #[error(
        "NVRTC {nvrtc} cannot compile for sm_{sm}, only for {supported:?}; run `vortica fetch-nvrtc`, or install a release of \
         NVRTC that supports this card and set VORTICA_NVRTC to it"
    )]
    UnsupportedArchitecture {
        /// The version of NVRTC.
        nvrtc: Version,
        /// The card's architecture.
        sm: u32,
        /// The architectures that this NVRTC has.
        supported: Vec<u32>,
    },
    /// The emulator's compiler cannot be run.
    #[error(
        "the emulated device needs a C++17 compiler, but `{program}` did not run: {reason}; \
         install g++ or clang++, or set CXX to one"
    )]
    NoCppCompiler {
        /// The program tried.
        program: String,
        /// Why it did not run.
        reason: String,
    },
    /// The emulator was asked for but not built in.
    #[error("this build has no emulated device; rebuild with the cargo feature `emulator`")]
    NoEmulator,
    /// The cache on disk cannot be used.
    #[error(transparent)]
    Cache(vortica_cache::Error),
    /// A source did not compile.
    #[error("the kernels of `{name}` did not compile:\n{log}")]
    Compile {
        /// The name of the source.
        name: String,
        /// The compiler's messages.
        log: String,
    },
    /// A module has no kernel of this name.
    #[error("`{module}` has no kernel named `{kernel}`")]
    NoSuchKernel {
        /// The name of the source.
        module: String,
        /// The kernel asked for.
        kernel: String,
    },
    /// The device cannot supply this much memory.
    #[error(
        "out of device memory: {} MiB requested, {} MiB free; stop other work on the device or \
         prove smaller segments",
        requested.div_ceil(MIB),
        free / MIB
    )]
    OutOfMemory {
        /// Bytes asked for.
        requested: u64,
        /// Bytes free on the device.
        free: u64,
    },
    /// Another library's [`Pool`](crate::Pool) failed, and not for want of memory.
    #[error("the pool of device memory failed: {0}; restart the process")]
    Pool(String),
    /// More was taken from an arena than it was made with.
    #[error("an arena of {capacity} bytes is too small: {needed} are needed")]
    ArenaExhausted {
        /// Bytes needed, with what was taken before.
        needed: usize,
        /// Bytes in the arena.
        capacity: usize,
    },
    /// A launch exceeds a limit of the device or of its kernel.
    #[error("the launch of `{kernel}` is too large: {requested} {what}, of at most {limit}")]
    LaunchTooLarge {
        /// The kernel.
        kernel: String,
        /// What there is too much of.
        what: &'static str,
        /// The amount asked for.
        requested: usize,
        /// The most allowed.
        limit: usize,
    },
    /// Work on the device failed. After an illegal access, a CUDA context stays unusable.
    #[error("device fault: {reason}; restart the process, and report a bug if it recurs")]
    Fault {
        /// What failed.
        reason: String,
    },
    /// The host refused a resource.
    #[error("could not {action}: {reason}")]
    Host {
        /// What was needed.
        action: &'static str,
        /// The system's answer.
        reason: String,
    },
    /// The caller broke a rule of this crate.
    #[error("invalid use of the device: {0}")]
    Misuse(String),
}

impl Error {
    pub(crate) fn host(action: &'static str, reason: impl ToString) -> Self {
        Self::Host {
            action,
            reason: reason.to_string(),
        }
    }
}

impl From<Error> for vortica_failure::Failure {
    fn from(error: Error) -> Self {
        Self::transient(error)
    }
}
