//! The command line.

use std::{num::NonZeroUsize, path::PathBuf};

use bytesize::ByteSize;
use clap::{Parser, ValueEnum, value_parser};

/// Times Vortica and openvm-cuda-backend on the same traces, and verifies every proof.
#[derive(Parser)]
#[command(version, args_override_self = true)]
pub struct Args {
    /// The guest: an ELF or a .vmexe.
    #[arg(required_unless_present = "synthetic")]
    pub program: Option<PathBuf>,
    /// Prove 600 seeded AIRs, with 2^4 to 2^12 rows each, in place of a guest.
    #[arg(long, conflicts_with_all = ["program", "config", "input", "input_file", "segment_max_memory"])]
    pub synthetic: bool,
    /// The guest's openvm.toml [default: RV32IM].
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Hex that starts with 01 (bytes) or 02 (field elements), or a JSON file with an `input`
    /// array of those.
    #[arg(long)]
    pub input: Option<String>,
    /// A file whose bytes are one item, after those of --input.
    #[arg(long, value_name = "FILE")]
    pub input_file: Option<PathBuf>,
    /// Use the stock app parameters for this height [default: the config's; 21 for --synthetic].
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(12..=24))]
    pub log_stacked_height: Option<u8>,
    /// The device memory that segments are cut to fit, such as 3GiB [default: 15GiB].
    #[arg(long, value_name = "BYTES")]
    pub segment_max_memory: Option<ByteSize>,
    /// Timed proofs of each segment by each prover. The median is reported.
    #[arg(long, value_name = "N", default_value = "5")]
    pub runs: NonZeroUsize,
    /// Measure only the first N segments.
    #[arg(long, value_name = "N")]
    pub segments: Option<NonZeroUsize>,
    /// Vortica's generated kernels [default: blocking, or background with --cold].
    #[arg(long, value_enum)]
    generated: Option<Generated>,
    /// Make both provers recompute the codeword for WHIR.
    #[arg(long)]
    pub no_codeword_cache: bool,
    /// Time only Vortica's first proof, from loading the key with an empty kernel cache.
    #[arg(long, conflicts_with_all = ["runs", "segments", "trace"])]
    pub cold: bool,
    /// Change one cell of the first segment, and time its diagnosis in place of any proof.
    #[arg(long, conflicts_with_all = ["runs", "segments", "trace", "cold", "json"])]
    pub wrong_cell: bool,
    /// Write a Perfetto timeline of one more proof of each segment, and print kernel totals.
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Leave the incumbent's prover out.
    #[arg(long)]
    pub vortica_only: bool,
    /// The program's name in the report [default: the file's].
    #[arg(long)]
    name: Option<String>,
    /// Print JSON, and the tables on standard error.
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Generated {
    /// Interpret until they are ready.
    Background,
    /// Only interpret.
    Never,
    /// Wait for them in the untimed first proof.
    Blocking,
}

impl Args {
    pub fn generated(&self) -> Generated {
        let default = if self.cold {
            Generated::Background
        } else {
            Generated::Blocking
        };
        self.generated.unwrap_or(default)
    }

    pub fn times_incumbent(&self) -> bool {
        !self.vortica_only && !self.cold
    }

    pub fn name(&self) -> String {
        let stem = self.program.as_ref().and_then(|path| path.file_stem());
        let default = stem.map_or("synthetic".into(), |stem| {
            stem.to_string_lossy().into_owned()
        });
        self.name.clone().unwrap_or(default)
    }
}
