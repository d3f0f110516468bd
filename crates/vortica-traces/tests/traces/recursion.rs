//! The verifier's traces against those of OpenVM's CPU modules, for proofs of seeded AIRs.

use std::sync::Arc;

use itertools::{Itertools, izip};
use openvm_cpu_backend::CpuBackend;
use openvm_recursion_circuit::system::{
    AggregationSubCircuit, CachedTraceCtx, VerifierConfig, VerifierExternalData,
    VerifierSubCircuit, VerifierTraceGen,
};
use openvm_stark_backend::{
    StarkEngine, keygen::types::MultiStarkVerifyingKey, p3_field::PrimeCharacteristicRing,
    proof::Proof,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine, F, default_duplex_sponge_recorder,
};
use vortica_testkit::{AirSpec, Case, CaseSpec, Fill, Shape};
use vortica_traces::{VerifierError, VerifierInput, VerifierTracer};

use crate::device::{Rows, assert_equal, device, download, in_context, rows_of};

const MAX_PROOFS: usize = 3;
type Stock = VerifierSubCircuit<MAX_PROOFS>;

/// No constraint links the rows of the first two. OpenVM's threads and hash maps decide the order of the others'.
const ANY_ORDER: [&str; 4] = [
    "Poseidon2Air",
    "MerkleVerifyAir",
    "ExpBitsLenAir",
    "EqBitsAir",
];

/// Both makers of one circuit's traces, and some proofs that it verifies.
struct Circuits {
    stock: Stock,
    ours: VerifierTracer,
    config: VerifierConfig,
    vk: Arc<MultiStarkVerifyingKey<SC>>,
    proofs: Vec<Proof<SC>>,
}

/// Each AIR's rows, and the transcript's final state if the circuit shows it.
type Made = (Vec<Rows>, [F; 16]);

impl Circuits {
    /// The proofs have several commitments, and a common one of many columns.
    fn new(shape: Shape, proofs: u64, config: VerifierConfig) -> Self {
        let mut airs = vec![AirSpec::with_all_parts(5), AirSpec::new(1)];
        airs.extend(vec![AirSpec::new(11); 4]);
        let mut case = Case::new(&CaseSpec::new(shape.params(), airs));
        let vk = Arc::new(case.pk.get_vk());
        let prove = |seed| {
            case.redraw(Fill::Random, seed, |_, _| {});
            case.reference_proof().unwrap()
        };
        Self {
            stock: Stock::new_with_options(vk.clone(), config),
            ours: VerifierTracer::new(&device(), &vk, MAX_PROOFS, config).unwrap(),
            proofs: (0..proofs).map(prove).collect(),
            config,
            vk,
        }
    }

    /// Runs `make` with the lookups of a circuit around the verifier, one of which is on both of Poseidon2's buses.
    fn with_lookups(
        &self,
        heights: Option<&[usize]>,
        make: impl FnOnce(&mut VerifierExternalData) -> Option<Vec<Rows>>,
    ) -> Option<Made> {
        let states = [0, 1, 1].map(|it| [F::from_u8(it); 16]).to_vec();
        let mut last = [F::ZERO; 16];
        let rows = make(&mut VerifierExternalData {
            poseidon2_compress_inputs: &states,
            poseidon2_permute_inputs: &states[2..].to_vec(),
            range_check_inputs: &vec![7, 255],
            power_check_inputs: &vec![3],
            required_heights: heights,
            final_transcript_state: self.config.final_state_bus_enabled.then_some(&mut last),
        });
        Some((rows?, last))
    }

    fn theirs(&self, heights: Option<&[usize]>) -> Option<Made> {
        let cached = if self.config.has_cached {
            CachedTraceCtx::PcsData(self.stock.commit_child_vk(
                &<BabyBearPoseidon2CpuEngine>::new(self.vk.inner.params.clone()),
                &self.vk,
            ))
        } else {
            CachedTraceCtx::Records(
                VerifierTraceGen::<CpuBackend<SC>, SC, ()>::cached_trace_record(
                    &self.stock,
                    &self.vk,
                ),
            )
        };
        self.with_lookups(heights, |external| {
            let traces = self.stock.generate_proving_ctxs(
                &self.vk,
                cached,
                &self.proofs,
                external,
                &(),
                default_duplex_sponge_recorder(),
            );
            Some(traces?.iter().map(|it| rows_of(&it.common_main)).collect())
        })
    }

    fn ours(&self, heights: Option<&[usize]>) -> Option<Made> {
        let record =
            VerifierTraceGen::<CpuBackend<SC>, SC, ()>::cached_trace_record(&self.stock, &self.vk);
        let input = VerifierInput {
            vk: &self.vk,
            proofs: &self.proofs.iter().collect_vec(),
            constraints: (!self.config.has_cached).then_some(&record),
        };
        self.with_lookups(heights, |external| {
            in_context(|context| match self.ours.trace(context, input, external) {
                Ok(traces) => Some(
                    traces
                        .iter()
                        .map(|it| download(context.stream, &it.trace))
                        .collect(),
                ),
                Err(VerifierError::TooTall) => None,
                Err(other) => panic!("{other}"),
            })
        })
    }

    /// Returns the heights of the traces.
    fn assert_same_traces(&self, heights: Option<&[usize]>) -> Vec<usize> {
        let (mut ours, our_state) = self.ours(heights).unwrap();
        let (mut theirs, their_state) = self.theirs(heights).unwrap();
        assert_eq!((ours.len(), our_state), (theirs.len(), their_state));
        for (air, ours, theirs) in izip!(self.stock.airs::<SC>(), &mut ours, &mut theirs) {
            if ANY_ORDER.iter().any(|it| air.name().starts_with(it)) {
                ours.sort();
                theirs.sort();
            }
            assert_equal(&air.name(), ours, theirs);
        }
        ours.iter().map(Vec::len).collect()
    }
}

#[test]
fn a_verifier_of_one_proof_or_of_many_has_openvms_traces() {
    let config = VerifierConfig {
        continuations_enabled: true,
        ..VerifierConfig::default()
    };
    for (k, proofs) in [(4, 3), (2, 2), (1, 1)] {
        let shape = Shape {
            k,
            ..Shape::production(11)
        };
        Circuits::new(shape, proofs, config).assert_same_traces(None);
    }
}

#[test]
fn fixed_heights_are_kept_or_refused() {
    let config = VerifierConfig {
        continuations_enabled: true,
        final_state_bus_enabled: true,
        has_cached: false,
    };
    let circuits = Circuits::new(Shape::production(11), 1, config);
    let natural = circuits.assert_same_traces(None);
    let names = circuits
        .stock
        .airs::<SC>()
        .iter()
        .map(|it| it.name())
        .collect_vec();
    let ours = [
        "TranscriptAir",
        "Poseidon2Air",
        "MerkleVerifyAir",
        "InitialOpenedValuesAir",
    ];
    let place = |name| names.iter().position(|it| it.starts_with(name)).unwrap();

    let mut taller = natural.clone();
    for air in ours.map(place) {
        taller[air] *= 4;
        let mut lower = natural.clone();
        lower[air] /= 2;
        assert!(circuits.ours(Some(&lower)).is_none(), "{}", names[air]);
    }
    assert_eq!(circuits.assert_same_traces(Some(&taller)), taller);
}
