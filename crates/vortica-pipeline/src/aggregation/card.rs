//! The traces of an aggregation circuit on the card: OpenVM's few rows of public values, and then its verifier's.

use std::sync::Arc;

use openvm_continuations::{
    circuit::inner::{InnerTraceGen, InnerTraceGenImpl, ProofsType},
    prover::ChildVkKind,
};
use openvm_recursion_circuit::{
    batch_constraint::commit_child_vk,
    system::{VerifierConfig, VerifierExternalData},
};
use openvm_stark_backend::{keygen::types::MultiStarkVerifyingKey, proof::Proof};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_openvm::{Arity, Circuit, F, Keys, SC};
use vortica_runtime::{Failure, Result};
use vortica_traces::{VerifierInput, VerifierTracer, without_openings};

use super::NodeTracegen;
use crate::provers::{Card, Committed, Host, Traces};

pub(crate) struct CardTracer {
    verifier: VerifierTracer,
    child: VerifiedKey,
    /// Only the recursive circuit verifies proofs under its own key.
    own: Option<VerifiedKey>,
}

/// A key that the circuit verifies proofs under, and the cached trace of its constraints.
struct VerifiedKey {
    vk: Arc<MultiStarkVerifyingKey<SC>>,
    constraints: Committed<Card>,
}

impl CardTracer {
    fn key(&self, kind: ChildVkKind) -> &VerifiedKey {
        match kind {
            ChildVkKind::RecursiveSelf => self.own.as_ref().expect("the circuit is recursive"),
            _ => &self.child,
        }
    }
}

impl NodeTracegen for Card {
    type Tracer = CardTracer;

    fn tracer(&self, keys: &Keys, circuit: Circuit, child: Circuit) -> Result<CardTracer> {
        let pk = keys.proving(circuit)?;
        let engine = self.engine(&pk.params);
        let commit = |vk: MultiStarkVerifyingKey<SC>| VerifiedKey {
            constraints: commit_child_vk(&engine, &vk, true),
            vk: Arc::new(vk),
        };
        let child = commit(keys.proving(child)?.get_vk());
        let children = match circuit {
            Circuit::Leaf => Arity::MAX.leaf(),
            _ => Arity::MAX.internal(),
        };
        let config = VerifierConfig {
            continuations_enabled: true,
            ..VerifierConfig::default()
        };
        Ok(CardTracer {
            verifier: VerifierTracer::new(self.device, &child.vk, children, config)?,
            own: (circuit == Circuit::Recursive).then(|| commit(pk.get_vk())),
            child,
        })
    }

    fn trace_node(
        &self,
        tracer: &CardTracer,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<Traces<Self>> {
        let around = InnerTraceGen::<Host, ()>::generate_pre_verifier_subcircuit_ctxs(
            &InnerTraceGenImpl {
                deferral_enabled: false,
            },
            &Vec::from_iter(children.iter().map(|it| without_openings(it))),
            ProofsType::Vm,
            None,
            matches!(kind, ChildVkKind::App),
            Self::vk_commit(tracer, kind),
            &(),
        );
        let mut lookups = VerifierExternalData {
            poseidon2_compress_inputs: &around.poseidon2_compress_inputs,
            poseidon2_permute_inputs: &around.poseidon2_permute_inputs,
            range_check_inputs: &around.range_check_inputs,
            power_check_inputs: &Vec::new(),
            required_heights: None,
            final_transcript_state: None,
        };
        let key = tracer.key(kind);
        let first_of_verifier = around.air_proving_ctxs.len();
        let input = VerifierInput {
            vk: &key.vk,
            proofs: children,
            constraints: None,
        };
        let made = self.make_traces(|context| {
            let mut made = context.upload_traces(around.air_proving_ctxs)?;
            let verifier = tracer.verifier.trace(context, input, &mut lookups);
            made.extend(verifier.map_err(Failure::transient)?);
            Ok(made)
        })?;
        let by_air = made.into_iter().enumerate();
        Ok(Self::assemble(by_air, first_of_verifier, &key.constraints))
    }

    fn vk_commit(tracer: &CardTracer, kind: ChildVkKind) -> VkCommit<F> {
        let key = tracer.key(kind);
        VkCommit {
            cached_commit: key.constraints.commitment,
            vk_pre_hash: key.vk.pre_hash,
        }
    }
}
