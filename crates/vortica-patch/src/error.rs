//! Why a workspace was not patched.

use std::{io, path::PathBuf};

use crate::versions::served;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot start cargo: {0}; put it on PATH")]
    NoCargo(io::Error),
    #[error("`cargo {command}` failed:\n{message}")]
    Cargo { command: String, message: String },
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
    #[error("the workspace resolves to {0}, and the drop-in serves {served}; see docs/drop-in.md", served = served())]
    NotServed(String),
    #[error(
        "the workspace takes the backend from a folder or a private registry, which this script cannot \
         patch; take it from crates.io or git, or see docs/drop-in.md"
    )]
    OtherSource,
    #[error("the patch has not taken: {cause}\nThe workspace had {found}, and Vortica serves {served}", served = served())]
    NotTaken { found: String, cause: String },
}
