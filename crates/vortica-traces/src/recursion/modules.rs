//! OpenVM's CPU modules of the verifier, built one by one so that each can be run alone.

use std::sync::Arc;

use openvm_cpu_backend::CpuBackend;
use openvm_recursion_circuit::{
    batch_constraint::BatchConstraintModule,
    gkr::GkrModule,
    proof_shape::ProofShapeModule,
    stacking::StackingModule,
    system::{
        AggregationSubCircuit, AirModule, BusIndexManager, GlobalCtxCpu, Preflight, TraceGenModule,
        VerifierConfig, VerifierSubCircuit,
    },
    transcript::TranscriptModule,
    whir::WhirModule,
};
use openvm_stark_backend::{
    TranscriptHistory, duplex_sponge::DuplexSpongeRecorder, keygen::types::MultiStarkVerifyingKey,
    proof::Proof,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, F};
use tracing::Span;
use vortica::kernels::Permutation;

use super::VerifierError;
use crate::HostTrace;

/// The heights that some AIRs must have, if any.
pub(super) type Heights<'a> = Option<&'a [usize]>;

/// OpenVM's modules, in the order of their AIRs. Two tables follow those AIRs: of powers of two, and of exponents.
pub(super) struct Modules {
    pub constraints: BatchConstraintModule,
    pub transcript: TranscriptModule,
    pub shape: ProofShapeModule,
    pub gkr: GkrModule,
    pub stacking: StackingModule,
    pub whir: WhirModule,
}

/// The required heights of a circuit, by module.
pub(super) struct ModuleHeights<'a> {
    pub constraints: Heights<'a>,
    pub transcript: Heights<'a>,
    pub shape: Heights<'a>,
    pub gkr: Heights<'a>,
    pub stacking: Heights<'a>,
    pub whir: Heights<'a>,
    pub tables: Heights<'a>,
}

impl Modules {
    pub fn new(
        vk: &Arc<MultiStarkVerifyingKey<SC>>,
        max_proofs: usize,
        config: VerifierConfig,
    ) -> Self {
        // No trace depends on the numbers of the buses, but only a whole circuit gives an inventory of them.
        let circuit = VerifierSubCircuit::<1>::new_with_options(vk.clone(), config);
        let buses = || circuit.bus_inventory().clone();
        let numbers = &mut BusIndexManager::new();
        Self {
            constraints: BatchConstraintModule::new(
                vk,
                numbers,
                buses(),
                max_proofs,
                config.has_cached,
            ),
            transcript: TranscriptModule::new(
                buses(),
                vk.inner.params.clone(),
                config.final_state_bus_enabled,
            ),
            shape: ProofShapeModule::new(
                &vk.as_ref().into(),
                numbers,
                buses(),
                config.continuations_enabled,
            ),
            gkr: GkrModule::new(vk, numbers, buses()),
            stacking: StackingModule::new(vk, numbers, buses()),
            whir: WhirModule::new(vk, numbers, buses()),
        }
    }

    /// Follows the verifier through `proof`, without the hashing of what it opens.
    pub fn preflight(&self, vk: &MultiStarkVerifyingKey<SC>, proof: &Proof<SC>) -> Preflight {
        let mut sponge = DuplexSpongeRecorder::<F, _, 16, 8>::from(Permutation);
        let mut preflight = Preflight::default();
        self.shape
            .run_preflight(vk, proof, &mut preflight, &mut sponge);
        self.gkr.run_preflight(proof, &mut preflight, &mut sponge);
        self.constraints
            .run_preflight(vk, proof, &mut preflight, &mut sponge);
        self.stacking
            .run_preflight(proof, &mut preflight, &mut sponge);
        self.whir.run_preflight(proof, &mut preflight, &mut sponge);
        preflight.transcript = sponge.into_log();
        preflight
    }

    pub fn split<'a>(&self, mut heights: Heights<'a>) -> ModuleHeights<'a> {
        let mut take = |count| heights.as_mut()?.split_off(..count);
        ModuleHeights {
            constraints: take(self.constraints.num_airs()),
            transcript: take(self.transcript.num_airs()),
            shape: take(self.shape.num_airs()),
            gkr: take(self.gkr.num_airs()),
            stacking: take(self.stacking.num_airs()),
            whir: take(self.whir.num_airs()),
            tables: take(2),
        }
    }
}

/// What the modules make their traces from.
pub(super) struct Children<'a> {
    pub vk: &'a MultiStarkVerifyingKey<SC>,
    pub proofs: Vec<Proof<SC>>,
    pub preflights: Vec<Preflight>,
    /// The caller's span, for the modules that run on other threads.
    pub span: Span,
}

impl Children<'_> {
    /// The traces of one `module`, which adds its lookups to the `shared` tables.
    pub fn trace<M: TraceGenModule<GlobalCtxCpu, CpuBackend<SC>>>(
        &self,
        module: &M,
        shared: &M::ModuleSpecificCtx<'_>,
        heights: Heights,
    ) -> Result<Vec<HostTrace>, VerifierError> {
        let _span = self.span.enter();
        module
            .generate_proving_ctxs(self.vk, &self.proofs, &self.preflights, shared, heights)
            .ok_or(VerifierError::TooTall)
    }
}
