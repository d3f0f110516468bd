//! The traces of the circuit that verifies proofs, which is most of every aggregation circuit.
//!
//! Nearly all of its cells come from hashing the rows that WHIR opens. Kernels make those traces: the opened rows, their
//! Merkle paths, and Poseidon2. OpenVM's CPU modules make the others meanwhile.

mod openings;
mod remainders;
mod transcript;

use std::{iter::zip, sync::Arc};

use itertools::Itertools;
use openvm_cpu_backend::CpuBackend;
use openvm_recursion_circuit::{
    batch_constraint::{BatchConstraintModule, expr_eval::CachedTraceRecord},
    gkr::GkrModule,
    primitives::{exp_bits_len::ExpBitsLenCpuTraceGenerator, pow::PowerCheckerCpuTraceGenerator},
    proof_shape::ProofShapeModule,
    stacking::StackingModule,
    system::{
        AggregationSubCircuit, AirModule, BusIndexManager, GlobalCtxCpu, Preflight, TraceGenModule,
        VerifierConfig, VerifierExternalData, VerifierSubCircuit,
    },
    transcript::TranscriptModule,
    whir::WhirModule,
};
use openvm_stark_backend::{
    AirRef, TranscriptHistory, duplex_sponge::DuplexSpongeRecorder,
    keygen::types::MultiStarkVerifyingKey, proof::Proof,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, F};
use rayon::prelude::*;
use tracing::{Span, info_span};
use vortica::kernels::{Permutation, as_words};
use vortica_device::Device;

pub(crate) use self::openings::source;
pub use self::remainders::without_openings;
use self::{
    openings::{Openings, OpeningsTracer},
    transcript::TranscriptRows,
};
use crate::{
    AirTrace, Context, HostTrace, Trace,
    context::unknown_air,
    poseidon2::{Inputs, Poseidon2Tracer},
};

/// The Poseidon2 AIR's two buses, in the order of their columns.
const PERMUTE_BUS: u32 = 0;
const COMPRESS_BUS: u32 = 1;
/// The place of the opened rows among WHIR's AIRs.
const OPENED_ROWS: usize = 3;
/// The rows of the table of powers of two.
const POWER_ROWS: usize = 32;

/// Why a verifier has no traces.
#[derive(Debug, thiserror::Error)]
pub enum VerifierError {
    /// The device failed.
    #[error(transparent)]
    Device(#[from] vortica::Error),
    /// A trace needs more rows than its required height.
    #[error("the proofs do not fit the circuit's fixed heights")]
    TooTall,
}

impl From<vortica_device::Error> for VerifierError {
    fn from(error: vortica_device::Error) -> Self {
        Self::Device(error.into())
    }
}

/// What a verifier is to check.
#[derive(Clone, Copy)]
pub struct VerifierInput<'a> {
    /// The key of the proofs.
    pub vk: &'a MultiStarkVerifyingKey<SC>,
    /// OpenVM's modules panic on one that has not the key's shape.
    pub proofs: &'a [&'a Proof<SC>],
    /// The key's constraints, for a circuit that has no cached trace of them. Its first AIR then gets its public values
    /// from the caller, as it otherwise gets that trace.
    pub constraints: Option<&'a CachedTraceRecord>,
}

/// Makes the traces of OpenVM's `VerifierSubCircuit`. Any number of threads can share it.
pub struct VerifierTracer {
    constraints: BatchConstraintModule,
    transcript: TranscriptModule,
    shape: ProofShapeModule,
    gkr: GkrModule,
    stacking: StackingModule,
    whir: WhirModule,
    openings: OpeningsTracer,
    poseidon2: Poseidon2Tracer,
}

/// One proof's share of the work that the host does first.
struct Prepared {
    preflight: Preflight,
    transcript: TranscriptRows,
    openings: Openings,
}

/// The heights that some AIRs must have, if any.
type Heights<'a> = Option<&'a [usize]>;

impl VerifierTracer {
    /// For the circuit that verifies up to `max_proofs` under `vk`. OpenVM panics on a key that it cannot verify.
    pub fn new(
        device: &Device,
        vk: &Arc<MultiStarkVerifyingKey<SC>>,
        max_proofs: usize,
        config: VerifierConfig,
    ) -> Result<Self, vortica::Error> {
        // No trace depends on the numbers of the buses, but only a whole circuit gives an inventory of them.
        let circuit = VerifierSubCircuit::<1>::new_with_options(vk.clone(), config);
        let (buses, numbers) = (
            || circuit.bus_inventory().clone(),
            &mut BusIndexManager::new(),
        );
        let transcript = TranscriptModule::new(
            buses(),
            vk.inner.params.clone(),
            config.final_state_bus_enabled,
        );
        let whir = WhirModule::new(vk, numbers, buses());
        let hashing = transcript.airs::<SC>();
        expect_air(&hashing[2], "MerkleVerifyAir", openings::PATHS_WIDTH)?;
        expect_air(
            &whir.airs()[OPENED_ROWS],
            "InitialOpenedValuesAir",
            openings::ROWS_WIDTH,
        )?;
        Ok(Self {
            constraints: BatchConstraintModule::new(
                vk,
                numbers,
                buses(),
                max_proofs,
                config.has_cached,
            ),
            shape: ProofShapeModule::new(
                &vk.as_ref().into(),
                numbers,
                buses(),
                config.continuations_enabled,
            ),
            gkr: GkrModule::new(vk, numbers, buses()),
            stacking: StackingModule::new(vk, numbers, buses()),
            openings: OpeningsTracer::new(device)?,
            poseidon2: Poseidon2Tracer::new(device, hashing[1].common_main_width(), 2)?,
            transcript,
            whir,
        })
    }

    /// Queues the trace of each of the circuit's AIRs, with the lookups that the circuit around it makes in `external`.
    pub fn trace(
        &self,
        context: &mut Context,
        input: VerifierInput,
        external: &mut VerifierExternalData,
    ) -> Result<Vec<AirTrace>, VerifierError> {
        let VerifierInput {
            vk,
            proofs,
            constraints,
        } = input;
        let prepare = |proof: &&Proof<SC>| self.prepare(vk, proof);
        let prepared: Vec<_> =
            info_span!("prepare_proofs").in_scope(|| proofs.par_iter().map(prepare).collect());
        let (preflights, transcripts, openings): (Vec<_>, Vec<_>, Vec<_>) = (prepared
            .into_iter()
            .map(|it| (it.preflight, it.transcript, it.openings)))
        .multiunzip();
        let mut compressions = external.poseidon2_compress_inputs.clone();
        if let Some(state) = &mut external.final_transcript_state {
            **state = *(preflights[0].transcript.perm_results().last())
                .expect("a log starts with a state");
            compressions.push(**state);
        }

        let [
            of_constraints,
            of_transcript,
            of_shape,
            of_gkr,
            of_stacking,
            of_whir,
            of_tables,
        ] = self.split(external.required_heights);
        let host = Modules {
            vk,
            proofs: &proofs.iter().map(|it| without_openings(it)).collect_vec(),
            preflights: &preflights,
            span: Span::current(),
        };
        let powers = Arc::new(PowerCheckerCpuTraceGenerator::<2, POWER_ROWS>::default());
        (external.power_check_inputs.iter()).for_each(|&exponent| _ = powers.add_pow(exponent));
        let (ranges, exponents) = (
            external.range_check_inputs.as_slice(),
            ExpBitsLenCpuTraceGenerator::default(),
        );
        let mut beside = [const { Err(VerifierError::TooTall) }; 3];

        let (hashing, gkr, whir, exponents) = rayon::in_place_scope(|scope| {
            let [first, second, third] = &mut beside;
            scope.spawn(|_| {
                *first = host.trace(
                    &self.constraints,
                    &(constraints, powers.clone()),
                    of_constraints,
                )
            });
            scope.spawn(|_| *second = host.trace(&self.shape, &(powers.clone(), ranges), of_shape));
            scope.spawn(|_| *third = host.trace(&self.stacking, &(), of_stacking));

            let hashed = self.openings.hash(context, openings)?;
            // GKR's traces fill the wait for the card.
            let gkr = host.trace(&self.gkr, &exponents, of_gkr)?;
            let (proofs, preflights): (Vec<_>, Vec<_>) = (zip(zip(proofs, &preflights), &hashed))
                .map(|((proof, preflight), hashed)| {
                    Ok(remainders::shorten(
                        proof,
                        preflight,
                        &hashed.download(context.stream)?,
                    ))
                })
                .collect::<Result<Vec<_>, VerifierError>>()?
                .into_iter()
                .unzip();
            let shortened = Modules {
                proofs: &proofs,
                preflights: &preflights,
                span: Span::current(),
                vk,
            };
            let mut whir =
                context.upload_traces(shortened.trace(&self.whir, &exponents, of_whir)?)?;

            let least = |heights: Heights, air: usize| heights.map_or(1, |it| it[air]);
            let rows = &mut whir[OPENED_ROWS].trace;
            let least_heights = [least(of_whir, OPENED_ROWS), least(of_transcript, 2)];
            let (made, mut lookups) = self.openings.trace(context, &hashed, rows, least_heights)?;
            let paths;
            [*rows, paths] = made;
            let transcript = transcript::join(&transcripts, least(of_transcript, 0));
            let permutations = transcripts
                .iter()
                .map(|it| &it.permuted)
                .chain([external.poseidon2_permute_inputs]);
            for (states, bus) in permutations
                .map(|it| (it, PERMUTE_BUS))
                .chain([(&compressions, COMPRESS_BUS)])
            {
                lookups.push(Inputs::in_buffer(
                    &context.upload(as_words(states.as_flattened()))?,
                    16,
                    bus,
                ));
            }
            let poseidon2: Trace =
                self.poseidon2
                    .trace(context, &lookups, least(of_transcript, 1))?;
            let mut hashing = context.upload_traces(vec![transcript])?;
            hashing.extend([poseidon2.into(), paths.into()]);
            let exponents = exponents.generate_trace_row_major(of_tables.map(|it| it[1]));
            Ok::<_, VerifierError>((hashing, gkr, whir, exponents.ok_or(VerifierError::TooTall)?))
        })?;

        let [constraints, shape, stacking] = beside;
        let tables = [powers.generate_trace_row_major(), exponents].map(HostTrace::simple_no_pis);
        let mut traces = context.upload_traces(constraints?)?;
        traces.extend(hashing);
        traces.extend(
            context.upload_traces(shape?.into_iter().chain(gkr).chain(stacking?).collect())?,
        );
        traces.extend(whir);
        traces.extend(context.upload_traces(tables.into())?);
        let has_heights = |heights: &[usize]| traces.iter().map(|it| &it.trace.height).eq(heights);
        match external.required_heights.is_none_or(has_heights) {
            true => Ok(traces),
            false => Err(VerifierError::TooTall),
        }
    }

    /// Follows the verifier through `proof`, without the hashing of what it opens.
    fn prepare(&self, vk: &MultiStarkVerifyingKey<SC>, proof: &Proof<SC>) -> Prepared {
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
        Prepared {
            transcript: TranscriptRows::new(&preflight.transcript),
            openings: Openings::new(&vk.inner.params, &proof.whir_proof, &preflight),
            preflight,
        }
    }

    /// The heights of each module's AIRs in the circuit's order, and then those of its two tables.
    fn split<'a>(&self, mut heights: Heights<'a>) -> [Heights<'a>; 7] {
        let counts = [
            self.constraints.num_airs(),
            self.transcript.num_airs(),
            self.shape.num_airs(),
            self.gkr.num_airs(),
            self.stacking.num_airs(),
            self.whir.num_airs(),
            2,
        ];
        counts.map(|count| heights.as_mut()?.split_off(..count))
    }
}

/// What OpenVM's CPU modules make their traces from.
struct Modules<'a> {
    vk: &'a MultiStarkVerifyingKey<SC>,
    proofs: &'a [Proof<SC>],
    preflights: &'a [Preflight],
    span: Span,
}

impl Modules<'_> {
    fn trace<M: TraceGenModule<GlobalCtxCpu, CpuBackend<SC>>>(
        &self,
        module: &M,
        shared: &M::ModuleSpecificCtx<'_>,
        heights: Heights,
    ) -> Result<Vec<HostTrace>, VerifierError> {
        let _span = self.span.enter();
        (module.generate_proving_ctxs(self.vk, self.proofs, self.preflights, shared, heights))
            .ok_or(VerifierError::TooTall)
    }
}

fn expect_air(air: &AirRef<SC>, name: &str, width: usize) -> Result<(), vortica::Error> {
    match air.name() == name && air.common_main_width() == width {
        true => Ok(()),
        false => Err(unknown_air(&air.name(), air.common_main_width())),
    }
}
