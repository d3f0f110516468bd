//! The traces of the circuit that verifies proofs, which is most of every aggregation circuit.
//!
//! Nearly all of its cells come from hashing the rows that WHIR opens. Kernels make those traces: the opened rows, their
//! Merkle paths, and Poseidon2. OpenVM's CPU modules make the others meanwhile.

mod modules;
mod openings;
mod remainders;
mod transcript;

use std::sync::Arc;

use itertools::{Itertools, izip};
use openvm_recursion_circuit::{
    batch_constraint::expr_eval::CachedTraceRecord,
    primitives::{exp_bits_len::ExpBitsLenCpuTraceGenerator, pow::PowerCheckerCpuTraceGenerator},
    system::{AirModule, VerifierConfig, VerifierExternalData},
};
use openvm_stark_backend::{AirRef, keygen::types::MultiStarkVerifyingKey, proof::Proof};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, F};
use rayon::prelude::*;
use tracing::{Span, info_span};
use vortica::kernels::as_words;
use vortica_device::Device;

pub(crate) use self::openings::source;
pub use self::remainders::without_openings;
use self::{
    modules::{Children, Heights, ModuleHeights, Modules},
    openings::{Hashed, Openings, OpeningsTracer},
    transcript::TranscriptRows,
};
use crate::{
    AirTrace, Context, HostTrace,
    context::unknown_air,
    poseidon2::{Inputs, Poseidon2Tracer},
};

/// The Poseidon2 AIR's two buses, in the order of their columns.
const PERMUTE_BUS: u32 = 0;
const COMPRESS_BUS: u32 = 1;
/// The place of the opened rows among WHIR's AIRs.
const OPENED_ROWS: usize = 3;
/// The places of the transcript module's AIRs.
const TRANSCRIPT: usize = 0;
const POSEIDON2: usize = 1;
const PATHS: usize = 2;
/// The place of the table of exponents, after that of powers of two.
const EXPONENTS: usize = 1;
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
    modules: Modules,
    openings: OpeningsTracer,
    poseidon2: Poseidon2Tracer,
}

/// What the traces of hashing are made from.
struct Hashing<'a> {
    openings: &'a [Hashed],
    transcripts: &'a [TranscriptRows],
    /// The states that the circuit around the verifier looks up on each of Poseidon2's buses.
    permutations: &'a [[F; 16]],
    compressions: &'a [[F; 16]],
}

impl VerifierTracer {
    /// For the circuit that verifies up to `max_proofs` under `vk`. OpenVM panics on a key that it cannot verify.
    pub fn new(
        device: &Device,
        vk: &Arc<MultiStarkVerifyingKey<SC>>,
        max_proofs: usize,
        config: VerifierConfig,
    ) -> Result<Self, vortica::Error> {
        let modules = Modules::new(vk, max_proofs, config);
        let hashing = modules.transcript.airs::<SC>();
        expect_air(&hashing[PATHS], "MerkleVerifyAir", openings::PATHS_WIDTH)?;
        expect_air(
            &modules.whir.airs()[OPENED_ROWS],
            "InitialOpenedValuesAir",
            openings::ROWS_WIDTH,
        )?;
        Ok(Self {
            openings: OpeningsTracer::new(device)?,
            poseidon2: Poseidon2Tracer::new(device, hashing[POSEIDON2].common_main_width(), 2)?,
            modules,
        })
    }

    /// Queues the trace of each of the circuit's AIRs, with the lookups that the circuit around it makes in `external`.
    pub fn trace(
        &self,
        context: &mut Context,
        input: VerifierInput,
        external: &mut VerifierExternalData,
    ) -> Result<Vec<AirTrace>, VerifierError> {
        let modules = &self.modules;
        let heights = self.modules.split(external.required_heights);
        let (children, transcripts, openings) = self.prepare(input);
        let mut compressions = external.poseidon2_compress_inputs.clone();
        if let Some(state) = &mut external.final_transcript_state {
            let states = children.preflights[0].transcript.perm_results();
            **state = *states.last().expect("a log starts with a state");
            compressions.push(**state);
        }
        let powers = Arc::new(PowerCheckerCpuTraceGenerator::<2, POWER_ROWS>::default());
        external
            .power_check_inputs
            .iter()
            .for_each(|&exponent| _ = powers.add_pow(exponent));
        let for_constraints = (input.constraints, powers.clone());
        let for_shape = (powers.clone(), external.range_check_inputs.as_slice());
        let exponents = ExpBitsLenCpuTraceGenerator::default();

        // The three modules that need nothing from the card run on other threads meanwhile.
        let [mut constraints, mut shape, mut stacking] = [const { Ok(Vec::new()) }; 3];
        let (hashing, gkr, whir) = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                constraints =
                    children.trace(&modules.constraints, &for_constraints, heights.constraints)
            });
            scope.spawn(|_| shape = children.trace(&modules.shape, &for_shape, heights.shape));
            scope.spawn(|_| stacking = children.trace(&modules.stacking, &(), heights.stacking));

            let hashed = self.openings.hash(context, openings)?;
            let gkr = children.trace(&modules.gkr, &exponents, heights.gkr)?;
            let shortened = shorten(context, input.proofs, &children, &hashed)?;
            let mut whir = context.upload_traces(shortened.trace(
                &modules.whir,
                &exponents,
                heights.whir,
            )?)?;
            let hashing = Hashing {
                openings: &hashed,
                transcripts: &transcripts,
                permutations: external.poseidon2_permute_inputs,
                compressions: &compressions,
            };
            let hashing = self.trace_hashing(context, hashing, &mut whir[OPENED_ROWS], &heights)?;
            Ok::<_, VerifierError>((hashing, gkr, whir))
        })?;

        let exponents = exponents.generate_trace_row_major(heights.tables.map(|it| it[EXPONENTS]));
        let tables = [
            powers.generate_trace_row_major(),
            exponents.ok_or(VerifierError::TooTall)?,
        ];
        let mut traces = context.upload_traces(constraints?)?;
        traces.extend(hashing);
        traces.extend(context.upload_traces([shape?, gkr, stacking?].into_iter().concat())?);
        traces.extend(whir);
        traces.extend(context.upload_traces(tables.map(HostTrace::simple_no_pis).into())?);
        // Our own traces grow beyond their required heights where they must.
        let has_heights = |heights: &[usize]| traces.iter().map(|it| &it.trace.height).eq(heights);
        if external.required_heights.is_none_or(has_heights) {
            Ok(traces)
        } else {
            Err(VerifierError::TooTall)
        }
    }

    /// Does the host's first work on each proof, side by side.
    fn prepare<'a>(
        &self,
        VerifierInput { vk, proofs, .. }: VerifierInput<'a>,
    ) -> (Children<'a>, Vec<TranscriptRows>, Vec<Openings>) {
        let prepare = |proof: &&Proof<SC>| {
            let preflight = self.modules.preflight(vk, proof);
            let transcript = TranscriptRows::new(&preflight.transcript);
            let openings = Openings::new(&vk.inner.params, &proof.whir_proof, &preflight);
            (without_openings(proof), preflight, transcript, openings)
        };
        let prepared: Vec<_> =
            info_span!("prepare_proofs").in_scope(|| proofs.par_iter().map(prepare).collect());
        let (proofs, preflights, transcripts, openings) = prepared.into_iter().multiunzip();
        (
            Children {
                vk,
                proofs,
                preflights,
                span: Span::current(),
            },
            transcripts,
            openings,
        )
    }

    /// Queues the three traces of the transcript module. It also replaces `rows`, which is OpenVM's trace of the remainders,
    /// by that of the opened rows.
    fn trace_hashing(
        &self,
        context: &mut Context,
        hashing: Hashing,
        rows: &mut AirTrace,
        heights: &ModuleHeights,
    ) -> Result<Vec<AirTrace>, vortica::Error> {
        let least = |heights: Heights, air: usize| heights.map_or(1, |it| it[air]);
        let least_heights = [
            least(heights.whir, OPENED_ROWS),
            least(heights.transcript, PATHS),
        ];
        let ([opened, paths], mut lookups) =
            self.openings
                .trace(context, hashing.openings, &rows.trace, least_heights)?;
        rows.trace = opened;

        let of_transcripts = hashing
            .transcripts
            .iter()
            .map(|it| (&it.permuted[..], PERMUTE_BUS));
        let external = [
            (hashing.permutations, PERMUTE_BUS),
            (hashing.compressions, COMPRESS_BUS),
        ];
        for (states, bus) in of_transcripts.chain(external) {
            let words = context.upload(as_words(states.as_flattened()))?;
            lookups.push(Inputs::in_buffer(&words, 16, bus));
        }
        let transcript =
            transcript::join(hashing.transcripts, least(heights.transcript, TRANSCRIPT));
        let poseidon2 =
            self.poseidon2
                .trace(context, &lookups, least(heights.transcript, POSEIDON2))?;
        let mut traces = context.upload_traces(vec![transcript])?;
        traces.extend([poseidon2.into(), paths.into()]);
        Ok(traces)
    }
}

/// Waits for the card's remainders of the rows that the `proofs` open, and gives what the WHIR module takes in their place.
fn shorten<'a>(
    context: &Context,
    proofs: &[&Proof<SC>],
    children: &Children<'a>,
    hashed: &[Hashed],
) -> vortica_device::Result<Children<'a>> {
    let shortened =
        izip!(proofs, &children.preflights, hashed).map(|(proof, preflight, hashed)| {
            let digested = hashed.download(context.stream);
            digested.map(|it| remainders::shorten(proof, preflight, &it))
        });
    let (proofs, preflights) = shortened.process_results(|it| it.unzip())?;
    Ok(Children {
        vk: children.vk,
        proofs,
        preflights,
        span: Span::current(),
    })
}

fn expect_air(air: &AirRef<SC>, name: &str, width: usize) -> Result<(), vortica::Error> {
    if air.name() == name && air.common_main_width() == width {
        Ok(())
    } else {
        Err(unknown_air(&air.name(), air.common_main_width()))
    }
}
