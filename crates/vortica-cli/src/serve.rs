//! `vortica serve`.

use std::{
    env,
    fs::{self, File},
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use bytesize::ByteSize;
use clap::{Args, value_parser};
use vortica_cluster::Client;
use vortica_runtime::{ChildProcesses, Restarts};
use vortica_server::{Provers, Server, Settings, Token};

use crate::{
    Error, Result,
    args::SecurityArg,
    cluster::args::{HEADING, LoginArgs, address},
    console::send_prints_to,
    devices::{Devices, PoolArgs},
};

const TOKEN: &str = "VORTICA_TOKEN";
const LIMITS: &str = "Limits";

#[derive(Args)]
pub struct ServeArgs {
    /// Any other address than loopback needs a token
    #[arg(long, value_name = "[ADDRESS:]PORT", default_value = "127.0.0.1:8464", value_parser = address)]
    listen: SocketAddr,
    /// Where programs, requests and proofs are stored [default: vortica in the user's data folder]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// A file with the bearer token that clients must show [default: the variable VORTICA_TOKEN, or none]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// auto, cuda, cuda:N, cpu or emulated; or all, or a list such as cuda:0,cuda:2
    #[arg(long, env = "VORTICA_DEVICE", default_value = "auto", value_parser = Devices::parse)]
    device: Devices,
    #[command(flatten)]
    pool: PoolArgs,
    /// Cut segments that take at most this much memory to prove [default: cut where it costs least]
    #[arg(long, value_name = "SIZE")]
    segment_max_memory: Option<ByteSize>,
    #[command(flatten)]
    security: SecurityArg,
    /// Of an input, or of a program with its config
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = body_size, help_heading = LIMITS)]
    max_body: u64,
    /// Requests that wait or are being proved
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..), help_heading = LIMITS)]
    max_queue: u64,
    /// Programs that are registered
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = LIMITS)]
    max_programs: usize,
    /// A request fails if its guest has not ended after this many
    #[arg(long, value_name = "N", default_value_t = 10_000_000_000, help_heading = LIMITS)]
    max_instructions: u64,
    /// Refuse new work that would leave less on the disk
    #[arg(long, value_name = "SIZE", default_value = "256MiB", help_heading = LIMITS)]
    min_free_disk: ByteSize,
    /// Remove a request and its proof so long after it has ended, such as 90min
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = humantime::parse_duration, help_heading = LIMITS)]
    keep_results: Duration,
    /// Have the workers of this server prove, such as nats://127.0.0.1:4222
    #[arg(long, value_name = "URL", help_heading = HEADING, conflicts_with_all = ["threads", "max_device_memory"])]
    nats: Option<String>,
    #[command(flatten)]
    login: LoginArgs,
}

fn body_size(text: &str) -> std::result::Result<u64, String> {
    match text.parse::<ByteSize>()? {
        size if size > ByteSize::mib(900) => Err("the store takes at most 900MiB".into()),
        size => Ok(size.as_u64()),
    }
}

/// SQLite and zstd allocate with glibc, which would spread the requests' threads over eight arenas a core. Every arena
/// keeps the most that it has held, so the process would grow for hundreds of requests. It has to come before any thread
/// starts.
pub fn limit_arenas() {
    // SAFETY: it takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 4)
    };
}

pub fn run(mut args: ServeArgs) -> Result<()> {
    // Guests are untrusted, and could fill or forge the log.
    send_prints_to(File::options().write(true).open("/dev/null")?)?;
    let data_dir = (args.data_dir.clone()).or_else(|| Some(dirs::data_dir()?.join("vortica")));
    let settings = Settings {
        data_dir: data_dir
            .ok_or_else(|| Error::input("this user has no home folder; pass --data-dir"))?,
        token: args.token()?,
        max_body: args.max_body,
        max_queue: args.max_queue,
        max_programs: args.max_programs,
        max_instructions: args.max_instructions,
        min_free_disk: args.min_free_disk.as_u64(),
        keep_results: args.keep_results,
        segment_max_memory: args.segment_max_memory.map(|it| it.as_u64()),
        min_security_bits: args.security.minimum()?,
    };
    let server = Server::bind(args.listen, settings)?;
    Ok(server.run(args.start_provers()?)?)
}

impl ServeArgs {
    fn token(&self) -> Result<Option<Token>> {
        let text = match &self.token_file {
            Some(path) => {
                let unreadable = |cause| vortica_vm::Error::Read {
                    path: path.clone(),
                    cause,
                };
                Some(fs::read_to_string(path).map_err(unreadable)?)
            }
            None => env::var_os(TOKEN).map(|it| it.to_string_lossy().into_owned()),
        };
        Ok(text.as_deref().map(Token::new).transpose()?)
    }

    fn start_provers(&mut self) -> Result<Provers> {
        if let Some(urls) = &self.nats {
            let mut client = Client::connect(&self.login.server(urls), "vortica serve")?;
            client.ignore_interrupts();
            return Ok(Provers::Cluster(Arc::new(client)));
        }
        self.device.settle_auto()?;
        let mut commands = self.pool.children(&self.device.names()?)?;
        for command in &mut commands {
            // Ctrl-C drains the service, and so must not reach the processes that finish its work.
            command.process_group(0).env_remove(TOKEN);
        }
        Ok(Provers::Children(Arc::new(ChildProcesses::start(
            commands,
            Restarts::Forever,
        )?)))
    }
}
