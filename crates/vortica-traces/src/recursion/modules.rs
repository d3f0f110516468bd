//! OpenVM's CPU modules of the verifier, built one by one so that each can be run alone.

use std::{iter::zip, ops::Range, slice, sync::Arc};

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
use rayon::prelude::*;
use tracing::Span;
use vortica::kernels::Permutation;

use super::{VerifierError, joining::Layout};
use crate::HostTrace;

/// The heights that some AIRs must have, if any.
pub(super) type Heights<'a> = Option<&'a [usize]>;

/// One of OpenVM's modules, and the numbers of its AIRs in the circuit.
pub(super) struct Placed<M> {
    pub module: M,
    pub airs: Range<usize>,
}

/// A module that is run on each child alone, and how the traces of its AIRs are [joined](super::joining).
pub(super) struct ByChild<M> {
    pub placed: Placed<M>,
    pub layouts: Vec<Layout>,
}

/// OpenVM's modules, in the order of their AIRs. Two tables follow those AIRs: of powers of two, and of exponents.
pub(super) struct Modules {
    pub constraints: ByChild<BatchConstraintModule>,
    pub transcript: Placed<TranscriptModule>,
    pub shape: Placed<ProofShapeModule>,
    pub gkr: Placed<GkrModule>,
    pub stacking: ByChild<StackingModule>,
    pub whir: ByChild<WhirModule>,
}

/// The trait of the modules that make their traces on the host.
pub(super) trait HostModule: TraceGenModule<GlobalCtxCpu, CpuBackend<SC>> {}
impl<M: TraceGenModule<GlobalCtxCpu, CpuBackend<SC>>> HostModule for M {}

impl Modules {
    pub fn new(
        vk: &Arc<MultiStarkVerifyingKey<SC>>,
        max_proofs: usize,
        config: VerifierConfig,
    ) -> Result<Self, vortica::Error> {
        // No trace depends on the numbers of the buses, but only a whole circuit gives an inventory of them.
        let circuit = VerifierSubCircuit::<1>::new_with_options(vk.clone(), config);
        let buses = || circuit.bus_inventory().clone();
        let numbers = &mut BusIndexManager::new();
        let params = vk.inner.params.clone();
        let constraints = BatchConstraintModule::new(vk, numbers, buses(), 1, config.has_cached);
        let transcript = TranscriptModule::new(buses(), params, config.final_state_bus_enabled);
        let frame = vk.as_ref().into();
        let shape = ProofShapeModule::new(&frame, numbers, buses(), config.continuations_enabled);
        let next = &mut 0;
        Ok(Self {
            constraints: Placed::at(next, constraints).by_child(max_proofs)?,
            transcript: Placed::at(next, transcript),
            shape: Placed::at(next, shape),
            gkr: Placed::at(next, GkrModule::new(vk, numbers, buses())),
            stacking: Placed::at(next, StackingModule::new(vk, numbers, buses()))
                .by_child(max_proofs)?,
            whir: Placed::at(next, WhirModule::new(vk, numbers, buses())).by_child(max_proofs)?,
        })
    }

    /// Follows the verifier through `proof`, without the hashing of what it opens.
    pub fn preflight(&self, vk: &MultiStarkVerifyingKey<SC>, proof: &Proof<SC>) -> Preflight {
        let mut sponge = DuplexSpongeRecorder::<F, _, 16, 8>::from(Permutation);
        let mut preflight = Preflight::default();
        let (shape, gkr) = (&self.shape.module, &self.gkr.module);
        let constraints = &self.constraints.placed.module;
        let (stacking, whir) = (&self.stacking.placed.module, &self.whir.placed.module);
        shape.run_preflight(vk, proof, &mut preflight, &mut sponge);
        gkr.run_preflight(proof, &mut preflight, &mut sponge);
        constraints.run_preflight(vk, proof, &mut preflight, &mut sponge);
        stacking.run_preflight(proof, &mut preflight, &mut sponge);
        whir.run_preflight(proof, &mut preflight, &mut sponge);
        preflight.transcript = sponge.into_log();
        preflight
    }
}

impl<M: AirModule> Placed<M> {
    /// Gives the AIRs of `module` their numbers, from the `next` on.
    fn at(next: &mut usize, module: M) -> Self {
        let first = *next;
        *next += module.num_airs();
        Self {
            module,
            airs: first..*next,
        }
    }

    fn by_child(self, slots: usize) -> Result<ByChild<M>, vortica::Error> {
        let airs = self.module.airs();
        let layouts = airs.iter().map(|air| Layout::of(air, slots));
        Ok(ByChild {
            layouts: layouts.collect::<Result<_, _>>()?,
            placed: self,
        })
    }
}

impl<M> Placed<M> {
    /// The heights of this module's AIRs, among those of the `circuit`.
    pub fn heights<'a>(&self, circuit: Heights<'a>) -> Heights<'a> {
        circuit.map(|it| &it[self.airs.clone()])
    }
}

/// What the modules make their traces from.
#[derive(Clone, Copy)]
pub(super) struct Children<'a> {
    pub vk: &'a MultiStarkVerifyingKey<SC>,
    pub proofs: &'a [Proof<SC>],
    pub preflights: &'a [Preflight],
    /// The heights of all the circuit's AIRs.
    pub heights: Heights<'a>,
}

impl Children<'_> {
    /// The traces of one module, which adds its lookups to the `shared` tables.
    pub fn trace<M: HostModule>(
        self,
        placed: &Placed<M>,
        shared: &M::ModuleSpecificCtx<'_>,
    ) -> Result<Vec<HostTrace>, VerifierError> {
        let heights = placed.heights(self.heights);
        placed
            .module
            .generate_proving_ctxs(self.vk, self.proofs, self.preflights, shared, heights)
            .ok_or(VerifierError::TooTall)
    }

    /// The parts of those traces that belong to one child, which has this `number`, this proof and this preflight.
    pub fn trace_part<M: HostModule>(
        self,
        module: &ByChild<M>,
        shared: &M::ModuleSpecificCtx<'_>,
        number: usize,
        (proof, preflight): (&Proof<SC>, &Preflight),
    ) -> Result<Vec<HostTrace>, VerifierError> {
        let alone = Children {
            proofs: slice::from_ref(proof),
            preflights: slice::from_ref(preflight),
            ..self
        };
        let mut traces = alone.trace(&module.placed, shared)?;
        for (layout, trace) in zip(&module.layouts, &mut traces) {
            layout.make_part(&mut trace.common_main, number);
        }
        Ok(traces)
    }

    /// The parts of every child, made side by side.
    pub fn trace_parts<'c, M: HostModule<ModuleSpecificCtx<'c>: Sync>>(
        self,
        module: &ByChild<M>,
        shared: &M::ModuleSpecificCtx<'c>,
    ) -> Result<Vec<Vec<HostTrace>>, VerifierError> {
        let span = Span::current();
        let children = self.proofs.par_iter().zip(self.preflights).enumerate();
        children
            .map(|(number, child)| span.in_scope(|| self.trace_part(module, shared, number, child)))
            .collect()
    }
}
