//! The command line of `serve`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use clap::{Args, value_parser};

use super::{
    SecurityArg,
    chain::EvmArgs,
    cluster::{HEADING, LoginArgs, address},
};
use crate::devices::{Devices, PoolArgs};

const LIMITS: &str = "Limits";

#[derive(Args)]
pub struct ServeArgs {
    /// Any other address than loopback needs a token
    #[arg(long, value_name = "[ADDRESS:]PORT", default_value = "127.0.0.1:8464", value_parser = address)]
    pub listen: SocketAddr,
    /// Where programs, requests and proofs are stored [default: vortica in the user's data folder]
    #[arg(long, value_name = "FOLDER")]
    pub data_dir: Option<PathBuf>,
    /// A file with the bearer token that clients must show [default: the variable VORTICA_TOKEN, or none]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Also serve the metrics here, without the token [default: 127.0.0.1:9464]
    #[arg(long, value_name = "[ADDRESS:]PORT", num_args = 0..=1, default_missing_value = "9464", value_parser = address)]
    pub metrics: Option<SocketAddr>,
    /// auto, cuda, cuda:N, cpu or emulated; or all, or a list such as cuda:0,cuda:2
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto", value_parser = Devices::parse)]
    pub device: Devices,
    #[command(flatten)]
    pub pool: PoolArgs,
    /// Cut segments that take at most this much memory to prove [default: cut where it costs least]
    #[arg(long, value_name = "SIZE")]
    pub segment_max_memory: Option<ByteSize>,
    #[command(flatten)]
    pub security: SecurityArg,
    /// Of an input, or of a program with its config
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = body_size, help_heading = LIMITS)]
    pub max_body: u64,
    /// Requests that wait or are being proved
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..), help_heading = LIMITS)]
    pub max_queue: u64,
    /// Programs that are registered
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = LIMITS)]
    pub max_programs: usize,
    /// A request fails if its guest has not ended after this many
    #[arg(long, value_name = "N", default_value_t = 10_000_000_000, help_heading = LIMITS)]
    pub max_instructions: u64,
    /// Of the service's own process. Loaded programs take up to half, and no further request starts beyond all of it [default: a
    /// quarter of the host's or the cgroup's]
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_memory: Option<ByteSize>,
    /// Refuse new work that would leave less on the disk
    #[arg(long, value_name = "SIZE", default_value = "256MiB", help_heading = LIMITS)]
    pub min_free_disk: ByteSize,
    /// Remove a request and its proof so long after it has ended, such as 90min
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = humantime::parse_duration, help_heading = LIMITS)]
    pub keep_results: Duration,
    /// Have the workers of this server prove, such as nats://127.0.0.1:4222
    #[arg(long, value_name = "URL", help_heading = HEADING, conflicts_with_all = ["threads", "max_device_memory"])]
    pub nats: Option<String>,
    #[command(flatten)]
    pub login: LoginArgs,
    #[command(flatten)]
    pub evm: EvmArgs,
}

fn body_size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>()? {
        size if size > ByteSize::mib(900) => Err("the store takes at most 900MiB".into()),
        size => Ok(size.as_u64()),
    }
}
