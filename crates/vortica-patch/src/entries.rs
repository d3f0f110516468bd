//! The `[patch]` entries that a workspace needs.

use std::path::Path;

use cargo_lock::{Package, package::GitReference};
use toml_edit::InlineTable;

use crate::{
    error::{Error, Result},
    manifest::{CRATES_IO, Entry},
    resolution::{BACKEND_CRATES, COMMON, PROVER, Resolution},
    workspace::Workspace,
};

/// The crates of OpenVM that the drop-in and `vortica-sdk` ask crates.io for. The drop-in also asks for [`COMMON`].
const SHARED: [&str; 19] = [
    "openvm-algebra-circuit",
    "openvm-circuit",
    "openvm-circuit-primitives",
    "openvm-continuations",
    "openvm-cpu-backend",
    "openvm-deferral-circuit",
    "openvm-ecc-circuit",
    "openvm-ecc-guest",
    "openvm-mod-circuit-builder",
    "openvm-pairing-guest",
    "openvm-recursion-circuit",
    "openvm-sdk",
    "openvm-sdk-config",
    "openvm-sha2-air",
    "openvm-stark-backend",
    "openvm-stark-sdk",
    "openvm-transpiler",
    "openvm-verify-stark-circuit",
    "openvm-verify-stark-host",
];

/// The entries that put the drop-in in the prover's place. `path` is the way from the workspace to it, and `folders` are
/// [`for_folders`].
pub fn for_drop_in(resolution: &Resolution, path: &Path, folders: &[Entry]) -> Result<Vec<Entry>> {
    let backend = resolution.backend()?;
    let drop_in = |source: &str| Entry {
        source: source.into(),
        package: PROVER,
        target: folder_dependency(path),
    };

    let mut entries = vec![drop_in(CRATES_IO)];
    match &backend.source {
        Some(source) if source.is_git() => entries.push(drop_in(source.url().as_str())),
        Some(source) if source.is_default_registry() => {}
        Some(_) => return Err(Error::OtherSource),
        None => entries.extend_from_slice(folders),
    }
    entries.extend(from_git(resolution, COMMON));
    entries.extend(for_shared_crates(resolution));
    Ok(entries)
}

/// The entries that send Vortica to the workspace's own backend, where that is from folders.
pub fn for_folders(workspace: &Workspace, resolution: &Resolution) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for name in BACKEND_CRATES {
        if let Some(package) = resolution.only(name).filter(|it| it.source.is_none()) {
            entries.push(Entry {
                source: CRATES_IO.into(),
                package: name,
                target: folder_dependency(&workspace.way_to(&workspace.folder_of(package)?)),
            });
        }
    }
    Ok(entries)
}

fn folder_dependency(path: &Path) -> InlineTable {
    InlineTable::from_iter([("path", &*path.to_string_lossy())])
}

/// The entries that send Vortica to the workspace's own OpenVM, where that is from git. To Cargo, a crate from git and
/// the same from crates.io are two, whose types do not mix.
pub fn for_shared_crates(resolution: &Resolution) -> Vec<Entry> {
    SHARED
        .into_iter()
        .filter_map(|it| from_git(resolution, it))
        .collect()
}

fn from_git(resolution: &Resolution, package: &'static str) -> Option<Entry> {
    Some(Entry {
        source: CRATES_IO.into(),
        package,
        target: git_dependency(resolution.only_from_git(package)?)?,
    })
}

fn git_dependency(package: &Package) -> Option<InlineTable> {
    let source = package.source.as_ref()?;
    let reference = match source.git_reference()? {
        GitReference::DefaultBranch => None,
        GitReference::Branch(name) => Some(("branch", name.as_str())),
        GitReference::Tag(name) => Some(("tag", name.as_str())),
        GitReference::Rev(name) => Some(("rev", name.as_str())),
    };
    let url = ("git", source.url().as_str());
    Some([url].into_iter().chain(reference).collect())
}
