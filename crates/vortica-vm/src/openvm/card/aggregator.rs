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
use openvm_stark_backend::{
    keygen::types::{MultiStarkProvingKey, MultiStarkVerifyingKey},
    proof::Proof,
    prover::{CommittedTraceData, ProvingContext},
};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_traces::{VerifierInput, VerifierTracer, without_openings};

use super::{CardTraces, Native, proving_context};
use crate::{
    Arity, Error, F, SC,
    openvm::{
        cpu::Host,
        traces::{Aggregator, CircuitKind},
    },
};

pub(crate) struct CardAggregator {
    verifier: VerifierTracer,
    child: VerifiedKey,
    /// Only the recursive circuit has it.
    own: Option<VerifiedKey>,
}

/// A key that the circuit verifies proofs under, and the cached trace of its constraints.
struct VerifiedKey {
    vk: Arc<MultiStarkVerifyingKey<SC>>,
    constraints: CommittedTraceData<Native>,
}

impl CardAggregator {
    fn key(&self, own: bool) -> &VerifiedKey {
        match own {
            true => self.own.as_ref().expect("the circuit is recursive"),
            false => &self.child,
        }
    }
}

impl Aggregator<CardTraces> for CardAggregator {
    fn new(
        traces: &CardTraces,
        kind: CircuitKind,
        child: &MultiStarkProvingKey<SC>,
        pk: &Arc<MultiStarkProvingKey<SC>>,
    ) -> Result<Self, Error> {
        let engine = traces.card.engine(&pk.params);
        let commit = |vk: MultiStarkVerifyingKey<SC>| VerifiedKey {
            constraints: commit_child_vk(&engine, &vk, true),
            vk: Arc::new(vk),
        };
        let child = commit(child.get_vk());
        let children = match kind {
            CircuitKind::Leaf => Arity::MAX.leaf(),
            _ => Arity::MAX.internal(),
        };
        let config = VerifierConfig {
            continuations_enabled: true,
            ..VerifierConfig::default()
        };
        Ok(Self {
            verifier: VerifierTracer::new(&traces.card.device, &child.vk, children, config)?,
            own: (kind == CircuitKind::Recursive).then(|| commit(pk.get_vk())),
            child,
        })
    }

    fn trace(
        &self,
        traces: &CardTraces,
        children: &[&Proof<SC>],
        kind: ChildVkKind,
    ) -> Result<ProvingContext<Native>, Error> {
        let is_own = matches!(kind, ChildVkKind::RecursiveSelf);
        let around = InnerTraceGen::<Host, ()>::generate_pre_verifier_subcircuit_ctxs(
            &InnerTraceGenImpl {
                deferral_enabled: false,
            },
            &Vec::from_iter(children.iter().map(|it| without_openings(it))),
            ProofsType::Vm,
            None,
            matches!(kind, ChildVkKind::App),
            self.vk_commit(is_own),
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
        let (key, first_of_verifier) = (self.key(is_own), around.air_proving_ctxs.len());
        let input = VerifierInput {
            vk: &key.vk,
            proofs: children,
            constraints: None,
        };
        let made = traces.card.make_traces(|context| {
            let mut made = context
                .upload_traces(around.air_proving_ctxs)
                .map_err(Error::proving)?;
            made.extend(
                (self.verifier.trace(context, input, &mut lookups)).map_err(Error::proving)?,
            );
            Ok(made)
        })?;
        Ok(proving_context(
            made.into_iter().enumerate(),
            first_of_verifier,
            &key.constraints,
        ))
    }

    fn vk_commit(&self, own: bool) -> VkCommit<F> {
        let key = self.key(own);
        VkCommit {
            cached_commit: key.constraints.commitment,
            vk_pre_hash: key.vk.pre_hash,
        }
    }
}
