//! The layout of a `cargo openvm` project. Its `openvm.toml` lies beside a `Cargo.toml`, its ELF under `target/`,
//! and its `.vmexe` and commitments under `openvm/PROFILE/`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::args::named_after;

/// The folder whose `target` or `openvm` holds `program`.
fn root(program: &Path) -> Option<PathBuf> {
    let program = std::path::absolute(program).ok()?;
    let outputs =
        (program.ancestors().skip(1)).filter(|it| it.ends_with("target") || it.ends_with("openvm"));
    let root = outputs
        .filter_map(Path::parent)
        .find(|it| it.join("Cargo.toml").is_file())?;
    fs::canonicalize(root).ok()
}

/// The config of a `program` that a project has built: that of the package which the current folder is in, as
/// for `cargo openvm`, or else the root's.
pub fn config(program: &Path) -> Option<PathBuf> {
    let (root, here) = (root(program)?, env::current_dir().unwrap_or_default());
    let package = (here.ancestors().take_while(|it| it.starts_with(&root)))
        .find(|it| it.join("Cargo.toml").is_file());
    let mut configs = package
        .into_iter()
        .chain([&*root])
        .map(|it| it.join("openvm.toml"));
    configs.find(|it| it.exists())
}

/// `NAME.commit.json` beside `program`, or where its project has it, or else here.
pub fn commit_file(program: &Path) -> PathBuf {
    let name = named_after(program, ".commit.json");
    let profile = program.parent().and_then(Path::file_name);
    let built = (root(program).zip(profile))
        .map(|(root, profile)| root.join("openvm").join(profile).join(&name));
    let mut places = [program.with_file_name(&name)].into_iter().chain(built);
    places.find(|it| it.exists()).unwrap_or(name)
}
