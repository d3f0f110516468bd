//! The traces of a verifier, by OpenVM's CPU modules alone.

use itertools::chain;
use openvm_recursion_circuit::{
    batch_constraint::commit_child_vk,
    system::{
        CachedTraceCtx, VerifierConfig, VerifierExternalData, VerifierSubCircuit, VerifierTraceGen,
    },
};
use openvm_stark_backend::{StarkEngine, SystemParams, proof::Proof, prover::ProvingContext};
use openvm_stark_sdk::config::baby_bear_poseidon2::default_duplex_sponge_recorder;
use vortica_openvm::{SC, StockEngine};
use vortica_runtime::Result;
use vortica_traces::HostTrace;

use super::{Constraints, Frame, NodeTracegen, Verifier, VerifyingKey};
use crate::provers::{Committed, Cpu, Host, Traces};

/// OpenVM's verifier, without the number of its slots in its type.
type Stock = Box<
    dyn Fn(CachedTraceCtx<Host>, &[Proof<SC>], &mut VerifierExternalData) -> Option<Vec<HostTrace>>
        + Send
        + Sync,
>;

fn stock<const SLOTS: usize>(vk: VerifyingKey, config: VerifierConfig) -> Stock {
    let verifier = VerifierSubCircuit::<SLOTS>::new_with_options(vk.clone(), config);
    Box::new(move |constraints, proofs, lookups| {
        let transcript = default_duplex_sponge_recorder();
        verifier.generate_proving_ctxs(&vk, constraints, proofs, lookups, &(), transcript)
    })
}

impl NodeTracegen for Cpu {
    type Tracer = Stock;

    fn tracer(&self, vk: &VerifyingKey, slots: usize, config: VerifierConfig) -> Result<Stock> {
        let by_slots = [stock::<1>, stock::<2>, stock::<3>, stock::<4>];
        Ok(by_slots[slots - 1](vk.clone(), config))
    }

    fn commit_constraints(&self, params: &SystemParams, vk: &VerifyingKey) -> Committed<Self> {
        commit_child_vk(&StockEngine::new(params.clone()), vk, true)
    }

    fn trace_node(
        &self,
        verifier: &Verifier<Self>,
        children: &[&Proof<SC>],
        mut frame: Frame,
    ) -> Result<Option<Traces<Self>>> {
        let constraints = match &verifier.constraints {
            Constraints::Committed(cached) => CachedTraceCtx::PcsData(cached.clone()),
            Constraints::Hashed(rows) => CachedTraceCtx::Records(rows.clone()),
        };
        let proofs = Vec::from_iter(children.iter().copied().cloned());
        let own = (verifier.tracer)(constraints, &proofs, &mut frame.lookups());
        Ok(own.map(|own| {
            let (before, after) = frame.into_traces();
            ProvingContext::new(chain!(before, own, after).enumerate().collect())
        }))
    }
}
