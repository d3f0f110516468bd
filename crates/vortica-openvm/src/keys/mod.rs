//! The keys of a config: made on first use, and kept on disk between runs.

mod baseline;
mod deferrals;
mod files;
mod nodes;
mod root;
pub(crate) mod security;

use std::{convert::Infallible, sync::Arc};

pub use baseline::{Baseline, read_commits};
pub use files::KeyFile;
use once_cell::sync::OnceCell;
use openvm_recursion_circuit::{
    batch_constraint::{commit_child_vk, expr_eval::CachedTraceRecord},
    utils::poseidon2_hash_slice,
};
use openvm_sdk::{
    keygen::{AppProvingKey, AppVerifyingKey},
    prover::vm::types::VmProvingKey,
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
};
use openvm_verify_stark_host::pvs::VkCommit;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Circuit, Config, Digest, Error, F, Layout, OnceMap, ProofKind, RootSC, SC, Step, StockEngine,
    cache::cached, calls::attempt, circuits::ParamSet,
};

type ProvingKey = Arc<MultiStarkProvingKey<SC>>;

/// Every key that follows from a [`Config`]. Making them needs no GPU.
pub struct Keys {
    config: Config,
    proving: OnceMap<Circuit, ProvingKey>,
    verifying: OnceMap<Circuit, Arc<MultiStarkVerifyingKey<SC>>>,
    /// The commitment to a circuit's key, under the parameters of a circuit that verifies it.
    commits: OnceMap<(Circuit, ParamSet), VkCommit<F>>,
    layout: OnceCell<Arc<Layout>>,
    root: OnceCell<Arc<MultiStarkProvingKey<RootSC>>>,
    root_heights: OnceCell<Vec<usize>>,
    constraints_for_root: OnceCell<CachedTraceRecord>,
}

impl Keys {
    /// Each circuit of an aggregated proof's baseline, with the circuit that verifies it.
    pub const BASELINE: [(Circuit, Circuit); 4] = [
        (Circuit::App, Circuit::Leaf),
        (Circuit::Leaf, Circuit::InternalForLeaf),
        (Circuit::InternalForLeaf, Circuit::Recursive),
        (Circuit::Recursive, Circuit::Recursive),
    ];

    /// Makes nothing yet.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            proving: OnceMap::default(),
            verifying: OnceMap::default(),
            commits: OnceMap::default(),
            layout: OnceCell::new(),
            root: OnceCell::new(),
            root_heights: OnceCell::new(),
            constraints_for_root: OnceCell::new(),
        }
    }

    /// What the keys are for.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The circuits that a proof of this `kind` passes through, but for those that depend on its children.
    pub fn circuits(&self, kind: ProofKind) -> &'static [Circuit] {
        use Circuit::*;
        match kind {
            ProofKind::App => &[App],
            _ if !self.config.has_deferrals() => &[App, Leaf, InternalForLeaf, Recursive],
            _ => &[
                App,
                Leaf,
                InternalForLeaf,
                Recursive,
                ChildRecursive,
                Hook,
                HookLeaf,
                HookInternal,
            ],
        }
    }

    /// The proving key of `circuit`.
    pub fn proving(&self, circuit: Circuit) -> Result<ProvingKey, Error> {
        self.proving.get_or_make(circuit, || self.derive(circuit))
    }

    fn derive_app(&self) -> Result<ProvingKey, Error> {
        let app = self.config.app();
        kept("app key", app, || {
            let pk = AppProvingKey::keygen(app.clone());
            pk.map(|pk| pk.app_vm_pk.vm_pk.clone())
        })
    }

    /// The verifying key of `circuit`.
    pub fn verifying(&self, circuit: Circuit) -> Result<Arc<MultiStarkVerifyingKey<SC>>, Error> {
        let make = || Ok(Arc::new(self.proving(circuit)?.get_vk()));
        self.verifying.get_or_make(circuit, make)
    }

    /// The AIRs of a segment.
    pub fn layout(&self) -> Result<&Arc<Layout>, Error> {
        let make = || Layout::new(self.config.vm(), self.proving(Circuit::App)?).map(Arc::new);
        self.layout.get_or_try_init(make)
    }

    fn app_pk(&self) -> Result<AppProvingKey<SdkVmConfig>, Error> {
        let app_vm_pk = Arc::new(VmProvingKey {
            vm_config: self.config.vm().clone(),
            vm_pk: self.proving(Circuit::App)?,
        });
        Ok(AppProvingKey { app_vm_pk })
    }

    pub(crate) fn app_vk(&self) -> Result<AppVerifyingKey, Error> {
        Ok(self.app_pk()?.get_app_vk())
    }

    /// The commitments to the four verifying keys of a [baseline](Self::BASELINE), made on the CPU.
    pub fn vk_commits(&self) -> Result<[VkCommit<F>; 4], Error> {
        let [app, leaf, internal, recursive] =
            Self::BASELINE.map(|(child, parent)| self.vk_commit(child, parent));
        Ok([app?, leaf?, internal?, recursive?])
    }

    /// The commitment by which the circuit `parent` names the key of `child`.
    pub(crate) fn vk_commit(&self, child: Circuit, parent: Circuit) -> Result<VkCommit<F>, Error> {
        self.commits.get_or_make((child, parent.param_set()), || {
            let vk = self.verifying(child)?;
            let params = self.config.params_of(parent.param_set())?;
            let cached_commit = kept("key commitment", &(vk.pre_hash, &params), || {
                let engine = StockEngine::new(params.clone());
                Ok::<_, Infallible>(commit_child_vk(&engine, &vk, true).commitment)
            })?;
            Ok(VkCommit {
                cached_commit,
                vk_pre_hash: vk.pre_hash,
            })
        })
    }
}

/// The one digest that names a circuit and the two that aggregate it, from the commitments to their keys.
fn commit_to_three(keys: [VkCommit<F>; 3]) -> Digest {
    let digests = keys.map(|key| [key.cached_commit, key.vk_pre_hash]);
    poseidon2_hash_slice(digests.as_flattened().as_flattened()).0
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
