//! The places where the protocol surprises a new prover.

use openvm_stark_backend::{FiatShamirTranscript, StarkEngine, p3_field::PrimeCharacteristicRing};
use vortica_testkit::{Air, AirSpec, Case, Config, F, Fill, Presence, ReferenceEngine, Shape};

use crate::parity::{
    Setting, assert_parity, assert_parity_with_generated, assert_proves, assert_same, case,
    reference,
};

fn production(airs: impl IntoIterator<Item = AirSpec>) -> Case {
    case(Shape::production(9), airs)
}

fn by_hand(airs: impl Into<Vec<Air>>) -> Case {
    Case::from_airs(Shape::production(9).params(), airs.into(), Fill::Random, 0)
}

fn without_interactions(log_height: usize) -> AirSpec {
    AirSpec {
        interactions: 0,
        ..AirSpec::new(log_height)
    }
}

#[test]
fn short_traces_alone() {
    for log_height in 0..4 {
        assert_parity(&production([AirSpec::with_all_parts(log_height)]));
    }
}

#[test]
fn short_traces_beside_a_tall_one() {
    assert_parity(&production([0, 3, 8, 1, 2].map(AirSpec::with_all_parts)));
}

#[test]
fn a_short_trace_receives_from_one_that_fills_the_skip_domain() {
    assert_parity(&production([AirSpec {
        exported: 3,
        ..AirSpec::new(4)
    }]));
}

#[test]
fn the_gkr_tree_is_strictly_larger_than_the_fractions() {
    for (interactions, layers) in [(3, 8), (4, 9), (5, 9)] {
        let case = production([AirSpec {
            interactions,
            ..AirSpec::new(6)
        }]);
        let expected = reference(&case);
        assert_eq!(expected.gkr_proof.claims_per_layer.len(), layers);
        assert_proves(&case, &expected, &Setting::INTERPRETED);
    }
}

#[test]
fn no_interactions_still_grinds_and_samples() {
    assert_parity(&production([7, 2].map(without_interactions)));
}

#[test]
fn a_trace_taller_than_the_gkr_tree_gets_more_challenges() {
    let case = production([without_interactions(9), AirSpec::new(4)]);
    let expected = reference(&case);
    assert!(expected.gkr_proof.claims_per_layer.len() < 9);
    assert_proves(&case, &expected, &Setting::INTERPRETED);
}

#[test]
fn airs_without_constraints_or_interactions_keep_their_batching_powers() {
    let without_constraints = AirSpec {
        constraints: 0,
        ..AirSpec::new(7)
    };
    let airs = [
        without_interactions(8),
        without_constraints,
        AirSpec::new(6),
    ];
    assert_parity_with_generated(&production(airs));
}

#[test]
fn constraints_come_sorted_and_deduplicated() {
    let mut air = Air::new("Repeats", 6);
    let inputs = air.columns(2);
    let product = air.product(&inputs);
    let output = air.solve(product, None, 0);
    let part = air.sub(output, product);
    let whole = air.mul(inputs[0], part);
    for constraint in [whole, part, whole] {
        air.assert_zero(constraint);
    }
    let case = by_hand([air]);
    assert_eq!(
        case.pk.per_air[0]
            .vk
            .symbolic_constraints
            .constraints
            .num_constraints(),
        2
    );
    assert_parity(&case);
}

#[test]
fn round_polynomials_have_the_configured_degree() {
    let airs = [(7, 1), (6, 2), (2, 2)].map(|(log_height, degree)| AirSpec {
        degree: Some(degree),
        ..AirSpec::new(log_height)
    });
    for degree in [3, 5] {
        let shape = Shape {
            degree,
            ..Shape::production(9)
        };
        assert_parity(&case(shape, airs.clone()));
    }
}

#[test]
fn each_selector_counts_as_one_degree() {
    let airs = [7, 4, 2, 0].map(|log_height| {
        let mut air = Air::new(format!("Selectors{log_height}"), log_height);
        let inputs = air.columns(2);
        let product = air.product(&inputs);
        for selector in air.selectors() {
            let output = air.solve(product, Some(selector), 0);
            let difference = air.sub(output, product);
            let constraint = air.mul(selector, difference);
            air.assert_zero(constraint);
        }
        air
    });
    assert_parity(&by_hand(airs));
}

#[test]
fn rotation_is_decided_for_each_air() {
    let airs = [(7, false), (7, true), (5, false), (2, false), (2, true)];
    assert_parity(&production(airs.map(|(log_height, rotation)| AirSpec {
        rotation,
        ..AirSpec::with_all_parts(log_height)
    })));
}

#[test]
fn rotation_wraps_and_crosses_the_runs() {
    let airs = [9, 5, 4, 3, 1, 0].map(|log_height| {
        let mut air = Air::new(format!("Wraps{log_height}"), log_height);
        let inputs = air.columns(2);
        let next = air.next(inputs[0]);
        let value = air.product(&[next, inputs[0], inputs[1]]);
        air.define(value);
        air.export(3, &[next], inputs[1]);
        air
    });
    assert_parity(&by_hand(airs));
}

#[test]
fn parts_are_evaluated_and_observed_in_their_own_orders() {
    let parts = |log_height, preprocessed, cached: &[usize]| AirSpec {
        preprocessed,
        cached: cached.to_vec(),
        ..AirSpec::new(log_height)
    };
    // The second AIR's parts take more than one stacked column each.
    let airs = [
        parts(5, 0, &[1, 4]),
        parts(8, 3, &[5, 2, 1]),
        parts(6, 1, &[]),
    ];
    assert_parity_with_generated(&production(airs));
}

#[test]
fn traces_that_run_out_of_variables_add_a_tail() {
    assert_parity(&production([4, 9, 6, 5, 8, 3].map(AirSpec::new)));
}

#[test]
fn equal_heights_are_stacked_by_air_id_whatever_the_order_given() {
    let mut case = production([6, 7, 6, 7, 6].map(AirSpec::new));
    let expected = reference(&case);
    case.ctx.per_trace.reverse();
    assert_proves(&case, &expected, &Setting::INTERPRETED);
}

#[test]
fn stacked_padding_is_zero_after_a_fuller_proof() {
    let mut case = production([9, 9].map(AirSpec::new));
    for setting in Setting::INTERPRETED {
        let engine = setting.engine(case.params());
        for (log_height, presence) in [(9, Presence::Optional), (2, Presence::Absent)] {
            case.redraw(Fill::Random, 1, |id, air| {
                air.log_height = log_height;
                if id == 1 {
                    air.presence = presence;
                }
            });
            let proof = case.prove(&engine).unwrap();
            assert_same(
                &reference(&case),
                &proof,
                &format!("{setting:?}, {log_height}"),
            );
        }
    }
}

#[test]
fn the_sponge_overwrites_and_keeps_old_lanes() {
    fn script(mut transcript: impl FiatShamirTranscript<Config>) -> Vec<F> {
        let mut seen = Vec::new();
        for observed in 0..20 {
            for sampled in [0, 1, 7, 8, 9] {
                (0..observed).for_each(|i| transcript.observe(F::from_u32(7 * i + sampled)));
                seen.extend((0..sampled).map(|_| transcript.sample()));
                seen.push(transcript.grind(observed as usize % 3));
            }
        }
        seen
    }
    let params = Shape::production(4).params();
    let expected = script(ReferenceEngine::new(params.clone()).initial_transcript());
    assert_eq!(
        script(Setting::Default.engine(&params).initial_transcript()),
        expected
    );
}

#[test]
fn grinding_starts_from_every_lane_of_the_sponge() {
    for public_values in 0..8 {
        let air = AirSpec {
            public_values,
            ..AirSpec::new(4)
        };
        assert_parity(&case(Shape::production(5), [air]));
    }
}

#[test]
fn grinding_returns_the_smallest_witness_of_many_blocks() {
    let shape = Shape {
        grinding: [14, 12, 9, 13],
        ..Shape::production(6)
    };
    assert_parity(&case(shape, [AirSpec::new(5)]));
}

#[test]
fn a_grind_of_zero_bits_observes_nothing() {
    let shape = Shape {
        grinding: [0; 4],
        ..Shape::production(9)
    };
    assert_parity(&case(shape, [AirSpec::new(6)]));
}

#[test]
fn whir_repeats_equal_queries() {
    // The two rounds have 32 and 16 leaves to choose from.
    let shape = Shape {
        queries: 40,
        log_final_len: 0,
        ..Shape::production(8)
    };
    assert_parity(&case(shape, [AirSpec::with_all_parts(6)]));
}

#[test]
fn whir_ends_on_a_polynomial_of_any_length() {
    for (log_height, log_final_len) in [(4, 0), (12, 0), (9, 1), (11, 7), (12, 4)] {
        let shape = Shape {
            log_final_len,
            ..Shape::production(log_height)
        };
        let case = case(shape, [AirSpec::new(4)]);
        assert_eq!(case.params().log_final_poly_len(), log_final_len);
        assert_parity(&case);
    }
}
