//! The places where NVRTC may be installed, in order of preference.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::setting;

/// Names that the dynamic loader resolves on its own path.
const SONAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
const IN_FOLDER: [&str; 2] = ["libnvrtc.so.[0-9][0-9]", "libnvrtc.so*"];
const IN_TOOLKIT: [&str; 3] = [
    "lib64/libnvrtc.so.[0-9][0-9]",
    "lib/libnvrtc.so.[0-9][0-9]",
    "targets/*/lib/libnvrtc.so.[0-9][0-9]",
];
const IN_PYTHON: [&str; 1] = ["lib*/python3*/*-packages/nvidia/*/lib/libnvrtc.so.[0-9][0-9]"];

pub(super) struct Candidates {
    /// Absolute paths, and bare names for the loader.
    pub(super) libraries: Vec<PathBuf>,
    /// What to say if none of them exists.
    pub(super) if_none: String,
}

/// The folder for the NVRTC that is installed with an `executable`: `PREFIX/lib/vortica`, for one in `PREFIX/bin`.
pub fn installed_libraries(executable: &Path) -> PathBuf {
    let prefix = executable.ancestors().nth(2);
    prefix.unwrap_or("/".as_ref()).join("lib/vortica")
}

pub(super) fn candidates() -> Candidates {
    if let Some(chosen) = setting("VORTICA_NVRTC").map(PathBuf::from) {
        let if_none = format!(
            "VORTICA_NVRTC is `{}`, which has no libnvrtc",
            chosen.display()
        );
        let libraries = match chosen.canonicalize() {
            Ok(folder) if folder.is_dir() => matching(&folder, &IN_FOLDER),
            file => Vec::from_iter(file),
        };
        return Candidates { libraries, if_none };
    }

    let mut libraries = Vec::new();
    if let Ok(executable) = env::current_exe() {
        libraries.extend(matching(&executable.with_file_name(""), &IN_FOLDER));
        libraries.extend(matching(&installed_libraries(&executable), &IN_FOLDER));
    }
    for prefix in ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(setting)
    {
        libraries.extend(matching(prefix.as_ref(), &IN_TOOLKIT));
    }
    libraries.extend(SONAMES.map(PathBuf::from));
    for prefix in matching("/usr/local".as_ref(), &["cuda", "cuda-*"]) {
        libraries.extend(matching(&prefix, &IN_TOOLKIT));
    }
    for prefix in python_prefixes() {
        libraries.extend(matching(&prefix, &IN_PYTHON));
    }
    let if_none = "it is not beside the executable, in CUDA_HOME, CUDA_PATH or CONDA_PREFIX, on \
                   the loader's path, in /usr/local/cuda, or among Python's packages";
    Candidates {
        libraries,
        if_none: if_none.into(),
    }
}

/// Where `pip install` puts packages: the active environment, the prefix of each `python3` on
/// `PATH`, the user's own, the system's, and those of pyenv, whose `python3` is only a shim.
fn python_prefixes() -> Vec<PathBuf> {
    let mut prefixes = Vec::from_iter(setting("VIRTUAL_ENV").map(PathBuf::from));
    for folder in env::split_paths(&setting("PATH").unwrap_or_default()) {
        if let Some(prefix) = folder.parent()
            && folder.is_absolute()
            && folder.join("python3").is_file()
        {
            prefixes.push(prefix.into());
            prefixes.extend(matching(prefix, &["versions/*"]));
        }
    }
    prefixes.extend(dirs::home_dir().map(|home| home.join(".local")));
    prefixes.push("/usr/local".into());
    prefixes
}

/// The paths under `folder` that match each pattern in turn, later versions first.
fn matching(folder: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    let paths = patterns.iter().flat_map(|pattern| {
        let found = glob::glob(&format!("{folder}/{pattern}"))
            .into_iter()
            .flatten()
            .flatten();
        found.collect::<Vec<_>>().into_iter().rev()
    });
    paths.collect()
}
