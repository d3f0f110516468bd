//! Checking and writing key files.
//!
//! A key follows from its config, so a file is never trusted: it is compared with the key that the
//! config gives, and that one is used.

use std::path::{Path, PathBuf};

use openvm_sdk::keygen::{AggPrefixProvingKey, RootProvingKey};
use openvm_stark_backend::SystemParams;
use vortica_failure::settings::{AGG_PREFIX_PK, LOG_STACKED_HEIGHT};

use super::Keys;
use crate::{
    Circuit, Config, Error, KeyKind, OutputFile,
    files::{FileKind, GIB, keys::Identity, read},
};

/// A key file that has been read.
pub struct KeyFile {
    path: PathBuf,
    keys: Vec<(Circuit, Identity)>,
    config: Option<Config>,
    root: Option<RootProvingKey>,
}

impl KeyFile {
    /// Reads `path` as a key of this `kind`.
    pub fn read(kind: KeyKind, path: &Path) -> Result<Self, Error> {
        Self::from_bytes(kind, &read(path, GIB)?, path)
    }

    /// Decodes the `bytes` of a key file, which errors call `path`.
    pub fn from_bytes(kind: KeyKind, bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let contents = kind
            .decode(bytes)
            .ok_or_else(|| FileKind::Key(kind).incomplete(bytes, path))?;
        let config = contents.app_config.map(|it| Config::from_file(path, it));
        Ok(Self {
            path: path.to_owned(),
            keys: contents.keys,
            config: config.transpose()?,
            root: contents.root,
        })
    }

    /// The config that an `app.pk` holds.
    pub fn config(&self) -> Option<&Config> {
        self.config.as_ref()
    }

    fn params(&self, circuit: Circuit) -> Option<&SystemParams> {
        let found = self.keys.iter().find(|(other, _)| *other == circuit);
        found.map(|(_, key)| &key.params)
    }
}

impl Keys {
    /// The keys of `config`, if each of `files` is one of them. An `openvm.toml` has no parameters
    /// for aggregation, so those of an `agg_prefix.pk` replace the config's.
    pub fn matching(mut config: Config, files: &[KeyFile]) -> Result<Self, Error> {
        for file in files {
            if let Some(leaf) = file.params(Circuit::Leaf)
                && let Some(internal) = file.params(Circuit::InternalForLeaf)
            {
                config.set_aggregation_params(leaf.clone(), internal.clone());
            }
        }
        let keys = Self::new(config);
        for file in files {
            for (circuit, found) in &file.keys {
                let own = keys.proving(*circuit)?;
                if found.pre_hash != own.vk_pre_hash {
                    return Err(Error::Mismatch {
                        path: file.path.clone(),
                        problem: mismatch(*circuit, found, &Identity::of_pk(&own)),
                    });
                }
            }
            if let Some(found) = &file.root {
                keys.adopt_root(found, &file.path)?;
            }
        }
        Ok(keys)
    }

    /// Writes one key, as `openvm-sdk` reads it. That of the root needs [its heights](Self::root_heights) first.
    pub fn write(&self, kind: KeyKind, file: &OutputFile) -> Result<(), Error> {
        match kind {
            KeyKind::AppPk => file.write_object(&self.app_pk()?),
            KeyKind::AppVk => file.write_object(&self.app_vk()?),
            KeyKind::AggPrefixPk => file.write_object(&AggPrefixProvingKey {
                leaf: self.proving(Circuit::Leaf)?,
                internal_for_leaf: self.proving(Circuit::InternalForLeaf)?,
            }),
            KeyKind::AggPk => file.write_object(&self.proving(Circuit::Recursive)?),
            KeyKind::AggVk => file.write_object(&self.verifying(Circuit::Recursive)?),
            KeyKind::RootPk => file.write_object(&self.root_pk()?),
        }
    }
}

/// How the key that was `found` differs from the config's `own`.
fn mismatch(circuit: Circuit, found: &Identity, own: &Identity) -> String {
    let [made, given] = [found, own].map(|key| key.params.log_stacked_height());
    match circuit {
        Circuit::App if found.airs != own.airs => {
            format!(
                "it is for a VM of {} AIRs, and the config's has {}",
                found.airs, own.airs
            )
        }
        Circuit::App if made != given => {
            format!("it was made with {LOG_STACKED_HEIGHT} {made}, not {given}")
        }
        Circuit::App if found.params != own.params => {
            "it was made with other system_params than the config's".into()
        }
        Circuit::App => "it is for other VM settings than the config's".into(),
        _ if found.params != own.params => {
            format!(
                "it was made with other aggregation parameters than those of {AGG_PREFIX_PK}, or OpenVM's without that"
            )
        }
        Circuit::Leaf => "it aggregates proofs of another VM config or stacked height".into(),
        _ => "it is not the key that its parameters give, for a config with or without deferrals as this one is".into(),
    }
}
