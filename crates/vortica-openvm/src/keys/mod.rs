//! The keys of a config: made on first use, and kept on disk between runs.

mod baseline;
mod files;
pub(crate) mod security;

use std::{convert::Infallible, sync::Arc};

pub use baseline::Baseline;
pub use files::KeyFile;
use once_cell::sync::OnceCell;
use openvm_continuations::circuit::{Circuit as _, inner::InnerCircuit};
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
use openvm_verify_stark_host::pvs::VkCommit;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Arity, Circuit, Config, Error, F, Layout, SC, Step, StockEngine, cache::cached, calls::attempt,
};

type ProvingKey = Arc<MultiStarkProvingKey<SC>>;

/// Every key that follows from a [`Config`]. Making them needs no GPU.
pub struct Keys {
    config: Config,
    app: OnceCell<ProvingKey>,
    aggregation: OnceCell<AggProvingKey>,
    /// The verifying key of each circuit.
    verifying: [OnceCell<MultiStarkVerifyingKey<SC>>; 4],
    layout: OnceCell<Arc<Layout>>,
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
            layout: OnceCell::new(),
            vk_commits: OnceCell::new(),
        }
    }

    /// What the keys are for.
    pub fn config(&self) -> &Config {
        &self.config
    }

    fn app(&self) -> Result<&ProvingKey, Error> {
        self.app.get_or_try_init(|| {
            let app = self.config.app();
            kept("app key", app, || {
                let pk = AppProvingKey::keygen(app.clone());
                pk.map(|pk| pk.app_vm_pk.vm_pk.clone())
            })
        })
    }

    fn aggregation(&self) -> Result<&AggProvingKey, Error> {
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

    /// The proving key of `circuit`.
    pub fn proving(&self, circuit: Circuit) -> Result<&ProvingKey, Error> {
        Ok(match circuit {
            Circuit::App => self.app()?,
            Circuit::Leaf => &self.aggregation()?.prefix.leaf,
            Circuit::InternalForLeaf => &self.aggregation()?.prefix.internal_for_leaf,
            Circuit::Recursive => &self.aggregation()?.internal_recursive,
        })
    }

    /// The verifying key of `circuit`.
    pub fn verifying(&self, circuit: Circuit) -> Result<&MultiStarkVerifyingKey<SC>, Error> {
        self.verifying[circuit as usize].get_or_try_init(|| Ok(self.proving(circuit)?.get_vk()))
    }

    /// The AIRs of a segment.
    pub fn layout(&self) -> Result<&Arc<Layout>, Error> {
        let make = || Layout::new(self.config.vm(), self.app()?.clone()).map(Arc::new);
        self.layout.get_or_try_init(make)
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

    /// The commitments to the four verifying keys, from the app's to the recursive one. Each is made
    /// on the CPU, under the parameters of the circuit that reads it.
    pub fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error> {
        self.vk_commits
            .get_or_try_init(|| self.commit_to_vks())
            .copied()
    }

    fn commit_to_vks(&self) -> Result<[VkCommit<F>; 4], Error> {
        let all = self.aggregation()?;
        let leaf = &all.prefix.leaf;
        let internal = &all.prefix.internal_for_leaf;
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
    cached(kind, inputs, || attempt(Step::MakeKeys, make))
}
