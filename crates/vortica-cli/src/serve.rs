//! `vortica serve`.

use std::{env, ffi::OsString, fs, os::unix::process::CommandExt, sync::Arc};

use vortica_cluster::Cluster;
use vortica_openvm::evm::EvmWorker;
use vortica_runtime::{ChildProcesses, Restarts, Workers};
use vortica_server::{Server, Settings, Token};

use crate::{Error, Result, args::serve::ServeArgs};

const TOKEN: &str = "VORTICA_TOKEN";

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
    let data_dir = args
        .data_dir
        .clone()
        .or_else(|| Some(dirs::data_dir()?.join("vortica")));
    let settings = Settings {
        data_dir: data_dir
            .ok_or_else(|| Error::input("this user has no home folder; pass --data-dir"))?,
        token: args.token()?,
        max_body: args.max_body,
        max_queue: args.max_queue,
        max_programs: args.max_programs,
        max_instructions: args.max_instructions,
        max_memory: args.max_memory.map(|it| it.as_u64()),
        min_free_disk: args.min_free_disk.as_u64(),
        keep_results: args.keep_results,
        segment_max_memory: args.segment_max_memory.map(|it| it.as_u64()),
        min_security_bits: args.security.minimum()?,
        evm: args.evm.files().map(EvmWorker::with_contract).transpose()?,
    };
    let server = Server::bind(args.listen, args.metrics, settings)?;
    Ok(server.run(args.start_workers()?)?)
}

impl ServeArgs {
    fn token(&self) -> Result<Option<Token>> {
        let text = match &self.token_file {
            Some(path) => {
                let unreadable = |cause| vortica_openvm::Error::Read {
                    path: path.clone(),
                    cause,
                };
                Some(fs::read(path).map_err(unreadable)?)
            }
            None => env::var_os(TOKEN).map(OsString::into_encoded_bytes),
        };
        Ok(text.as_deref().map(Token::new).transpose()?)
    }

    fn start_workers(&mut self) -> Result<Arc<dyn Workers>> {
        if let Some(urls) = &self.nats {
            let mut cluster =
                Cluster::connect_without_workers(&self.login.server(urls), "vortica serve")?;
            cluster.ignore_interrupts();
            return Ok(Arc::new(cluster));
        }
        self.device.settle_auto()?;
        let mut commands = self.pool.children(&self.device.list()?)?;
        for command in &mut commands {
            // Ctrl-C drains the service, and so must not reach the processes that finish its work.
            command.process_group(0).env_remove(TOKEN);
        }
        Ok(Arc::new(ChildProcesses::start(
            commands,
            Restarts::Forever,
        )?))
    }
}
