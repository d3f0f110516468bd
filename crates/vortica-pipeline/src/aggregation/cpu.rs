//! The traces of an aggregation circuit, by OpenVM's CPU modules alone.

use std::sync::Arc;

use openvm_continuations::{
    circuit::inner::{InnerTraceGenImpl, ProofsType},
    prover::{ChildVkKind, InnerAggregationProver},
};
use openvm_recursion_circuit::system::VerifierSubCircuit;
use openvm_stark_backend::proof::Proof;
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_openvm::{Arity, Circuit, F, Keys, SC, StockEngine};
use vortica_runtime::Result;

use super::NodeTracegen;
use crate::provers::{Cpu, Host, Traces};

type Stock<const CHILDREN: usize> =
    InnerAggregationProver<Host, VerifierSubCircuit<CHILDREN>, InnerTraceGenImpl>;

pub(crate) enum CpuTracer {
    Leaf(Stock<{ Arity::MAX.leaf() }>),
    Internal(Stock<{ Arity::MAX.internal() }>),
}

impl NodeTracegen for Cpu {
    type Tracer = CpuTracer;

    fn tracer(&self, keys: &Keys, circuit: Circuit, child: Circuit) -> Result<CpuTracer> {
        let child = Arc::new(keys.verifying(child)?.clone());
        let pk = keys.proving(circuit)?.clone();
        let is_recursive = circuit == Circuit::Recursive;
        Ok(if circuit == Circuit::Leaf {
            CpuTracer::Leaf(Stock::from_pk::<StockEngine>(child, pk, is_recursive, None))
        } else {
            CpuTracer::Internal(Stock::from_pk::<StockEngine>(child, pk, is_recursive, None))
        })
    }

    fn trace_node(
        &self,
        tracer: &CpuTracer,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<Traces<Self>> {
        let proofs = Vec::from_iter(children.iter().copied().cloned());
        let vm = ProofsType::Vm;
        Ok(match tracer {
            CpuTracer::Leaf(it) => it.generate_proving_ctx(&proofs, kind, vm, None, &()),
            CpuTracer::Internal(it) => it.generate_proving_ctx(&proofs, kind, vm, None, &()),
        })
    }

    fn vk_commit(tracer: &CpuTracer, kind: ChildVkKind) -> VkCommit<F> {
        let is_own = matches!(kind, ChildVkKind::RecursiveSelf);
        match tracer {
            CpuTracer::Leaf(it) => it.get_vk_commit(is_own),
            CpuTracer::Internal(it) => it.get_vk_commit(is_own),
        }
    }
}
