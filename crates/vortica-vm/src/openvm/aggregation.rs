//! OpenVM's three aggregation circuits, with their keys on the device.

use std::sync::Arc;

use openvm_continuations::prover::ChildVkKind;
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey, proof::Proof, prover::ProvingContext,
};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_runtime::{FIRST_RECURSIVE, INTERNAL_FOR_LEAF, LEAF};

use super::traces::{Aggregator, CircuitKind, Key, Traces};
use crate::{Error, F, Keys, SC, error::guard, threads::side_by_side};

struct Circuit<T: Traces> {
    aggregator: T::Aggregator,
    key: Key<T>,
}

impl<T: Traces> Circuit<T> {
    fn load(
        traces: &T,
        kind: CircuitKind,
        child: &MultiStarkProvingKey<SC>,
        pk: &Arc<MultiStarkProvingKey<SC>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            key: traces.load_key(pk)?,
            aggregator: guard("commit to a verifying key", || {
                Aggregator::new(traces, kind, child, pk)
            })??,
        })
    }
}

pub(crate) struct Aggregation<T: Traces> {
    leaf: Circuit<T>,
    internal_for_leaf: Circuit<T>,
    recursive: Circuit<T>,
}

impl<T: Traces> Aggregation<T> {
    pub fn load(traces: &T, keys: &Keys) -> Result<Self, Error> {
        let (app, all) = (keys.app()?, keys.aggregation()?);
        let (leaf, internal) = (&all.prefix.leaf, &all.prefix.internal_for_leaf);
        let _span = tracing::info_span!("load_key").entered();
        let internals = || {
            side_by_side(
                || Circuit::load(traces, CircuitKind::InternalForLeaf, leaf, internal),
                || {
                    Circuit::load(
                        traces,
                        CircuitKind::Recursive,
                        internal,
                        &all.internal_recursive,
                    )
                },
            )
        };
        let (leaf, (internal_for_leaf, recursive)) = side_by_side(
            || Circuit::load(traces, CircuitKind::Leaf, app, leaf),
            internals,
        )?;
        Ok(Self {
            leaf,
            internal_for_leaf,
            recursive,
        })
    }

    fn circuit(&self, level: usize) -> &Circuit<T> {
        match level {
            LEAF => &self.leaf,
            INTERNAL_FOR_LEAF => &self.internal_for_leaf,
            _ => &self.recursive,
        }
    }

    /// The key of the nodes in `level`.
    pub fn key(&self, level: usize) -> &Key<T> {
        &self.circuit(level).key
    }

    /// The traces of a node in `level`.
    pub fn trace(
        &self,
        traces: &T,
        level: usize,
        children: &[&Proof<SC>],
    ) -> Result<ProvingContext<T::Backend>, Error> {
        let kind = match level {
            LEAF => ChildVkKind::App,
            INTERNAL_FOR_LEAF | FIRST_RECURSIVE => ChildVkKind::Standard,
            _ => ChildVkKind::RecursiveSelf,
        };
        let aggregator = &self.circuit(level).aggregator;
        guard("make the traces of an aggregation proof", || {
            aggregator.trace(traces, children, kind)
        })?
    }

    /// The commitments to the four verifying keys, from the app's to the recursive one.
    pub fn commits(&self) -> [VkCommit<F>; 4] {
        [
            self.leaf.aggregator.vk_commit(false),
            self.internal_for_leaf.aggregator.vk_commit(false),
            self.recursive.aggregator.vk_commit(false),
            self.recursive.aggregator.vk_commit(true),
        ]
    }
}
