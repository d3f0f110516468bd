//! The key of each circuit that verifies proofs, from the key of those proofs.
//!
//! Two layers above any circuit, the keys no longer depend on it. So a key that many programs share is derived from a seed: a
//! circuit of one column, which is never proved.

use std::{convert::Infallible, sync::Arc};

use openvm_continuations::{
    CommitBytes, VkCommitBytes,
    circuit::{
        Circuit as _,
        deferral::{
            dummy::dummy_deferral_circuit_vk, hook::DeferralHookCircuit,
            inner::DeferralInnerCircuit,
        },
        inner::InnerCircuit,
    },
};
use openvm_recursion_circuit::system::{VerifierConfig, VerifierSubCircuit};
use openvm_stark_backend::{AirRef, StarkEngine, keygen::types::MultiStarkVerifyingKey};
use openvm_verify_stark_circuit::DeferredVerifyCircuit;
use openvm_verify_stark_host::pvs::VkCommit;
use serde::Serialize;

use super::{Keys, ProvingKey, kept};
use crate::{
    Arity, ChildKind, Circuit, Error, F, SC, Step, StockEngine, calls::guard, circuits::ParamSet,
};

type VerifyingKey = Arc<MultiStarkVerifyingKey<SC>>;

impl Keys {
    pub(super) fn derive(&self, circuit: Circuit) -> Result<ProvingKey, Error> {
        use Circuit::*;
        let of_vm =
            |child| self.inner(circuit, self.verifying(child)?, self.config.has_deferrals());
        let of_hooks = |child| self.inner(circuit, self.verifying(child)?, true);
        let of_children = |child| self.gathering(circuit.param_set(), self.verifying(child)?);
        match circuit {
            App => self.derive_app(),
            Leaf => of_vm(App),
            InternalForLeaf => of_vm(Leaf),
            Recursive => of_vm(InternalForLeaf),
            HookLeaf => of_hooks(Hook),
            HookInternal => of_hooks(HookLeaf),
            AnyRecursive {
                has_deferrals: true,
            } => of_hooks(HookInternal),
            AnyRecursive {
                has_deferrals: false,
            } => {
                let leaf = self.inner(Leaf, self.seed()?, false)?;
                let internal = self.inner(InternalForLeaf, leaf.get_vk().into(), false)?;
                self.inner(Recursive, internal.get_vk().into(), false)
            }
            Child(kind) => self.child(kind),
            ChildLeaf(kind) => of_children(Child(kind)),
            ChildInternal(kind) => of_children(ChildLeaf(kind)),
            ChildRecursive => {
                let leaf = self.gathering(ParamSet::Leaf, self.seed()?)?;
                let internal = self.gathering(ParamSet::Internal, leaf.get_vk().into())?;
                self.gathering(ParamSet::Internal, internal.get_vk().into())
            }
            Hook => self.hook(),
        }
    }

    fn seed(&self) -> Result<VerifyingKey, Error> {
        let params = self.config.params_of(ParamSet::Internal)?;
        guard(Step::MakeKeys, || {
            dummy_deferral_circuit_vk::<StockEngine>(params)
        })
    }

    /// A node of the tree over segments or over hooks. With deferrals, it knows a hook by its cached trace.
    fn inner(
        &self,
        circuit: Circuit,
        child: VerifyingKey,
        has_deferrals: bool,
    ) -> Result<ProvingKey, Error> {
        const LEAF: usize = Arity::MAX.leaf();
        const INTERNAL: usize = Arity::MAX.internal();
        let hook = has_deferrals.then(|| self.vk_commit(Circuit::ChildRecursive, Circuit::Hook));
        let hook = hook
            .transpose()?
            .map(|it| CommitBytes::from(it.cached_commit));
        let config = circuit.verifier_config();
        let inputs = ("inner", child.pre_hash, circuit.slots(), hook);
        self.key_of(circuit.param_set(), &inputs, || match circuit.slots() {
            LEAF => InnerCircuit::new(verifier::<LEAF>(child, config), hook).airs(),
            _ => InnerCircuit::new(verifier::<INTERNAL>(child, config), hook).airs(),
        })
    }

    /// A node of the tree over one deferral circuit's proofs.
    fn gathering(&self, set: ParamSet, child: VerifyingKey) -> Result<ProvingKey, Error> {
        let config = Circuit::ChildRecursive.verifier_config();
        self.key_of(set, &("gathering", child.pre_hash), || {
            DeferralInnerCircuit::new(verifier::<2>(child, config)).airs()
        })
    }

    fn hook(&self) -> Result<ProvingKey, Error> {
        let child = self.verifying(Circuit::ChildRecursive)?;
        let commit = self.vk_commit(Circuit::ChildRecursive, Circuit::ChildRecursive)?;
        let inputs = ("hook", commit.vk_pre_hash, commit.cached_commit);
        self.key_of(ParamSet::Hook, &inputs, || {
            let verifier = verifier::<1>(child, Circuit::Hook.verifier_config());
            DeferralHookCircuit::new(verifier, in_bytes(commit)).airs()
        })
    }

    fn child(&self, kind: ChildKind) -> Result<ProvingKey, Error> {
        let circuit = Circuit::Child(kind);
        let child = self.verifying(kind.verified())?;
        let commit = self.vk_commit(kind.verified(), circuit)?;
        let hook = kind.has_deferrals.then(|| self.hook_commit()).transpose()?;
        let dimensions = self.config.memory_dimensions();
        let inputs = (
            "child",
            kind,
            commit.vk_pre_hash,
            commit.cached_commit,
            hook,
            dimensions,
        );
        self.key_of(circuit.param_set(), &inputs, || {
            DeferredVerifyCircuit::new(
                verifier::<1>(child, circuit.verifier_config()),
                in_bytes(commit),
                hook.map(CommitBytes::from),
                dimensions,
                kind.public_values,
                kind.index,
            )
            .airs()
        })
    }

    /// The key of some `airs`, which are decided by these `inputs`.
    fn key_of(
        &self,
        set: ParamSet,
        inputs: &impl Serialize,
        airs: impl FnOnce() -> Vec<AirRef<SC>>,
    ) -> Result<ProvingKey, Error> {
        let params = self.config.params_of(set)?;
        kept("aggregation key", &(inputs, &params), || {
            let (pk, _) = StockEngine::new(params.clone()).keygen(&airs());
            Ok::<_, Infallible>(Arc::new(pk))
        })
    }
}

/// The part of a circuit that verifies up to `N` proofs under `child`.
pub(super) fn verifier<const N: usize>(
    child: VerifyingKey,
    config: VerifierConfig,
) -> Arc<VerifierSubCircuit<N>> {
    Arc::new(VerifierSubCircuit::new_with_options(child, config))
}

pub(super) fn in_bytes(commit: VkCommit<F>) -> VkCommitBytes {
    VkCommitBytes {
        cached_commit: commit.cached_commit.into(),
        vk_pre_hash: commit.vk_pre_hash.into(),
    }
}
