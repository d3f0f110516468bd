//! The key files of `openvm-sdk`.
//!
//! A key follows from its config, so a file is never trusted: it is compared with the key that the
//! config gives, and that one is used.

use std::path::{Path, PathBuf};

use openvm_sdk::{
    config::AppConfig,
    keygen::{AggPrefixProvingKey, AppProvingKey, AppVerifyingKey},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
};

use super::Keys;
use crate::{
    Config, Digest, Error, OutputFile, SC,
    error::caught,
    file_kinds::FileKind,
    files::{GIB, read},
};

/// One of the key files that `cargo openvm` keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyKind {
    /// The proving key of segments, with the VM's config.
    AppPk,
    /// The verifying key of segments.
    AppVk,
    /// The proving keys of leaves and of the nodes over them.
    AggPrefixPk,
    /// The proving key of all higher nodes.
    AggPk,
    /// The verifying key of the recursive circuit, and so of an aggregated proof.
    AggVk,
}

impl KeyKind {
    /// The keys of app proofs.
    pub const APP: &[Self] = &[Self::AppPk, Self::AppVk];
    /// The further keys of aggregated proofs.
    pub const AGGREGATION: &[Self] = &[Self::AggPrefixPk, Self::AggPk, Self::AggVk];

    /// The name that `cargo openvm` gives the file.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::AppPk => "app.pk",
            Self::AppVk => "app.vk",
            Self::AggPrefixPk => "agg_prefix.pk",
            Self::AggPk => "internal_recursive.pk",
            Self::AggVk => "internal_recursive.vk",
        }
    }

    /// Whether `bytes` are a whole file of this kind.
    pub(crate) fn decodes(self, bytes: &[u8]) -> bool {
        self.decode(bytes).is_some()
    }

    fn decode(self, bytes: &[u8]) -> Option<Contents> {
        let decode = || {
            let mut app_config = None;
            let keys = match self {
                Self::AppPk => {
                    let pk: AppProvingKey<SdkVmConfig> = bitcode::deserialize(bytes)?;
                    app_config = Some(pk.app_config());
                    vec![(Circuit::App, Identity::of_pk(&pk.app_vm_pk.vm_pk))]
                }
                Self::AppVk => {
                    let vk: AppVerifyingKey = bitcode::deserialize(bytes)?;
                    vec![(Circuit::App, Identity::of_vk(&vk.vk))]
                }
                Self::AggPrefixPk => {
                    let pk: AggPrefixProvingKey = bitcode::deserialize(bytes)?;
                    vec![
                        (Circuit::Leaf, Identity::of_pk(&pk.leaf)),
                        (
                            Circuit::InternalForLeaf,
                            Identity::of_pk(&pk.internal_for_leaf),
                        ),
                    ]
                }
                Self::AggPk => vec![(
                    Circuit::Recursive,
                    Identity::of_pk(&bitcode::deserialize(bytes)?),
                )],
                Self::AggVk => vec![(
                    Circuit::Recursive,
                    Identity::of_vk(&bitcode::deserialize(bytes)?),
                )],
            };
            Ok::<_, bitcode::Error>(Contents { keys, app_config })
        };
        caught(decode).ok()
    }
}

/// Which circuit a key is for.
#[derive(Clone, Copy, PartialEq)]
enum Circuit {
    App,
    Leaf,
    InternalForLeaf,
    Recursive,
}

/// What tells one key from another.
struct Identity {
    pre_hash: Digest,
    params: SystemParams,
    airs: usize,
}

impl Identity {
    fn of_pk(pk: &MultiStarkProvingKey<SC>) -> Self {
        Self {
            pre_hash: pk.vk_pre_hash,
            params: pk.params.clone(),
            airs: pk.per_air.len(),
        }
    }

    fn of_vk(vk: &MultiStarkVerifyingKey<SC>) -> Self {
        Self {
            pre_hash: vk.pre_hash,
            params: vk.inner.params.clone(),
            airs: vk.inner.per_air.len(),
        }
    }
}

/// What is kept of a key file.
struct Contents {
    keys: Vec<(Circuit, Identity)>,
    /// Only an `app.pk` has one.
    app_config: Option<AppConfig<SdkVmConfig>>,
}

/// A key file that has been read.
pub struct KeyFile {
    path: PathBuf,
    keys: Vec<(Circuit, Identity)>,
    config: Option<Config>,
}

impl KeyFile {
    /// Reads `path` as a key of this `kind`.
    pub fn read(kind: KeyKind, path: &Path) -> Result<Self, Error> {
        Self::from_bytes(kind, &read(path, GIB)?, path)
    }

    /// The same for the `bytes` of such a file, which errors call `path`.
    #[doc(hidden)]
    pub fn from_bytes(kind: KeyKind, bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let contents = kind
            .decode(bytes)
            .ok_or_else(|| FileKind::Key(kind).incomplete(bytes, path))?;
        let config = contents.app_config.map(|it| Config::from_file(path, it));
        Ok(Self {
            path: path.to_owned(),
            keys: contents.keys,
            config: config.transpose()?,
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
            let (leaf, internal) = (Circuit::Leaf, Circuit::InternalForLeaf);
            if let Some((leaf, internal)) = file.params(leaf).zip(file.params(internal)) {
                config.set_aggregation_params(leaf.clone(), internal.clone());
            }
        }
        let keys = Self::new(config);
        for file in files {
            for (circuit, found) in &file.keys {
                let own = match circuit {
                    Circuit::App => keys.app()?,
                    Circuit::Leaf => &keys.aggregation()?.prefix.leaf,
                    Circuit::InternalForLeaf => &keys.aggregation()?.prefix.internal_for_leaf,
                    Circuit::Recursive => &keys.aggregation()?.internal_recursive,
                };
                if found.pre_hash != own.vk_pre_hash {
                    return Err(Error::Mismatch {
                        path: file.path.clone(),
                        problem: mismatch(*circuit, found, &Identity::of_pk(own)),
                    });
                }
            }
        }
        Ok(keys)
    }

    /// Writes one key, as `openvm-sdk` reads it.
    pub fn write(&self, kind: KeyKind, file: &OutputFile) -> Result<(), Error> {
        match kind {
            KeyKind::AppPk => file.write_object(&self.app_pk()?),
            KeyKind::AppVk => file.write_object(&self.app_vk()?),
            KeyKind::AggPrefixPk => file.write_object(&self.aggregation()?.prefix),
            KeyKind::AggPk => file.write_object(&self.aggregation()?.internal_recursive),
            KeyKind::AggVk => file.write_object(&self.aggregation()?.internal_recursive.get_vk()),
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
            format!("it was made with --log-stacked-height {made}, not {given}")
        }
        Circuit::App if found.params != own.params => {
            "it was made with other system_params than the config's".into()
        }
        Circuit::App => "it is for other VM settings than the config's".into(),
        _ if found.params != own.params => {
            "it was made with other aggregation parameters than those of --agg-prefix-pk, or \
             OpenVM's without that flag"
                .into()
        }
        Circuit::Leaf => "it aggregates proofs of another VM config or stacked height".into(),
        _ => "it is not the key that its parameters give".into(),
    }
}
