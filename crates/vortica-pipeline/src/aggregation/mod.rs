//! The traces of every circuit that verifies proofs.
//!
//! Each is OpenVM's verifier, which has nearly all the cells, in a `frame` of a few small AIRs that differ by circuit. The `card`
//! and the `cpu` differ only in how they trace the verifier. `circuits` keeps what is loaded for each.

mod card;
mod circuits;
mod cpu;
mod frame;

use std::sync::Arc;

use openvm_recursion_circuit::{
    batch_constraint::expr_eval::CachedTraceRecord, system::VerifierConfig,
};
use openvm_stark_backend::{SystemParams, keygen::types::MultiStarkVerifyingKey, proof::Proof};
use vortica_openvm::SC;
use vortica_runtime::Result;

pub(crate) use self::circuits::Circuits;
pub use self::circuits::root_heights;
use self::frame::Frame;
use crate::provers::{Committed, Prover, Traces};

type VerifyingKey = Arc<MultiStarkVerifyingKey<SC>>;

/// All that a device needs to trace the verification of proofs under one key.
pub(crate) struct Verifier<P: NodeTracegen> {
    vk: VerifyingKey,
    constraints: Constraints<P>,
    tracer: P::Tracer,
}

/// The constraints of that key.
enum Constraints<P: Prover> {
    /// A cached trace, which the proof's parent or verifier knows by its commitment.
    Committed(Committed<P>),
    /// Rows of the root's common trace, whose hash it reveals.
    Hashed(CachedTraceRecord),
}

/// How a device makes the traces of a verifier. Its methods may panic, as OpenVM's modules do.
pub(crate) trait NodeTracegen: Prover {
    /// What makes the traces of one verifier.
    type Tracer: Send + Sync;

    /// The tracer of a verifier with so many `slots` for proofs under `vk`.
    fn tracer(
        &self,
        vk: &VerifyingKey,
        slots: usize,
        config: VerifierConfig,
    ) -> Result<Self::Tracer>;

    /// The cached trace of the constraints of `vk`, for a circuit that is proved under `params`.
    fn commit_constraints(&self, params: &SystemParams, vk: &VerifyingKey) -> Committed<Self>;

    /// The traces of a circuit that verifies `children` within `frame`. `None` if they exceed the frame's heights.
    fn trace_node(
        &self,
        verifier: &Verifier<Self>,
        children: &[&Proof<SC>],
        frame: Frame,
    ) -> Result<Option<Traces<Self>>>;
}
