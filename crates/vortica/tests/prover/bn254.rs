//! The engine of the root proof, which differs in its Merkle trees, transcript and grinding.

use openvm_stark_backend::StarkEngine;
use vortica::BabyBearBn254Poseidon2Engine;
use vortica_testkit::{AirSpec, Bn254ReferenceEngine, Case, CaseSpec, Shape};

use crate::parity::{Setting, assert_same, case};

#[track_caller]
fn assert_parity(case: &Case, context: &str) {
    let params = case.params();
    let expected = case.prove_with_hash_of(&Bn254ReferenceEngine::new(params.clone()));
    for setting in Setting::INTERPRETED {
        let engine = BabyBearBn254Poseidon2Engine::with_options(params.clone(), setting.options());
        let proof = case.prove_with_hash_of(&engine.unwrap());
        assert_same(&expected, &proof, &format!("{context}, {setting:?}"));
    }
}

#[test]
fn the_shape_of_the_root_proof_equals_the_reference() {
    let shape = Shape {
        l_skip: 2,
        log_blowup: 4,
        degree: 4,
        grinding: [7, 8, 6, 9],
        ..Shape::production(7)
    };
    let airs = [
        AirSpec::with_all_parts(7),
        AirSpec::new(5),
        AirSpec::with_all_parts(1),
    ];
    assert_parity(&case(shape, airs), "root");
}

#[test]
fn rows_that_end_anywhere_in_the_sponge_hash_as_the_reference_does() {
    for width in [1, 7, 8, 9, 15, 16, 17, 24, 25, 33] {
        let air = AirSpec {
            width,
            interactions: 0,
            ..AirSpec::new(4)
        };
        assert_parity(
            &case(Shape::production(4), [air]),
            &format!("width {width}"),
        );
    }
}

/// The public values are the last thing observed before the first witness.
#[test]
fn a_witness_is_found_in_every_digit_of_both_lanes() {
    for public_values in 0..16 {
        let air = AirSpec {
            public_values,
            ..AirSpec::new(3)
        };
        assert_parity(
            &case(Shape::production(4), [air]),
            &format!("{public_values} public values"),
        );
    }
}

#[test]
fn random_cases_equal_the_reference() {
    // The reference hashes slowly.
    let is_small =
        |spec: &CaseSpec| spec.params.log_stacked_height() + spec.params.log_blowup <= 10;
    for spec in (0..).map(CaseSpec::from_seed).filter(is_small).take(8) {
        assert_parity(&Case::new(&spec), &format!("seed {}", spec.seed));
    }
}
