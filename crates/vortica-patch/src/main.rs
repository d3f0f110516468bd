//! The program behind `scripts/patch`.

mod entries;
mod error;
mod manifest;
mod resolution;
mod versions;
mod workspace;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;

use crate::{
    error::{Error, Result},
    resolution::version_and_source,
    workspace::{Workspace, at},
};

/// Puts Vortica in the place of openvm-cuda-backend in a Cargo workspace, and fails unless it has taken. A
/// workspace that uses vortica-sdk and takes OpenVM from git needs this too, with or without that crate.
///
/// It changes only Cargo.toml and Cargo.lock, and after a failure both are as they were.
#[derive(Parser)]
#[command(name = "scripts/patch")]
struct Args {
    /// The workspace's folder, or a Cargo.toml in it
    workspace: PathBuf,
    /// Take the patch out again
    #[arg(long)]
    undo: bool,
    #[arg(long, env = "VORTICA_CHECKOUT", hide = true)]
    checkout: PathBuf,
}

fn main() -> ExitCode {
    // Ctrl-C reaches Cargo too, whose failure then restores the files.
    let _ = ctrlc::set_handler(|| ());
    match run(&Args::parse()) {
        Ok(message) => {
            let _ = writeln!(io::stdout(), "{message}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<String> {
    let workspace = Workspace::open(&args.workspace)?;
    let result = if args.undo {
        undo(&workspace)
    } else {
        patch(&workspace, &args.checkout)
    };
    result.or_else(|error| workspace.restore().and(Err(error)))
}

fn patch(workspace: &Workspace, checkout: &Path) -> Result<String> {
    let checkout = at(checkout, fs::canonicalize)?;
    let checkout = pathdiff::diff_paths(&checkout, &workspace.root).unwrap_or(checkout);
    let unpatched = manifest::without_patch(&workspace.manifest)?;

    // With the patch of an earlier version, or with `vortica-sdk` and no patch yet, a workspace may not resolve.
    let before = workspace
        .resolve(&workspace.manifest)
        .or_else(|_| workspace.resolve_unpatched(&unpatched))
        .or_else(|error| workspace.first_resolution().ok_or(error))?;
    let backend = before.backend().ok().map(version_and_source);
    let entries = match backend {
        Some(_) => entries::for_drop_in(&before, &checkout)?,
        None => entries::for_shared_crates(&before),
    };
    let patched = manifest::with_patch(&unpatched, &entries)?;

    let not_taken = |cause| Error::NotTaken {
        found: before.describe(),
        cause,
    };
    let after = workspace.resolve_patched(&patched, &before);
    let after = after.map_err(|error| not_taken(error.to_string()))?;
    let other_choice = || not_taken(format!("Cargo chose {}", after.describe()));
    if after.has_library() && after.shared_sdk().is_none() {
        return Err(other_choice());
    }
    let Some(backend) = backend else {
        let sdk = after.shared_sdk().filter(|_| after.has_library());
        let sdk = version_and_source(sdk.ok_or(Error::NoBackend)?);
        return Ok(format!("vortica-sdk uses this workspace's OpenVM, {sdk}"));
    };
    if !after.has_drop_in() || version_and_source(after.backend()?) != backend {
        return Err(other_choice());
    }
    let state = if patched == workspace.manifest {
        "already"
    } else {
        "now"
    };
    Ok(format!(
        "Vortica {state} proves in this workspace, with backend {backend}"
    ))
}

fn undo(workspace: &Workspace) -> Result<String> {
    let unpatched = manifest::without_patch(&workspace.manifest)?;
    if unpatched == workspace.manifest {
        return Ok("Cargo.toml has no lines from this script".into());
    }
    let found = workspace.resolve_unpatched(&unpatched)?.describe();
    Ok(format!(
        "The patch is out. The workspace resolves to {found}"
    ))
}
