//! The command line.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use vortica_vm::{Config, DeviceRequest, Error};

/// Proves and verifies OpenVM programs on a GPU
#[derive(Parser)]
#[command(name = "vortica", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program and prove the run
    #[command(subcommand)]
    Prove(Prove),
    /// Check a proof of a program, and print its public values
    #[command(subcommand)]
    Verify(Verify),
    /// Compile every kernel for a config ahead of time, into the cache on disk
    Prepare(PrepareArgs),
    /// Show the cards, driver and NVRTC found, and how to get what is missing
    Doctor,
}

#[derive(Subcommand)]
pub enum Prove {
    /// Make an app proof: one STARK for each segment of the run
    App(ProveArgs),
}

#[derive(Subcommand)]
pub enum Verify {
    /// Check an app proof; needs no GPU
    App(Subject),
}

/// A program and a proof of it.
#[derive(Args)]
pub struct Subject {
    /// A RISC-V ELF or a .vmexe
    pub program: PathBuf,
    #[command(flatten)]
    pub config: ConfigArgs,
    /// The proof's file [default: NAME.app.proof here, for a PROGRAM called NAME.elf]
    #[arg(long, value_name = "FILE")]
    proof: Option<PathBuf>,
}

impl Subject {
    pub fn proof_path(&self) -> PathBuf {
        self.proof.clone().unwrap_or_else(|| {
            let mut name = self.program.file_stem().unwrap_or_default().to_owned();
            name.push(".app.proof");
            name.into()
        })
    }
}

#[derive(Args)]
pub struct ConfigArgs {
    /// An openvm.toml [default: the one beside PROGRAM, or else RV32IM with input and output]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Stack the traces in columns of 2^N rows; less is faster for small programs [default: the
    /// config's, or 24]
    #[arg(long, value_name = "N")]
    log_stacked_height: Option<usize>,
}

impl ConfigArgs {
    pub fn load(&self, program: Option<&Path>) -> Result<Config, Error> {
        let mut config = match (&self.config, program) {
            (Some(path), _) => Config::read(path)?,
            (None, Some(program)) => Config::beside(program)?,
            (None, None) => Config::default(),
        };
        if let Some(height) = self.log_stacked_height {
            config.set_log_stacked_height(height)?;
        }
        Ok(config)
    }
}

#[derive(Args)]
pub struct DeviceArg {
    /// auto, cuda, cuda:N, cpu or emulated
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto")]
    pub device: DeviceRequest,
}

#[derive(Args)]
pub struct ProveArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// Hex (01 then bytes, or 02 then little-endian field elements), or a JSON file with an "input"
    /// array of those; may be repeated
    #[arg(long, value_name = "HEX|FILE")]
    pub input: Vec<OsString>,
    #[command(flatten)]
    pub device: DeviceArg,
    /// Cut segments that take at most this much memory to prove, such as 3GiB [default: 15GiB]
    #[arg(long, value_name = "SIZE")]
    pub segment_max_memory: Option<ByteSize>,
    /// Write a timeline of stages and kernels, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Args)]
pub struct PrepareArgs {
    /// A program, to use the openvm.toml beside it; the kernels do not depend on the program
    pub program: Option<PathBuf>,
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub device: DeviceArg,
}
