//! The traces of an aggregation circuit, by OpenVM's CPU modules alone.

use std::sync::Arc;

use openvm_continuations::{
    circuit::inner::{InnerTraceGenImpl, ProofsType},
    prover::{ChildVkKind, InnerAggregationProver},
};
use openvm_recursion_circuit::system::VerifierSubCircuit;
use openvm_stark_backend::{
    keygen::types::MultiStarkProvingKey, proof::Proof, prover::ProvingContext,
};
use openvm_verify_stark_host::pvs::VkCommit;

use super::{CpuTraces, Host};
use crate::{
    Arity, Error, F, SC, StockEngine,
    openvm::traces::{Aggregator, CircuitKind},
};

type Stock<const CHILDREN: usize> =
    InnerAggregationProver<Host, VerifierSubCircuit<CHILDREN>, InnerTraceGenImpl>;

pub(crate) enum CpuAggregator {
    Leaf(Stock<{ Arity::MAX.leaf() }>),
    Internal(Stock<{ Arity::MAX.internal() }>),
}

impl Aggregator<CpuTraces> for CpuAggregator {
    fn new(
        _: &CpuTraces,
        kind: CircuitKind,
        child: &MultiStarkProvingKey<SC>,
        pk: &Arc<MultiStarkProvingKey<SC>>,
    ) -> Result<Self, Error> {
        let (child, pk, is_recursive) = (
            Arc::new(child.get_vk()),
            pk.clone(),
            kind == CircuitKind::Recursive,
        );
        Ok(match kind {
            CircuitKind::Leaf => Self::Leaf(Stock::from_pk::<StockEngine>(child, pk, false, None)),
            _ => Self::Internal(Stock::from_pk::<StockEngine>(child, pk, is_recursive, None)),
        })
    }

    fn trace(
        &self,
        _: &CpuTraces,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<ProvingContext<Host>, Error> {
        let children = Vec::from_iter(children.iter().copied().cloned());
        Ok(match self {
            Self::Leaf(it) => it.generate_proving_ctx(&children, kind, ProofsType::Vm, None, &()),
            Self::Internal(it) => {
                it.generate_proving_ctx(&children, kind, ProofsType::Vm, None, &())
            }
        })
    }

    fn vk_commit(&self, own: bool) -> VkCommit<F> {
        match self {
            Self::Leaf(it) => it.get_vk_commit(own),
            Self::Internal(it) => it.get_vk_commit(own),
        }
    }
}
