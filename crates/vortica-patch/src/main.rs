//! The program behind `scripts/patch`.

mod check;
mod drop_in;
mod entries;
mod error;
mod manifest;
mod resolution;
mod workspace;

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::Parser;

use crate::{
    drop_in::DropIn,
    error::{Error, Result},
    manifest::Entry,
    resolution::{Resolution, version_and_source},
    workspace::{Workspace, at},
};

/// Puts Vortica in the place of openvm-cuda-backend in a Cargo workspace, and fails unless it has taken. A
/// workspace that uses vortica-sdk and takes OpenVM from git needs this too, with or without that crate.
///
/// For a backend of another version than 2.0.0 and 2.0.1, it first fits the drop-in to it, compiles that, and
/// has this backend's verifier check seeded proofs.
///
/// In the workspace it changes only Cargo.toml and Cargo.lock, and after a failure both are as they were.
#[derive(Parser)]
#[command(name = "scripts/patch")]
struct Args {
    /// The workspace's folder, or a Cargo.toml in it
    workspace: PathBuf,
    /// Take the patch out again
    #[arg(long)]
    undo: bool,
    /// Test the drop-in against the workspace's backend, whatever its version, and change nothing
    #[arg(long, conflicts_with = "undo")]
    check: bool,
    #[arg(long, env = "VORTICA_CHECKOUT", hide = true)]
    checkout: PathBuf,
}

/// A workspace's two files as they are with a drop-in.
struct Patched {
    manifest: String,
    lock: String,
    drop_in: DropIn,
    /// The backend's version and source.
    backend: String,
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
        patch(&workspace, args)
    };
    result.or_else(|error| workspace.restore().and(Err(error)))
}

fn patch(workspace: &Workspace, args: &Args) -> Result<String> {
    let checkout = at(&args.checkout, fs::canonicalize)?;
    let unpatched = manifest::without_patch(&workspace.manifest)?;

    // With the patch of an earlier version, or with `vortica-sdk` and no patch yet, a workspace may not resolve.
    let before = workspace
        .resolve(&workspace.manifest)
        .or_else(|_| workspace.resolve_unpatched(&unpatched))
        .or_else(|error| workspace.first_resolution().ok_or(error))?;
    if before.backend().is_err() && !args.check {
        let entries = entries::for_shared_crates(&before);
        let (_, after) = apply(workspace, &unpatched, &before, &entries)?;
        let sdk = after.shared_sdk().filter(|_| after.has_library());
        let sdk = version_and_source(sdk.ok_or(Error::NoBackend)?);
        return Ok(format!("vortica-sdk uses this workspace's OpenVM, {sdk}"));
    }

    let backend = version_and_source(before.backend()?);
    let folders = entries::for_folders(workspace, &before)?;
    let mut first_failure = None;
    for drop_in in drop_in::candidates(&before, &checkout)? {
        let path = workspace.way_to(&checkout.join(&drop_in.folder));
        let entries = entries::for_drop_in(&before, &path, &folders)?;
        let (manifest, after) = apply(workspace, &unpatched, &before, &entries)?;
        if !after.has_drop_in() || version_and_source(after.backend()?) != backend {
            let is_in_folder = before.backend()?.source.is_none();
            return Err(if is_in_folder {
                Error::OtherSource
            } else {
                other_choice(&before, &after)
            });
        }
        let patched = Patched {
            manifest,
            lock: at(&workspace.root.join("Cargo.lock"), fs::read_to_string)?,
            drop_in,
            backend: backend.clone(),
        };
        if !patched.drop_in.is_fitted && !args.check {
            return Ok(outcome(workspace, &patched));
        }
        // The test takes minutes, in which the workspace must not be left with a drop-in that has not passed it.
        workspace.restore()?;
        match check::run(workspace, &checkout, &patched) {
            Ok(proofs) if args.check => {
                return Ok(format!(
                    "The drop-in fits backend {backend}, whose verifier accepts {proofs}"
                ));
            }
            Ok(proofs) => {
                workspace.replace(&patched.manifest, &patched.lock)?;
                let outcome = outcome(workspace, &patched);
                return Ok(format!("{outcome}, whose verifier accepts {proofs}"));
            }
            // Only what does not compile can be better in another drop-in.
            Err(error @ Error::DoesNotCompile { .. }) => _ = first_failure.get_or_insert(error),
            Err(error) => return Err(error),
        }
    }
    Err(first_failure.expect("a backend has a candidate"))
}

/// Adds `entries` to the `unpatched` manifest, puts that in place and returns it, with what it resolves to.
fn apply(
    workspace: &Workspace,
    unpatched: &str,
    before: &Resolution,
    entries: &[Entry],
) -> Result<(String, Resolution)> {
    let patched = manifest::with_patch(unpatched, entries)?;
    let after = workspace.resolve_patched(&patched, before);
    let after = after.map_err(|error| Error::NotTaken {
        found: before.describe(),
        cause: error.to_string(),
    })?;
    if after.has_library() && after.shared_sdk().is_none() {
        return Err(other_choice(before, &after));
    }
    Ok((patched, after))
}

fn other_choice(before: &Resolution, after: &Resolution) -> Error {
    Error::NotTaken {
        found: before.describe(),
        cause: format!("Cargo chose {}", after.describe()),
    }
}

fn outcome(workspace: &Workspace, patched: &Patched) -> String {
    let is_new = patched.manifest != workspace.manifest;
    let state = if is_new { "now" } else { "already" };
    let backend = &patched.backend;
    format!("Vortica {state} proves in this workspace, with backend {backend}")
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
