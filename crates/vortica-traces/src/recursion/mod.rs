//! The traces of the circuit that verifies proofs, which is most of every aggregation circuit.
//!
//! Nearly all of its cells come from hashing the rows that WHIR opens. Kernels make those traces: the opened rows, their
//! Merkle paths, and Poseidon2. OpenVM's CPU modules make the others meanwhile, and each module's are uploaded as soon as
//! it has ended.

mod joining;
mod made;
mod modules;
mod openings;
mod remainders;
mod transcript;

use std::{
    collections::BTreeMap,
    iter,
    sync::{Arc, mpsc},
};

use itertools::Itertools;
use openvm_recursion_circuit::{
    batch_constraint::expr_eval::CachedTraceRecord,
    primitives::{exp_bits_len::ExpBitsLenCpuTraceGenerator, pow::PowerCheckerCpuTraceGenerator},
    system::{AirModule, Preflight, VerifierConfig, VerifierExternalData},
};
use openvm_stark_backend::{AirRef, keygen::types::MultiStarkVerifyingKey, proof::Proof};
use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, F};
use rayon::{Yield, prelude::*};
use tracing::{Span, info_span};
use vortica::kernels::as_words;
use vortica_device::Device;

pub(crate) use self::openings::source;
pub use self::remainders::without_openings;
use self::{
    made::Made,
    modules::{Children, Heights, Modules},
    openings::{Hashed, Openings, OpeningsTracer},
    remainders::Digested,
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
        let modules = Modules::new(vk, max_proofs, config)?;
        let hashing = modules.transcript.module.airs::<SC>();
        expect_air(&hashing[PATHS], "MerkleVerifyAir", openings::PATHS_WIDTH)?;
        expect_air(
            &modules.whir.placed.module.airs()[OPENED_ROWS],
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
        let heights = external.required_heights;
        let (proofs, preflights) = self.follow_verifier(input);
        let children = Children {
            vk: input.vk,
            proofs: &proofs,
            preflights: &preflights,
            heights,
        };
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
        let span = &Span::current();

        // The traces on the card, by the number of their first AIR.
        let mut queued = BTreeMap::new();
        rayon::in_place_scope(|scope| {
            let (sender, finished) = mpsc::channel();
            let [for_shape_module, for_stacking, for_constraints_module] =
                [(); 3].map(|()| sender.clone());
            let (for_constraints, for_shape) = (&for_constraints, &for_shape);
            // These three modules need nothing from the card.
            scope.spawn(move |_| {
                let module = &modules.constraints;
                let parts = span.in_scope(|| children.trace_parts(module, for_constraints));
                _ = for_constraints_module.send(parts.map(|it| Made::parts(module, it)));
            });
            scope.spawn(move |_| {
                let parts = span.in_scope(|| children.trace_parts(&modules.stacking, &()));
                _ = for_stacking.send(parts.map(|it| Made::parts(&modules.stacking, it)));
            });
            scope.spawn(move |_| {
                let traces = span.in_scope(|| children.trace(&modules.shape, for_shape));
                let first = modules.shape.airs.start;
                _ = for_shape_module.send(traces.map(|it| Made::whole(first, it)));
            });

            let (transcripts, openings) = lay_out(input, &preflights);
            let hashed = self.openings.hash(context, openings)?;
            let digested = hashed.iter().map(|it| it.download(context.stream));
            let digested: Vec<_> = digested.try_collect()?;
            scope.spawn(move |_| {
                let _span = span.enter();
                let send = |made| _ = sender.send(made);
                self.trace_with_exponents(input, children, &digested, &send);
            });

            let next = || {
                // A thread of rayon's pool must not wait while a module is still in its queue.
                while rayon::yield_now() == Some(Yield::Executed) {}
                finished.recv().ok()
            };
            for made in iter::from_fn(next) {
                let (first, mut traces) = made?.upload(context, heights)?;
                if first == modules.whir.placed.airs.start {
                    let hashing = Hashing {
                        openings: &hashed,
                        transcripts: &transcripts,
                        permutations: external.poseidon2_permute_inputs,
                        compressions: &compressions,
                    };
                    let rows = &mut traces[OPENED_ROWS];
                    let hashing = self.trace_hashing(context, hashing, rows, heights)?;
                    queued.insert(modules.transcript.airs.start, hashing);
                }
                queued.insert(first, traces);
            }
            Ok::<_, VerifierError>(())
        })?;

        let powers = vec![HostTrace::simple_no_pis(powers.generate_trace_row_major())];
        queued.insert(modules.whir.placed.airs.end, context.upload_traces(powers)?);
        let traces = Vec::from_iter(queued.into_values().flatten());
        // Our own traces grow beyond their required heights where they must.
        let has_heights = |heights: &[usize]| traces.iter().map(|it| &it.trace.height).eq(heights);
        if external.required_heights.is_none_or(has_heights) {
            Ok(traces)
        } else {
            Err(VerifierError::TooTall)
        }
    }

    /// Follows the verifier through each proof, side by side. The proofs come back without their openings.
    fn follow_verifier(&self, input: VerifierInput) -> (Vec<Proof<SC>>, Vec<Preflight>) {
        let follow = |proof: &&Proof<SC>| {
            let preflight = self.modules.preflight(input.vk, proof);
            (without_openings(proof), preflight)
        };
        info_span!("prepare_proofs").in_scope(|| input.proofs.par_iter().map(follow).unzip())
    }

    /// Runs the two modules that look exponents up, and then makes that table. The card has `digested` each child's openings.
    fn trace_with_exponents<'a>(
        &'a self,
        input: VerifierInput,
        children: Children,
        digested: &[Digested],
        send: &(dyn Fn(Result<Made<'a>, VerifierError>) + Sync),
    ) {
        let Modules { gkr, whir, .. } = &self.modules;
        let exponents = ExpBitsLenCpuTraceGenerator::default();
        let span = Span::current();
        let whir_part = |number: usize| {
            let _span = span.enter();
            let (proof, preflight) = (input.proofs[number], &children.preflights[number]);
            let (proof, preflight) = remainders::shorten(proof, preflight, &digested[number]);
            children.trace_part(whir, &exponents, number, (&proof, &preflight))
        };
        rayon::join(
            || {
                let parts = (0..digested.len()).into_par_iter().map(whir_part);
                let parts: Result<_, _> = parts.collect();
                send(parts.map(|it| Made::parts(whir, it)))
            },
            || {
                let traces = span.in_scope(|| children.trace(gkr, &exponents));
                send(traces.map(|it| Made::whole(gkr.airs.start, it)))
            },
        );
        let air = whir.placed.airs.end + 1;
        let table = exponents.generate_trace_row_major(children.heights.map(|it| it[air]));
        let table = table.map(|it| Made::whole(air, vec![HostTrace::simple_no_pis(it)]));
        send(table.ok_or(VerifierError::TooTall));
    }

    /// Queues the three traces of the transcript module. It also replaces `rows`, which is OpenVM's trace of the remainders,
    /// by that of the opened rows.
    fn trace_hashing(
        &self,
        context: &mut Context,
        hashing: Hashing,
        rows: &mut AirTrace,
        heights: Heights,
    ) -> Result<Vec<AirTrace>, vortica::Error> {
        let least = |heights: Heights, air: usize| heights.map_or(1, |it| it[air]);
        let of_transcript = self.modules.transcript.heights(heights);
        let least_heights = [
            least(self.modules.whir.placed.heights(heights), OPENED_ROWS),
            least(of_transcript, PATHS),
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
        let transcript = transcript::join(hashing.transcripts, least(of_transcript, TRANSCRIPT));
        let poseidon2 = self
            .poseidon2
            .trace(context, &lookups, least(of_transcript, POSEIDON2))?;
        let mut traces = context.upload_traces(vec![transcript])?;
        traces.extend([poseidon2.into(), paths.into()]);
        Ok(traces)
    }
}

/// Each proof's rows of the transcript's trace, and its openings as the card takes them.
fn lay_out(input: VerifierInput, preflights: &[Preflight]) -> (Vec<TranscriptRows>, Vec<Openings>) {
    let params = &input.vk.inner.params;
    let lay_out = |(proof, preflight): (&&Proof<SC>, &Preflight)| {
        rayon::join(
            || TranscriptRows::new(&preflight.transcript),
            || Openings::new(params, &proof.whir_proof, preflight),
        )
    };
    input.proofs.par_iter().zip(preflights).map(lay_out).unzip()
}

fn expect_air(air: &AirRef<SC>, name: &str, width: usize) -> Result<(), vortica::Error> {
    if air.name() == name && air.common_main_width() == width {
        Ok(())
    } else {
        Err(unknown_air(&air.name(), air.common_main_width()))
    }
}
