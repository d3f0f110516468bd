//! The files of `cargo openvm setup --evm`.

use std::{
    env,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use openvm_sdk::{
    fs::{read_evm_halo2_verifier_from_folder, read_halo2_pk_from_file},
    halo2_params::CacheHalo2ParamsReader,
    keygen::Halo2ProvingKey,
    types::EvmHalo2Verifier,
};
use openvm_static_verifier::{Halo2Params, Halo2ParamsReader};
use vortica_failure::{ErrorKind, Failure, Retry};
use vortica_openvm::{calls::caught, evm::EvmFiles};

/// How to get keys and a contract.
pub const SETUP: &str = "`cargo openvm setup --evm` makes them for OpenVM's default config, and `vortica-evm setup` for any other";

/// A failure that is the fault of a file.
pub fn bad_file(message: impl Display) -> Failure {
    Failure::new(ErrorKind::Input, Retry::Never, message.to_string())
}

/// The `named` path, or else the one with this `name` in OpenVM's own folder.
fn or_default(named: &Option<PathBuf>, name: &str) -> PathBuf {
    let own = || env::home_dir().unwrap_or_default().join(".openvm");
    named.clone().unwrap_or_else(|| own().join(name))
}

/// halo2's keys, with their path.
pub fn read_keys(files: &EvmFiles) -> Result<(Halo2ProvingKey, PathBuf), Failure> {
    let path = or_default(&files.halo2_pk, "halo2.pk");
    let keys = caught(|| read_halo2_pk_from_file(&path)).map_err(|cause| {
        bad_file(format_args!(
            "halo2's keys are missing or damaged ({cause}); {SETUP}"
        ))
    })?;
    Ok((keys, path))
}

/// The contract, with its folder.
pub fn read_contract(files: &EvmFiles) -> Result<(EvmHalo2Verifier, PathBuf), Failure> {
    let folder = or_default(&files.evm_verifier, "halo2");
    let contract =
        caught(|| read_evm_halo2_verifier_from_folder(&folder, None)).map_err(|cause| {
            bad_file(format_args!(
                "the contract's files are missing or damaged ({cause}); {SETUP}"
            ))
        })?;
    Ok((contract, folder))
}

/// The KZG parameters of a folder. They come from a public ceremony, and are never generated here.
pub struct Params {
    folder: PathBuf,
    reader: CacheHalo2ParamsReader,
}

impl Params {
    pub fn new(folder: &Option<PathBuf>) -> Self {
        let folder = or_default(folder, "params");
        Self {
            reader: CacheHalo2ParamsReader::new(&folder),
            folder,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// OpenVM's trait has no errors, so this panics with the message, and its callers catch that.
impl Halo2ParamsReader for Params {
    fn read_params(&self, k: usize) -> Arc<Halo2Params> {
        caught(|| Ok::<_, String>(self.reader.read_params(k))).unwrap_or_else(|cause| {
            panic!("the KZG parameters are missing or damaged ({cause}); `cargo openvm setup --evm` fetches them")
        })
    }
}
