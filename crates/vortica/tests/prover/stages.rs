//! Each stage alone, through the upstream traits, from the same transcript as the reference's.
//!
//! A stage gets none of its inputs from an earlier stage of ours, except the commitment's own data,
//! so a fault shows in the test of the stage that has it.

use itertools::Itertools;
use openvm_stark_backend::{
    FiatShamirTranscript, StarkEngine,
    p3_field::PrimeCharacteristicRing,
    proof::Proof,
    prover::{
        DeviceDataTransporter, DeviceMultiStarkProvingKey, MultiRapProver, OpeningProver,
        ProverBackend, ProvingContext, TraceCommitter,
    },
};
use openvm_stark_sdk::config::baby_bear_poseidon2::Digest;
use vortica_testkit::{AirSpec, Case, CaseSpec, Config, EF, F, ReferenceEngine, Shape};

use crate::parity::{Setting, assert_same, case};

/// What the stages after the commitment take.
struct Committed<E: StarkEngine> {
    root: Digest,
    pk: DeviceMultiStarkProvingKey<E::PB>,
    ctx: ProvingContext<E::PB>,
    data: <E::PB as ProverBackend>::PcsData,
    /// In the middle of a block, and independent of the root.
    transcript: E::TS,
}

fn commit<E: StarkEngine<SC = Config>>(engine: &E, case: &Case) -> Committed<E> {
    let device = engine.device();
    let ctx = device
        .transport_proving_ctx_to_device(&case.ctx)
        .into_sorted();
    let traces = ctx
        .common_main_traces()
        .map(|(_, trace)| trace)
        .collect_vec();
    let (root, data) = device.commit(&traces).unwrap();
    let mut transcript = engine.initial_transcript();
    (0..11).for_each(|value| transcript.observe(F::from_u8(value)));
    Committed {
        root,
        pk: device.transport_pk_to_device(&case.pk),
        ctx,
        data,
        transcript,
    }
}

fn next_challenge(transcript: &mut impl FiatShamirTranscript<Config>) -> EF {
    transcript.sample_ext()
}

/// From the simplest to the hardest.
fn for_each_case(check: impl Fn(&Case, &str)) {
    let bare = AirSpec {
        interactions: 0,
        rotation: false,
        ..AirSpec::new(6)
    };
    let unusual = Shape {
        l_skip: 2,
        k: 3,
        log_blowup: 2,
        degree: 4,
        ..Shape::production(8)
    };
    let tall_and_short = || [7, 1].map(AirSpec::with_all_parts);
    check(&case(Shape::production(6), [bare]), "constraints only");
    check(&case(Shape::production(9), [AirSpec::new(7)]), "one AIR");
    check(
        &case(Shape::production(9), [8, 5, 4].map(AirSpec::new)),
        "three heights",
    );
    check(&case(Shape::production(9), tall_and_short()), "all parts");
    check(&case(unusual, tall_and_short()), "another shape");
    check(&Case::new(&CaseSpec::mixed()), "mixed");
}

#[test]
fn commitment_has_the_reference_root() {
    for_each_case(|case, name| {
        let expected = commit(&ReferenceEngine::new(case.params().clone()), case).root;
        for setting in Setting::INTERPRETED {
            let root = commit(&setting.engine(case.params()), case).root;
            assert_eq!(root, expected, "{name}, {setting:?}");
        }
    });
}

#[test]
fn a_cached_trace_uploaded_by_rows_has_the_reference_root() {
    let case = case(Shape::production(9), [7, 1].map(AirSpec::with_all_parts));
    let engine = Setting::Default.engine(case.params());
    let prover = engine.device();
    for (_, trace) in &case.ctx.per_trace[..2] {
        let cached = &trace.cached_mains[0];
        let columns = cached.trace.columns().collect_vec();
        let rows = (0..trace.height())
            .flat_map(|row| columns.iter().map(move |column| column[row]))
            .collect_vec();
        let matrix = prover.upload_row_major(&rows, columns.len()).unwrap();
        assert_eq!(
            prover.transport_matrix_from_device_to_host(&matrix).values,
            cached.trace.values
        );
        assert_eq!(
            prover.commit_trace(matrix).unwrap().commitment,
            cached.commitment
        );
    }
}

#[test]
fn gkr_and_zerocheck_equal_reference() {
    for_each_case(|case, name| {
        let oracle = ReferenceEngine::new(case.params().clone());
        let mut theirs = commit(&oracle, case);
        let (parts, expected_point) = oracle
            .device()
            .prove_rap_constraints(
                &mut theirs.transcript,
                &theirs.pk,
                &theirs.ctx,
                &theirs.data,
            )
            .unwrap();
        let expected_challenge = next_challenge(&mut theirs.transcript);
        let mut expected: Proof<Config> = case.reference_proof().unwrap();
        (expected.gkr_proof, expected.batch_constraint_proof) = parts;

        for setting in Setting::INTERPRETED {
            let engine = setting.engine(case.params());
            let mut ours = commit(&engine, case);
            let (parts, point) = engine
                .device()
                .prove_rap_constraints(&mut ours.transcript, &ours.pk, &ours.ctx, &ours.data)
                .unwrap();
            let mut actual = expected.clone();
            (actual.gkr_proof, actual.batch_constraint_proof) = parts;
            let context = format!("{name}, {setting:?}");
            assert_same(&expected, &actual, &context);
            assert_eq!(point, expected_point, "{context}");
            assert_eq!(
                next_challenge(&mut ours.transcript),
                expected_challenge,
                "{context}"
            );
        }
    });
}

#[test]
fn reduction_and_whir_equal_reference() {
    for_each_case(|case, name| {
        let oracle = ReferenceEngine::new(case.params().clone());
        let mut theirs = commit(&oracle, case);
        // The traces can be opened at any point: one coordinate for the skip domain, and one for
        // each further variable of the tallest.
        let log_height = theirs.ctx.per_trace[0].1.height().ilog2() as usize;
        let mut source = theirs.transcript.clone();
        let point = (0..=log_height.saturating_sub(case.params().l_skip))
            .map(|_| next_challenge(&mut source))
            .collect_vec();
        let parts = oracle
            .device()
            .prove_openings(
                &mut theirs.transcript,
                &theirs.pk,
                theirs.ctx,
                theirs.data,
                point.clone(),
            )
            .unwrap();
        let expected_challenge = next_challenge(&mut theirs.transcript);
        let mut expected: Proof<Config> = case.reference_proof().unwrap();
        (expected.stacking_proof, expected.whir_proof) = parts;

        for setting in Setting::INTERPRETED {
            let engine = setting.engine(case.params());
            let mut ours = commit(&engine, case);
            let mut actual = expected.clone();
            (actual.stacking_proof, actual.whir_proof) = engine
                .device()
                .prove_openings(
                    &mut ours.transcript,
                    &ours.pk,
                    ours.ctx,
                    ours.data,
                    point.clone(),
                )
                .unwrap();
            let context = format!("{name}, {setting:?}");
            assert_same(&expected, &actual, &context);
            assert_eq!(
                next_challenge(&mut ours.transcript),
                expected_challenge,
                "{context}"
            );
        }
    });
}
