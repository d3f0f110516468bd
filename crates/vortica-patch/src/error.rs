//! Why a workspace was not patched.

use std::{io, path::PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot start cargo: {0}; put it on PATH")]
    NoCargo(io::Error),
    #[error("`cargo {command}` failed:\n{message}")]
    Cargo {
        command: String,
        message: String,
        code: Option<i32>,
    },
    #[error("cannot read Cargo.lock: {0}")]
    Lock(#[from] cargo_lock::Error),
    #[error("cannot read Cargo.toml: {0}")]
    Manifest(#[from] toml_edit::TomlError),
    #[error(
        "Cargo.toml has its patches for {0} in braces or under dotted keys; give them a [patch.…] table"
    )]
    NotATable(String),
    #[error(
        "the workspace uses neither openvm-cuda-backend nor vortica-sdk; turn on the feature `cuda` of openvm-sdk, \
         or give the workspace a feature that does"
    )]
    NoBackend,
    #[error(
        "the workspace resolves to {0}, and the drop-in serves only backends 2.x, from 2.0.0 on; see docs/drop-in.md"
    )]
    NotServed(String),
    #[error(
        "the workspace takes the backend from a private registry, or names its folder as a dependency, and no \
         patch replaces either; depend on it from crates.io or git, and send that to your copy with [patch]"
    )]
    OtherSource,
    #[error(
        "compiling the drop-in has failed, with backend {backend}:\n{cause}\nThe workspace is as it was; see whether \
         a newer Vortica serves it"
    )]
    DoesNotCompile { backend: String, cause: String },
    #[error(
        "proving seeded AIRs has failed, with backend {backend}:\n{cause}\nThe workspace is as it was"
    )]
    DoesNotProve { backend: String, cause: String },
    #[error(
        "a seeded proof has failed, so backend {backend} has another protocol than Vortica proves:\n\
         {cause}\nThe workspace is as it was; see whether a newer Vortica serves it"
    )]
    OtherProtocol { backend: String, cause: String },
    #[error("the patch has not taken: {cause}\nThe workspace had {found}")]
    NotTaken { found: String, cause: String },
}
