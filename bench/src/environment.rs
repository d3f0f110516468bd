//! Settings that must be in the environment before `main`.
//!
//! The incumbent's pool reads its variables, and starts CUDA, from a static constructor. When some
//! are missing, this process only runs itself again with them.

use std::{
    env,
    process::{Command, ExitStatus},
};

use eyre::{Result, WrapErr};

use crate::args::Args;

/// 40 GiB preallocated in pages of 4 MiB, as operators run the incumbent.
const POOL: [(&str, &str); 2] = [("VPMM_PAGE_SIZE", "4194304"), ("VPMM_PAGES", "10240")];

/// Set in the second process.
const PREPARED: &str = "VORTICA_BENCH_PREPARED";

/// Returns how the second process ended, or `None` if this one is to do the work.
pub fn run_again_if_needed(args: &Args) -> Result<Option<ExitStatus>> {
    let pool_is_missing = args.times_incumbent() && env::var_os("VPMM_PAGES").is_none();
    if env::var_os(PREPARED).is_some() || !(pool_is_missing || args.cold) {
        return Ok(None);
    }
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(PREPARED, "1");

    let empty_cache = args.cold.then(tempfile::tempdir).transpose()?;
    if let Some(folder) = &empty_cache {
        // NVRTC's own cache is the driver's. This process still holds any pool that it was given.
        command
            .env("VORTICA_CACHE_DIR", folder.path())
            .env("CUDA_CACHE_DISABLE", "1");
        command.env_remove("VPMM_PAGES");
    } else {
        command.envs(
            POOL.into_iter()
                .filter(|(name, _)| env::var_os(name).is_none()),
        );
    }
    command
        .status()
        .map(Some)
        .wrap_err("cannot run the benchmark with its environment")
}
