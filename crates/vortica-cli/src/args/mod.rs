//! The command line.

pub mod chain;
pub mod cluster;
pub mod serve;

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use vortica_openvm::Arity;

use self::{
    chain::{DeferralsArgs, ProveEvmArgs, ProveRootArgs, VerifyEvmArgs, VerifyRootArgs},
    cluster::{HEADING, LoginArgs, ServerArgs, WorkerArgs},
};
use crate::{
    devices::{ChildArgs, Choice, Devices, PoolArgs},
    input::InputArgs,
};

const KEY_FILES: &str = "OpenVM's files, none of which is needed";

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
    /// Run a program without proving, and print its public values and its size; needs no GPU
    Run(ExecuteArgs),
    /// Prove the requests that come over HTTP, with programs and keys kept loaded
    Serve(serve::ServeArgs),
    /// Run a program and prove the run
    #[command(subcommand)]
    Prove(Box<Prove>),
    /// Check a proof of a program, and print its public values
    #[command(subcommand)]
    Verify(Verify),
    /// Run a program and test every constraint and bus of its traces, without proving
    Check(CheckArgs),
    /// Show what a guest needs to verify these proofs: their commitments, and a table for its config
    Deferrals(DeferralsArgs),
    /// Write the keys of a config, and the commitments of a program, as OpenVM's files
    Keygen(KeygenArgs),
    /// Compile every kernel for a config ahead of time, into the cache on disk
    Prepare(PrepareArgs),
    /// Prove jobs from a NATS server, for clients that run `prove --nats`
    Worker(WorkerArgs),
    /// Show the workers and the runs of a NATS server
    Status(ServerArgs),
    /// Show the cards, driver and NVRTC found, and how to get what is missing
    Doctor,
    /// Download NVRTC, the kernel compiler, unless one that suits this machine is found
    FetchNvrtc(crate::fetch_nvrtc::FetchArgs),
    /// Prove on one device for a command that has several, and has started this
    #[command(hide = true)]
    Child(ChildArgs),
}

#[derive(Subcommand)]
pub enum Prove {
    /// Make an app proof: one STARK for each segment of the run
    App(ProveArgs),
    /// Make an aggregated proof: one STARK for the whole run
    Stark(ProveStarkArgs),
    /// Make a root proof: a STARK of the aggregated proof, which halo2's circuit verifies
    Root(ProveRootArgs),
    /// Make an EVM proof: a SNARK of the root proof, which OpenVM's contract verifies
    Evm(ProveEvmArgs),
}

impl Prove {
    pub fn common(&self) -> &ProveArgs {
        match self {
            Self::App(args) => args,
            Self::Stark(args) => &args.common,
            Self::Root(args) => &args.stark.common,
            Self::Evm(args) => &args.root.stark.common,
        }
    }

    pub fn common_mut(&mut self) -> &mut ProveArgs {
        match self {
            Self::App(args) => args,
            Self::Stark(args) => &mut args.common,
            Self::Root(args) => &mut args.stark.common,
            Self::Evm(args) => &mut args.root.stark.common,
        }
    }

    /// The arguments of the root, if the proof has one.
    pub fn root(&self) -> Option<&ProveRootArgs> {
        match self {
            Self::App(_) | Self::Stark(_) => None,
            Self::Root(args) => Some(args),
            Self::Evm(args) => Some(&args.root),
        }
    }

    /// The arguments of aggregation, if the proof has any.
    pub fn stark(&self) -> Option<&ProveStarkArgs> {
        match self {
            Self::Stark(args) => Some(args),
            other => other.root().map(|it| &it.stark),
        }
    }
}

#[derive(Subcommand)]
pub enum Verify {
    /// Check an app proof; needs no GPU
    App(VerifyAppArgs),
    /// Check an aggregated proof; needs no GPU
    Stark(VerifyStarkArgs),
    /// Check a root proof; needs no GPU
    Root(VerifyRootArgs),
    /// Have the contract check an EVM proof; needs vortica-evm, and no GPU
    Evm(VerifyEvmArgs),
}

#[derive(Args)]
pub struct ProgramArgs {
    /// A RISC-V ELF or a .vmexe
    #[arg(required_unless_present = "exe")]
    program: Option<PathBuf>,
    /// PROGRAM, as cargo openvm takes it
    #[arg(long, value_name = "FILE", conflicts_with = "program")]
    exe: Option<PathBuf>,
    #[command(flatten)]
    pub config: ConfigArgs,
}

impl ProgramArgs {
    pub fn path(&self) -> &Path {
        self.given().expect("clap demands one of the two")
    }

    /// The program's path, which only `verify` can do without.
    pub fn given(&self) -> Option<&Path> {
        self.program.as_deref().or(self.exe.as_deref())
    }
}

/// A program and a proof of it.
#[derive(Args)]
pub struct Subject {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// The proof's file [default: NAME.KIND.proof here, such as NAME.stark.proof, for a PROGRAM
    /// called NAME.elf]
    #[arg(long, value_name = "FILE")]
    pub proof: Option<PathBuf>,
}

impl Subject {
    pub fn proof_path(&self, ending: &str) -> PathBuf {
        self.proof
            .clone()
            .unwrap_or_else(|| named_after(self.program.path(), ending))
    }
}

/// A file name of the stem of `program`, and `ending`.
pub fn named_after(program: &Path, ending: &str) -> PathBuf {
    let mut name = program.file_stem().unwrap_or_default().to_owned();
    name.push(ending);
    name.into()
}

#[derive(Args)]
pub struct ConfigArgs {
    /// An openvm.toml [default: the one beside PROGRAM, or the config in --app-pk, or that of the
    /// Cargo project that built PROGRAM, or else RV32IM with input and output]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Stack the traces in columns of 2^N rows; less is faster for small programs [default: the
    /// config's, or 24]
    #[arg(long, value_name = "N")]
    pub log_stacked_height: Option<usize>,
    #[command(flatten)]
    pub security: SecurityArg,
    /// An app.pk, which must be the config's
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub app_pk: Option<PathBuf>,
    /// An app.vk, which must be the config's
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub app_vk: Option<PathBuf>,
}

impl ConfigArgs {
    /// Whether any argument says what the config is. A verifying key does not.
    pub fn names_config(&self) -> bool {
        self.config.is_some() || self.app_pk.is_some() || self.log_stacked_height.is_some()
    }
}

#[derive(Args, Clone, Copy)]
pub struct SecurityArg {
    /// Make and accept no proof under parameters that give fewer bits of security; OpenVM's own
    /// give 100 [default: VORTICA_MIN_SECURITY_BITS, or 100]
    #[arg(long, value_name = "N")]
    min_security_bits: Option<u32>,
}

impl SecurityArg {
    pub fn minimum(self) -> Result<u32, vortica_openvm::Error> {
        vortica_openvm::min_security_bits(self.min_security_bits)
    }
}

#[derive(Args)]
pub struct AggregationKeyArgs {
    /// An agg_prefix.pk, which must be the config's; its parameters replace OpenVM's
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub agg_prefix_pk: Option<PathBuf>,
    /// An internal_recursive.pk, which must fit the other keys
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub agg_pk: Option<PathBuf>,
    /// An internal_recursive.vk, which must fit the other keys
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub agg_vk: Option<PathBuf>,
}

#[derive(Args)]
pub struct DeviceArg {
    /// auto, cuda, cuda:N, cpu or emulated
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto")]
    pub device: Choice,
}

/// How to execute a program and cut its run.
#[derive(Args)]
pub struct GuestArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// An aggregated proof that the guest verifies by a deferral; repeat it in the order in which the
    /// guest verifies them
    #[arg(long, value_name = "FILE")]
    pub child_proof: Vec<PathBuf>,
    /// Cut segments that take at most this much memory to prove, such as 3GiB [default: cut
    /// where it costs least, within what suits the card]
    #[arg(long, value_name = "SIZE")]
    pub segment_max_memory: Option<ByteSize>,
    /// Fail if the guest has not ended after this many instructions [default: no limit]
    #[arg(long, value_name = "N")]
    pub max_instructions: Option<u64>,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
}

/// How to execute a program, and where to make its traces.
#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub guest: GuestArgs,
    /// auto, cuda, cuda:N, cpu or emulated; or all, or a list such as cuda:0,cuda:2, for one child
    /// process each
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto", value_parser = Devices::parse)]
    pub device: Devices,
    #[command(flatten)]
    pub pool: PoolArgs,
}

#[derive(Args)]
pub struct ExecuteArgs {
    #[command(flatten)]
    pub program: ProgramArgs,
    #[command(flatten)]
    pub guest: GuestArgs,
    /// Also show the rows and cells of each AIR
    #[arg(long)]
    pub by_air: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub program: ProgramArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Args)]
pub struct ProveArgs {
    #[command(flatten)]
    pub subject: Subject,
    #[command(flatten)]
    pub run: RunArgs,
    /// Store each segment's proof here, so that the same command goes on after it was cut short
    #[arg(long, value_name = "FOLDER")]
    pub work_dir: Option<PathBuf>,
    /// Write a timeline of the run, with a row for each thread and stream, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Have the workers of this server prove, such as nats://127.0.0.1:4222
    #[arg(long, value_name = "URL", help_heading = HEADING,
        conflicts_with_all = ["work_dir", "threads", "trace", "max_device_memory"])]
    pub nats: Option<String>,
    #[command(flatten)]
    pub login: LoginArgs,
}

#[derive(Args)]
pub struct ProveStarkArgs {
    #[command(flatten)]
    pub common: ProveArgs,
    /// The most segments under a leaf, from 1 to 4
    #[arg(long, value_name = "N", default_value_t = Arity::MAX.leaf())]
    pub num_children_leaf: usize,
    /// Proofs under any other node, 2 or 3
    #[arg(long, value_name = "N", default_value_t = Arity::MAX.internal())]
    pub num_children_internal: usize,
}

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// A .commit.json, which must be the program's [without FILE: the one that keygen or cargo openvm
    /// has written for PROGRAM]
    #[arg(long, value_name = "FILE", num_args = 0..=1, help_heading = KEY_FILES)]
    pub app_commit: Option<Option<PathBuf>>,
}

#[derive(Args)]
#[command(
    mut_arg("program", |it| it.required_unless_present("app_commit")),
    mut_arg("app_commit", |it| it.help(
        "A .commit.json, which must be the program's. Without PROGRAM it is trusted, as is --app-vk [without FILE: \
         the one that keygen or cargo openvm has written]"
    )),
)]
pub struct VerifyAppArgs {
    #[command(flatten)]
    pub common: VerifyArgs,
}

#[derive(Args)]
#[command(mut_arg("program", |it| it.required_unless_present("app_baseline")))]
pub struct VerifyStarkArgs {
    #[command(flatten)]
    pub common: VerifyArgs,
    /// A .baseline.json, which must be the program's. Without PROGRAM it is trusted, as is --agg-vk
    #[arg(long, value_name = "FILE", help_heading = KEY_FILES)]
    pub app_baseline: Option<PathBuf>,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
}

#[derive(Args)]
pub struct KeygenArgs {
    /// A program, to use the openvm.toml beside it, and to write its .vmexe, .commit.json and
    /// .baseline.json too
    pub program: Option<PathBuf>,
    /// The folder for the files
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    pub output_dir: PathBuf,
    /// Leave out what only aggregated proofs need
    #[arg(long)]
    pub app_only: bool,
    /// Also write root.pk; the first time, --device proves a short run for the heights of its traces
    #[arg(long, conflicts_with = "app_only")]
    pub root: bool,
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub keys: AggregationKeyArgs,
    #[command(flatten)]
    pub device: DeviceArg,
}

#[derive(Args)]
pub struct PrepareArgs {
    /// A program, to use the openvm.toml beside it; the kernels do not depend on the program
    pub program: Option<PathBuf>,
    /// Also compile the kernels of aggregated proofs
    #[arg(long)]
    pub stark: bool,
    /// Also compile those, and the kernels of root proofs
    #[arg(long)]
    pub root: bool,
    /// Compile for these architectures, such as 89,90,120, and not for --device; needs no GPU
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = architecture)]
    pub cards: Vec<u32>,
    #[command(flatten)]
    pub config: ConfigArgs,
    #[command(flatten)]
    pub device: DeviceArg,
}

/// A card's architecture as NVIDIA's tools spell it: 89, 8.9 or sm_89.
fn architecture(text: &str) -> Result<u32, &'static str> {
    let digits = text.trim().to_ascii_lowercase().replace('.', "");
    let number = digits.trim_start_matches("sm_").parse().ok();
    number
        .filter(|it| (75..1000).contains(it))
        .ok_or("expected an architecture from 75 on, such as 89 for an RTX 4090")
}
