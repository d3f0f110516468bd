//! OpenVM's three aggregation circuits, with their keys on the device.

use std::sync::Arc;

use openvm_continuations::{circuit::inner::ProofsType, prover::ChildVkKind};
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::MultiStarkProvingKey,
    proof::Proof,
    prover::{ProverDevice, ProvingContext},
};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_runtime::{FIRST_RECURSIVE, INTERNAL_FOR_LEAF, LEAF};

use super::traces::{Aggregator, Key, Traces, Verifier};
use crate::{Error, F, Keys, SC, error::guard, threads::side_by_side};

struct Circuit<T: Traces, S: Verifier<T::Engine>> {
    aggregator: Aggregator<T, S>,
    key: Key<T>,
}

impl<T: Traces, S: Verifier<T::Engine>> Circuit<T, S> {
    fn load(
        traces: &T,
        child: &MultiStarkProvingKey<SC>,
        pk: &Arc<MultiStarkProvingKey<SC>>,
        recursive: bool,
    ) -> Result<Self, Error> {
        let engine = traces.engine(&pk.params)?;
        Ok(Self {
            key: traces.load_key(&engine, pk)?,
            aggregator: guard("commit to a verifying key", || {
                traces.aggregator(&engine, Arc::new(child.get_vk()), pk.clone(), recursive)
            })?,
        })
    }

    fn trace(
        &self,
        engine: &T::Engine,
        children: &[Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<ProvingContext<T::Backend>, Error> {
        guard("make the traces of an aggregation proof", || {
            let device = engine.device().device_ctx();
            (self.aggregator).generate_proving_ctx(children, kind, ProofsType::Vm, None, device)
        })
    }
}

pub(crate) struct Aggregation<T: Traces> {
    leaf: Circuit<T, T::Leaf>,
    internal_for_leaf: Circuit<T, T::Internal>,
    recursive: Circuit<T, T::Internal>,
}

impl<T: Traces> Aggregation<T> {
    pub fn load(traces: &T, keys: &Keys) -> Result<Self, Error> {
        let (app, all) = (keys.app()?, keys.aggregation()?);
        let (leaf, internal) = (&all.prefix.leaf, &all.prefix.internal_for_leaf);
        let _span = tracing::info_span!("load_key").entered();
        let internals = || {
            side_by_side(
                || Circuit::load(traces, leaf, internal, false),
                || Circuit::load(traces, internal, &all.internal_recursive, true),
            )
        };
        let (leaf, (internal_for_leaf, recursive)) =
            side_by_side(|| Circuit::load(traces, app, leaf, false), internals)?;
        Ok(Self {
            leaf,
            internal_for_leaf,
            recursive,
        })
    }

    /// The key of the nodes in `level`.
    pub fn key(&self, level: usize) -> &Key<T> {
        match level {
            LEAF => &self.leaf.key,
            INTERNAL_FOR_LEAF => &self.internal_for_leaf.key,
            _ => &self.recursive.key,
        }
    }

    /// The traces of a node in `level`.
    pub fn trace(
        &self,
        engine: &T::Engine,
        level: usize,
        children: &[Proof<SC>],
    ) -> Result<ProvingContext<T::Backend>, Error> {
        use ChildVkKind::{App, RecursiveSelf, Standard};
        match level {
            LEAF => self.leaf.trace(engine, children, App),
            INTERNAL_FOR_LEAF => self.internal_for_leaf.trace(engine, children, Standard),
            FIRST_RECURSIVE => self.recursive.trace(engine, children, Standard),
            _ => self.recursive.trace(engine, children, RecursiveSelf),
        }
    }

    /// The commitments to the four verifying keys, from the app's to the recursive one.
    pub fn commits(&self) -> [VkCommit<F>; 4] {
        [
            self.leaf.aggregator.get_vk_commit(false),
            self.internal_for_leaf.aggregator.get_vk_commit(false),
            self.recursive.aggregator.get_vk_commit(false),
            self.recursive.aggregator.get_vk_commit(true),
        ]
    }
}
