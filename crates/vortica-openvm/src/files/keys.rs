//! The key files of `openvm-sdk`, and what tells the keys in them apart.

use openvm_sdk::{
    config::AppConfig,
    keygen::{AggPrefixProvingKey, AppProvingKey, AppVerifyingKey, RootProvingKey},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
};

use crate::{Circuit, Digest, SC, calls::caught};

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
    /// The proving key of root proofs, with the heights of their traces.
    RootPk,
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
            Self::RootPk => "root.pk",
        }
    }

    /// The keys in `bytes`, if they are a whole file of this kind.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Contents> {
        let decode = || {
            let mut app_config = None;
            let mut root = None;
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
                Self::RootPk => {
                    root = Some(bitcode::deserialize(bytes)?);
                    Vec::new()
                }
            };
            Ok::<_, bitcode::Error>(Contents {
                keys,
                app_config,
                root,
            })
        };
        caught(decode).ok()
    }
}

/// What tells one key from another.
pub(crate) struct Identity {
    pub pre_hash: Digest,
    pub params: SystemParams,
    pub airs: usize,
}

impl Identity {
    pub fn of_pk(pk: &MultiStarkProvingKey<SC>) -> Self {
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
pub(crate) struct Contents {
    pub keys: Vec<(Circuit, Identity)>,
    /// Only an `app.pk` has one.
    pub app_config: Option<AppConfig<SdkVmConfig>>,
    /// Only a `root.pk` has one.
    pub root: Option<RootProvingKey>,
}
