//! The traces of a verifier on the card. Those of its frame are uploaded.

use openvm_recursion_circuit::{batch_constraint::commit_child_vk, system::VerifierConfig};
use openvm_stark_backend::{SystemParams, proof::Proof};
use vortica_openvm::SC;
use vortica_runtime::{Failure, Result};
use vortica_traces::{VerifierError, VerifierInput, VerifierTracer};

use super::{Constraints, Frame, NodeTracegen, Verifier, VerifyingKey};
use crate::provers::{Card, Committed, Traces};

impl NodeTracegen for Card {
    type Tracer = VerifierTracer;

    fn tracer(
        &self,
        vk: &VerifyingKey,
        slots: usize,
        config: VerifierConfig,
    ) -> Result<VerifierTracer> {
        Ok(VerifierTracer::new(self.device, vk, slots, config)?)
    }

    fn commit_constraints(&self, params: &SystemParams, vk: &VerifyingKey) -> Committed<Self> {
        commit_child_vk(&self.engine(params), vk, true)
    }

    fn trace_node(
        &self,
        verifier: &Verifier<Self>,
        children: &[&Proof<SC>],
        mut frame: Frame,
    ) -> Result<Option<Traces<Self>>> {
        let (cached, hashed) = match &verifier.constraints {
            Constraints::Committed(cached) => (Some(cached), None),
            Constraints::Hashed(rows) => (None, Some(rows)),
        };
        let input = VerifierInput {
            vk: &verifier.vk,
            proofs: children,
            constraints: hashed,
        };
        let made = self.make_traces(|context| {
            let mut own = match verifier.tracer.trace(context, input, &mut frame.lookups()) {
                Err(VerifierError::TooTall) => return Ok(None),
                other => other.map_err(Failure::transient)?,
            };
            if let Some(hash) = hashed.and_then(|it| it.dag_commit_info.as_ref()) {
                own[0].public_values = hash.commit.to_vec();
            }
            let (before, after) = frame.into_traces();
            let mut all = context.upload_traces(before)?;
            let first_of_verifier = all.len();
            all.extend(own);
            all.extend(context.upload_traces(after)?);
            Ok(Some((all, first_of_verifier)))
        })?;
        Ok(made.map(|(all, first_of_verifier)| {
            let cached = cached.map(|it| (first_of_verifier, it));
            Self::assemble(all.into_iter().enumerate(), cached)
        }))
    }
}
