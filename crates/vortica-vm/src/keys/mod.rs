//! The keys of a config: made on first use, and kept on disk between runs.

mod baseline;
mod files;
mod kernels;
pub(crate) mod security;

use std::{convert::Infallible, sync::Arc};

pub use baseline::Baseline;
pub use files::{KeyFile, KeyKind};
use once_cell::sync::OnceCell;
use openvm_continuations::circuit::{Circuit, inner::InnerCircuit};
use openvm_recursion_circuit::{
    batch_constraint::commit_child_vk,
    system::{VerifierConfig, VerifierSubCircuit},
};
use openvm_sdk::{
    keygen::{AggPrefixProvingKey, AggProvingKey, AppProvingKey, AppVerifyingKey},
    prover::vm::types::VmProvingKey,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    StarkEngine, SystemParams,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
};
use openvm_verify_stark_host::{pvs::VkCommit, vk::VmStarkVerifyingKey};
use serde::{Serialize, de::DeserializeOwned};
use vortica_runtime::FIRST_RECURSIVE;

use crate::{
    Arity, Config, Error, F, SC, StockEngine,
    cache::cached,
    error::{MAKE_KEYS, attempt},
    openvm::part_verifier::PartVerifier,
};

type ProvingKey = Arc<MultiStarkProvingKey<SC>>;

/// Every key that follows from a [`Config`]. Making them needs no GPU.
pub struct Keys {
    config: Config,
    app: OnceCell<ProvingKey>,
    aggregation: OnceCell<AggProvingKey>,
    /// The verifying key of each level of the tree.
    verifying: [OnceCell<MultiStarkVerifyingKey<SC>>; FIRST_RECURSIVE + 1],
    part_verifiers: [OnceCell<PartVerifier>; FIRST_RECURSIVE + 1],
    vk_commits: OnceCell<[VkCommit<F>; 4]>,
}

impl Keys {
    /// Makes nothing yet.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            app: OnceCell::new(),
            aggregation: OnceCell::new(),
            verifying: Default::default(),
            part_verifiers: Default::default(),
            vk_commits: OnceCell::new(),
        }
    }

    /// What the keys are for.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn app(&self) -> Result<&ProvingKey, Error> {
        self.app.get_or_try_init(|| {
            let app = self.config.app();
            kept("app key", app, || {
                let pk = AppProvingKey::keygen(app.clone());
                pk.map(|pk| pk.app_vm_pk.vm_pk.clone())
            })
        })
    }

    pub(crate) fn aggregation(&self) -> Result<&AggProvingKey, Error> {
        self.aggregation.get_or_try_init(|| {
            const LEAF: usize = Arity::MAX.leaf();
            const INTERNAL: usize = Arity::MAX.internal();
            let params = self.config.aggregation()?;
            let leaf = verifier_key::<LEAF>(self.app()?, &params.leaf)?;
            let internal_for_leaf = verifier_key::<INTERNAL>(&leaf, &params.internal)?;
            Ok(AggProvingKey {
                internal_recursive: verifier_key::<INTERNAL>(&internal_for_leaf, &params.internal)?,
                prefix: AggPrefixProvingKey {
                    leaf,
                    internal_for_leaf,
                },
            })
        })
    }

    /// The keys of the tree's levels from the segments up. The last serves all levels above too.
    pub(crate) fn by_level(&self, aggregation: bool) -> Result<Vec<&ProvingKey>, Error> {
        let mut keys = vec![self.app()?];
        if aggregation {
            let all = self.aggregation()?;
            let (leaf, internal) = (&all.prefix.leaf, &all.prefix.internal_for_leaf);
            keys.extend([leaf, internal, &all.internal_recursive]);
        }
        Ok(keys)
    }

    /// The verifying key of the proofs in this `level` of the tree.
    pub(crate) fn verifying(&self, level: usize) -> Result<&MultiStarkVerifyingKey<SC>, Error> {
        let level = level.min(FIRST_RECURSIVE);
        self.verifying[level].get_or_try_init(|| Ok(self.by_level(level > 0)?[level].get_vk()))
    }

    /// What verifies the proofs in this `level` of the tree while a run lasts.
    pub(crate) fn part_verifier(&self, level: usize) -> Result<&PartVerifier, Error> {
        self.part_verifiers[level.min(FIRST_RECURSIVE)]
            .get_or_try_init(|| PartVerifier::new(self.verifying(level)?))
    }

    fn app_pk(&self) -> Result<AppProvingKey<SdkVmConfig>, Error> {
        let app_vm_pk = Arc::new(VmProvingKey {
            vm_config: self.config.vm().clone(),
            vm_pk: self.app()?.clone(),
        });
        Ok(AppProvingKey { app_vm_pk })
    }

    pub(crate) fn app_vk(&self) -> Result<AppVerifyingKey, Error> {
        Ok(self.app_pk()?.get_app_vk())
    }

    pub(crate) fn stark_vk(&self, baseline: &Baseline) -> Result<VmStarkVerifyingKey, Error> {
        Ok(VmStarkVerifyingKey {
            mvk: self.verifying(FIRST_RECURSIVE)?.clone(),
            baseline: baseline.0.clone(),
        })
    }

    /// The commitments to the four verifying keys, from the app's to the recursive one. Each is made
    /// on the CPU, under the parameters of the circuit that reads it.
    pub(crate) fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error> {
        (self.vk_commits.get_or_try_init(|| self.commit_to_vks())).copied()
    }

    fn commit_to_vks(&self) -> Result<[VkCommit<F>; 4], Error> {
        let all = self.aggregation()?;
        let (leaf, internal) = (&all.prefix.leaf, &all.prefix.internal_for_leaf);
        let commit = |child: &ProvingKey, reader: &ProvingKey| {
            let params = &reader.params;
            let cached_commit = kept("key commitment", &(child.vk_pre_hash, params), || {
                let engine = StockEngine::new(params.clone());
                Ok::<_, Infallible>(commit_child_vk(&engine, &child.get_vk(), true).commitment)
            })?;
            Ok::<_, Error>(VkCommit {
                cached_commit,
                vk_pre_hash: child.vk_pre_hash,
            })
        };
        Ok([
            commit(self.app()?, leaf)?,
            commit(leaf, internal)?,
            commit(internal, internal)?,
            commit(&all.internal_recursive, internal)?,
        ])
    }
}

/// The key of the circuit that verifies up to `N` proofs under `child`.
fn verifier_key<const N: usize>(
    child: &ProvingKey,
    params: &SystemParams,
) -> Result<ProvingKey, Error> {
    kept("aggregation key", &(child.vk_pre_hash, params, N), || {
        let config = VerifierConfig {
            continuations_enabled: true,
            ..VerifierConfig::default()
        };
        let verifier = VerifierSubCircuit::<N>::new_with_options(Arc::new(child.get_vk()), config);
        let airs = InnerCircuit::new(Arc::new(verifier), None).airs();
        Ok::<_, Infallible>(Arc::new(StockEngine::new(params.clone()).keygen(&airs).0))
    })
}

/// A key or a commitment to one, from the cache on disk if it is there.
#[tracing::instrument(name = "make_keys", skip_all)]
fn kept<T: Serialize + DeserializeOwned, E: std::fmt::Display>(
    kind: &str,
    inputs: &impl Serialize,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<T, Error> {
    cached(kind, inputs, || attempt(MAKE_KEYS, make))
}
