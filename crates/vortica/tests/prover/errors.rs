//! Wrong inputs give an error that says what is wrong, and never a panic or a valid proof.

use openvm_stark_backend::{
    StarkEngine, SystemParams,
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{AirProvingContext, ColMajorMatrix, MatrixDimensions},
};
use vortica::BabyBearPoseidon2Engine;
use vortica_testkit::{
    Air, AirSpec, Case, CaseSpec, F, Fill, HostBackend, Presence, Shape, commit_cached,
};

use crate::{
    device,
    parity::{Setting, assert_same, reference},
};

const PLAIN: usize = 0;
const CACHED: usize = 1;
const PREPROCESSED: usize = 2;
const REQUIRED: usize = 3;

fn valid_with(adjust: impl FnOnce(&mut SystemParams)) -> Case {
    let airs = [
        AirSpec::new(5),
        AirSpec {
            cached: vec![2],
            ..AirSpec::new(6)
        },
        AirSpec {
            preprocessed: 1,
            ..AirSpec::new(6)
        },
        AirSpec {
            presence: Presence::Required,
            ..AirSpec::new(4)
        },
    ];
    let mut spec = CaseSpec::new(Shape::production(8).params(), airs);
    adjust(&mut spec.params);
    Case::new(&spec)
}

fn valid() -> Case {
    valid_with(|_| {})
}

fn ones(height: usize, width: usize) -> ColMajorMatrix<F> {
    // Unlike `ColMajorMatrix::new`, this takes any height.
    ColMajorMatrix::from_row_major(&RowMajorMatrix::new(vec![F::ONE; height * width], width))
}

#[track_caller]
fn assert_refused(case: &Case, mentions: &[&str]) {
    let Err(error) = case.prove(&Setting::Default.engine(case.params())) else {
        panic!("a proof was made");
    };
    let message = error.to_string();
    for word in mentions {
        assert!(
            message.contains(word),
            "{message:?} does not mention {word:?}"
        );
    }
}

/// Spoils the trace of one AIR, and expects an error with its name.
#[track_caller]
fn assert_names_air(id: usize, spoil: impl FnOnce(&mut AirProvingContext<HostBackend>)) {
    let mut case = valid();
    spoil(&mut case.ctx.per_trace[id].1);
    assert_refused(&case, &[&case.pk.per_air[id].air_name]);
}

fn resize(trace: &mut AirProvingContext<HostBackend>, height: usize) {
    trace.common_main = ones(height, trace.common_main.width());
}

#[test]
fn a_height_that_is_no_power_of_two() {
    for height in [24, 3, 0] {
        assert_names_air(PLAIN, |trace| resize(trace, height));
    }
}

#[test]
fn a_height_above_the_stacked_height() {
    assert_names_air(PLAIN, |trace| resize(trace, 1 << 9));
}

#[test]
fn too_few_or_too_many_columns() {
    for width in [10, 12] {
        assert_names_air(PLAIN, |trace| trace.common_main = ones(32, width));
    }
}

#[test]
fn too_few_or_too_many_public_values() {
    for count in [1, 3] {
        assert_names_air(PLAIN, |trace| trace.public_values.resize(count, F::ONE));
    }
}

#[test]
fn a_cached_trace_of_another_height_or_width() {
    let params = Shape::production(8).params();
    for (height, width) in [(32, 2), (128, 2), (64, 1), (64, 3)] {
        let cached = commit_cached(&params, ones(height, width));
        assert_names_air(CACHED, |trace| trace.cached_mains[0] = cached);
    }
}

#[test]
fn too_few_or_too_many_cached_traces() {
    assert_names_air(CACHED, |trace| trace.cached_mains.clear());
    assert_names_air(CACHED, |trace| {
        trace.cached_mains.push(trace.cached_mains[0].clone())
    });
}

#[test]
fn a_height_other_than_the_preprocessed_one() {
    assert_names_air(PREPROCESSED, |trace| resize(trace, 32));
}

#[test]
fn an_unknown_air() {
    let mut case = valid();
    case.ctx.per_trace[PLAIN].0 = 977;
    assert_refused(&case, &["977"]);
}

#[test]
fn a_repeated_air() {
    let mut case = valid();
    case.ctx.per_trace.push(valid().ctx.per_trace.remove(PLAIN));
    assert_refused(&case, &[&case.pk.per_air[PLAIN].air_name]);
}

#[test]
fn a_missing_required_air() {
    let mut case = valid();
    case.ctx.per_trace.remove(REQUIRED);
    assert_refused(&case, &[&case.pk.per_air[REQUIRED].air_name]);
}

#[test]
fn no_traces() {
    let mut case = Case::new(&CaseSpec::new(
        Shape::production(8).params(),
        [AirSpec::new(5)],
    ));
    case.ctx.per_trace.clear();
    assert_refused(&case, &["trace"]);
}

#[test]
fn a_stacked_width_above_the_limit() {
    // The common traces take 8 stacked columns, and the cached and preprocessed ones one each.
    for w_stack in [7, 9] {
        assert_refused(
            &valid_with(|params| params.w_stack = w_stack),
            &[&w_stack.to_string()],
        );
    }
}

#[test]
fn a_broken_trace_height_bound() {
    // Four interactions a row. The bound is strict.
    let total = 4 * (32 + 64 + 64 + 16);
    let case = valid_with(|params| params.logup.max_interaction_count = total);
    assert_refused(&case, &[&total.to_string()]);

    let case = valid_with(|params| params.logup.max_interaction_count = total + 1);
    case.verify(&case.prove(&Setting::Default.engine(case.params())).unwrap())
        .unwrap();
}

#[test]
fn a_codeword_above_2_27() {
    let shape = Shape {
        log_blowup: 4,
        ..Shape::production(24)
    };
    let case = Case::new(&CaseSpec::new(shape.params(), [AirSpec::new(5)]));
    let outcome = BabyBearPoseidon2Engine::with_options(shape.params(), device::options())
        .and_then(|engine| case.prove(&engine));
    let message = outcome.map(drop).unwrap_err().to_string();
    assert!(message.contains("27"), "{message}");
}

/// Column 2 is the product of columns 0 and 1, which are sent to a receiver.
fn product_case(log_height: usize) -> Case {
    let mut air = Air::new("Product", log_height);
    let inputs = air.columns(2);
    let product = air.product(&inputs);
    air.define(product);
    air.export(5, &inputs[..1], inputs[1]);
    Case::from_airs(Shape::production(8).params(), vec![air], Fill::Random, 0)
}

#[test]
fn an_unbalanced_bus_is_an_error_and_the_next_proof_succeeds() {
    for log_height in [7, 2] {
        let mut case = product_case(log_height);
        let expected = reference(&case);
        for setting in Setting::INTERPRETED {
            let engine = setting.engine(case.params());
            case.ctx.per_trace[1].1.common_main.values[1] += F::ONE;
            let message = case.prove(&engine).map(drop).unwrap_err().to_string();
            assert!(message.contains("bus"), "{message}");

            case.ctx.per_trace[1].1.common_main.values[1] -= F::ONE;
            assert_same(
                &expected,
                &case.prove(&engine).unwrap(),
                &format!("{setting:?}"),
            );
        }
    }
}

#[test]
fn an_unsatisfied_constraint_gives_no_valid_proof() {
    for log_height in [7, 2] {
        let mut case = product_case(log_height);
        case.ctx.per_trace[0].1.common_main.values[(2 << log_height) + 1] += F::ONE;
        for setting in Setting::INTERPRETED {
            let engine = setting.engine(case.params());
            let vk = case.pk.get_vk();
            let valid = case
                .prove(&engine)
                .is_ok_and(|proof| engine.verify(&vk, &proof).is_ok());
            assert!(!valid, "{setting:?}, 2^{log_height} rows");
        }
    }
}
