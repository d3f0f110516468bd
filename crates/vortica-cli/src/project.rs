//! The layout of a `cargo openvm` project. Its `openvm.toml` lies beside a `Cargo.toml`, its ELF under `target/`,
//! its keys in `openvm/`, and its `.vmexe` and commitments in `openvm/PROFILE/`, or in `examples/` there.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use vortica_openvm::KeyKind;

use crate::args::named_after;

/// The folder whose `target` or `openvm` holds `program`.
fn root(program: &Path) -> Option<PathBuf> {
    let program = std::path::absolute(program).ok()?;
    let outputs = program
        .ancestors()
        .skip(1)
        .filter(|it| it.ends_with("target") || it.ends_with("openvm"));
    let root = outputs
        .filter_map(Path::parent)
        .find(|it| it.join("Cargo.toml").is_file())?;
    fs::canonicalize(root).ok()
}

/// The config of a `program` that a project has built: that of the package which the current folder is in, as
/// for `cargo openvm`, or else the root's.
pub fn config(program: &Path) -> Option<PathBuf> {
    let root = root(program)?;
    let here = env::current_dir().unwrap_or_default();
    let package = here
        .ancestors()
        .take_while(|it| it.starts_with(&root))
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
    let built = root(program).zip(outputs(program));
    let built = built.map(|(root, outputs)| root.join("openvm").join(outputs).join(&name));
    let mut places = [program.with_file_name(&name)].into_iter().chain(built);
    places.find(|it| it.exists()).unwrap_or(name)
}

/// The folder under `openvm/` that has the files of `program`, which lies under `target/`.
fn outputs(program: &Path) -> Option<PathBuf> {
    let program = std::path::absolute(program).ok()?;
    let folder = program.parent()?;
    let is_example = folder.ends_with("examples");
    let built = if is_example { folder.parent()? } else { folder };
    // Cargo builds the profile `dev` in a folder of another name.
    let profile = if built.ends_with("debug") {
        "dev".as_ref()
    } else {
        built.file_name()?
    };
    let profile = Path::new(profile);
    Some(if is_example {
        profile.join("examples")
    } else {
        profile.to_owned()
    })
}

/// The folder `openvm/` of the project that the current folder is in.
fn current_outputs() -> Option<PathBuf> {
    let here = env::current_dir().ok()?;
    let packages = here
        .ancestors()
        .filter(|it| it.join("Cargo.toml").is_file());
    packages.map(|it| it.join("openvm")).find(|it| it.is_dir())
}

/// The `app.vk` of the project that the current folder is in.
pub fn current_app_vk() -> Option<PathBuf> {
    Some(current_outputs()?.join(KeyKind::AppVk.file_name())).filter(|it| it.exists())
}

/// The commitments of the release build of the project that the current folder is in or, outside any, those here.
pub fn current_commit_files() -> Vec<PathBuf> {
    let folder = current_outputs().map_or_else(|| ".".into(), |it| it.join("release"));
    let files = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    files
        .filter(|it| it.to_string_lossy().ends_with(".commit.json"))
        .collect()
}
