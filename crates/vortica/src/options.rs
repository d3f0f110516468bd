//! What a user can set.

use std::{fmt, ops::RangeInclusive, str::FromStr, sync::Arc};

use vortica_device::{Target, Timeline};

use crate::{Error, shared_memory::SharedMemory};

/// The settings of an engine. None of them changes a byte of a proof.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where to prove.
    pub device: DeviceChoice,
    /// Whether a commitment keeps its codeword until WHIR opens it. Dropping it saves blowup times
    /// the size of the traces, and costs a third of a second NTT.
    pub keep_codeword: bool,
    /// Whether GKR keeps those leaves of its tree that are slow to recompute, which are the ones of
    /// long messages. Dropping one saves 16 bytes, and five passes then compute it.
    pub keep_leaves: bool,
    /// The most bytes that this process may hold on the device while a proof runs: its traces, keys
    /// and commitments, and the working memory of every proof under way. To stay within that, or
    /// within what the card has free, a proof drops the leaves, the codeword or both.
    pub max_device_memory: Option<u64>,
    /// The working memory that one proof aims to stay within, in bytes. It keeps only as much of
    /// the leaves and the codeword as that allows, and takes more only where it has nothing to drop.
    pub working_memory: Option<u64>,
    /// When constraints run as kernels generated for their AIR.
    pub generated_kernels: GeneratedKernels,
    /// Where to record the time of each stage and kernel.
    pub timeline: Option<Timeline>,
    /// Size thresholds.
    pub tuning: Tuning,
    /// Working memory that this engine's proofs share with those of others.
    #[doc(hidden)]
    pub shared_memory: Option<Arc<SharedMemory>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: DeviceChoice::Auto,
            keep_codeword: true,
            keep_leaves: true,
            max_device_memory: None,
            working_memory: None,
            generated_kernels: GeneratedKernels::Background,
            timeline: None,
            tuning: Tuning::default(),
            shared_memory: None,
        }
    }
}

/// A device, spelled `auto`, `cuda`, `cuda:N` or `emulated`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first CUDA card. It is an error if there is none.
    #[default]
    Auto,
    /// The CUDA card with this number.
    Cuda(u32),
    /// The card's kernels, run on the CPU for tests. Needs the cargo feature `emulator`.
    Emulated,
}

impl DeviceChoice {
    /// The device that `VORTICA_DEVICE` names, or `Auto` if that is unset or empty.
    pub fn from_env() -> Result<Self, Error> {
        match std::env::var_os("VORTICA_DEVICE") {
            Some(name) if !name.is_empty() => name.to_string_lossy().parse(),
            _ => Ok(Self::Auto),
        }
    }

    /// The device layer's name for it.
    pub fn target(self) -> Target {
        match self {
            Self::Auto => Target::Cuda(0),
            Self::Cuda(ordinal) => Target::Cuda(ordinal),
            Self::Emulated => Target::Emulated,
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda(0)),
            "emulated" => Ok(Self::Emulated),
            other => other
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::Cuda)
                .ok_or_else(|| Error::UnknownDevice(name.to_owned())),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Emulated => f.write_str("emulated"),
        }
    }
}

/// What a proof does about an AIR with enough work to repay a kernel of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GeneratedKernels {
    /// Compile the kernel in the background, and interpret until it is ready. The emulated device
    /// only interprets, since compiling there would take the cores that prove.
    #[default]
    Background,
    /// Always interpret.
    Never,
    /// Wait for the kernel.
    Blocking,
}

/// Size thresholds. The defaults are measured on an H100.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The most levels in a pass over the NTT's small tiles other than the last, up to the kernel's 8.
    /// Fewer only adds passes.
    pub(crate) ntt_levels: usize,
    /// A GKR sumcheck moves to the host once this many variables are left. More saves round trips
    /// and costs host time. At least 1.
    pub(crate) host_variables: usize,
    /// Padding is skipped in tiles of 2^this rows. Smaller tiles skip more, and need longer tables. At least
    /// 8, and 4 more than `host_variables`.
    pub(crate) log_padding_tile: usize,
    /// The terms of a message up to which GKR computes its denominators in each pass, in place of storing them. It is
    /// for a card whose memory is a third as fast as an H100's, by the count of bytes.
    pub(crate) leaf_terms: usize,
    /// The same on a data-centre card, which is told by its fast FP64 unit.
    pub(crate) leaf_terms_with_fast_memory: usize,
    /// Grinding of up to this many bits stays on the host, where it beats a round trip.
    pub(crate) host_grinding_bits: usize,
    /// How many warps' worth of work a sum is cut into, for each multiprocessor. More evens out the
    /// load, and costs atomic additions.
    pub(crate) strips_per_multiprocessor: usize,
    /// Operations in a chunk of base-field code. Larger chunks share more, and need more registers.
    pub(crate) base_chunk: usize,
    /// Operations in a chunk of extension-field code, which sets the latency of the last rounds.
    pub(crate) extension_chunk: usize,
    /// The interpreter's registers, in shared memory. More means fewer spills and fewer warps.
    pub(crate) registers: u32,
    /// The base-field operations in a round from which an interpreter's thread takes all three points
    /// of a line. That halves the work, and lengthens the longest task.
    pub(crate) line_work: usize,
    /// Device memory for the interpreter's spills. Less limits the warps that run at once.
    pub(crate) spill_bytes: usize,
    /// The base-field operations from which a program gets generated kernels. Below it, their
    /// extra launches cost more than they save.
    pub(crate) generated_work: usize,
    /// The base-field operations in one generated module. More saves launches; fewer compiles in
    /// parallel and fits the instruction cache.
    pub(crate) module_size: usize,
    /// The most operations in an extension-field program that gets generated kernels. Such code
    /// compiles 25 times as slowly as base-field code, and gains less.
    pub(crate) generated_extension_size: usize,
    /// The memory for round 0's cosets. Traces that do not fit are extended in batches, which costs
    /// launches.
    pub(crate) coset_bytes: RangeInclusive<usize>,
    /// The columns that one thread of the reduction combines. Fewer gives wide, short traces more
    /// threads, and costs memory.
    pub(crate) combined_columns: usize,
    /// The words of a dropped codeword that are recomputed at a time, within the memory that other stages leave. More
    /// saves launches.
    pub(crate) recomputed_words: RangeInclusive<usize>,
    /// A codeword that is not kept is hashed 2^this rows at a time, or a coset if that is longer. Fewer rows save
    /// memory, and have the traces read more often.
    pub(crate) log_hashed_rows: usize,
    /// The blocks of eight columns that it is hashed in at a time. More saves loading and storing the sponges.
    pub(crate) hashed_blocks: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            ntt_levels: 8,
            host_variables: 6,
            log_padding_tile: 12,
            leaf_terms: 4,
            leaf_terms_with_fast_memory: 2,
            host_grinding_bits: 5,
            strips_per_multiprocessor: 256,
            base_chunk: 400,
            extension_chunk: 128,
            registers: 8,
            line_work: 1 << 27,
            spill_bytes: 112 << 20,
            generated_work: 1 << 25,
            module_size: 3000,
            generated_extension_size: 400,
            coset_bytes: 64 << 20..=2 << 30,
            combined_columns: 256,
            recomputed_words: 1 << 24..=1 << 29,
            log_hashed_rows: 24,
            hashed_blocks: 2,
        }
    }
}

impl Tuning {
    /// Tiny thresholds, under which small proofs take the paths of large ones. For tests.
    pub fn small() -> Self {
        Self {
            ntt_levels: 2,
            host_variables: 1,
            log_padding_tile: 8,
            leaf_terms: 3,
            leaf_terms_with_fast_memory: 3,
            host_grinding_bits: 0,
            strips_per_multiprocessor: 2,
            base_chunk: 24,
            extension_chunk: 16,
            registers: 2,
            line_work: 1 << 13,
            spill_bytes: 0,
            generated_work: 1 << 10,
            module_size: 1000,
            generated_extension_size: 400,
            coset_bytes: 0..=0,
            combined_columns: 3,
            recomputed_words: 0..=0,
            log_hashed_rows: 0,
            hashed_blocks: 2,
        }
    }
}
