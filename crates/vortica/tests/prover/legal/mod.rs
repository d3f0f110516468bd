//! Inputs that are legal but extreme. Each gives the reference's proof.

mod counts;
mod dags;
mod reuse;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_testkit::{Air, AirSpec, Case, CaseSpec, F, Fill, Presence, Shape};

use crate::parity::{Setting, assert_parity, assert_parity_with_generated, assert_proves, case};

fn by_hand(shape: Shape, airs: impl Into<Vec<Air>>) -> Case {
    Case::from_airs(shape.params(), airs.into(), Fill::Random, 0)
}

fn narrow(log_height: usize) -> AirSpec {
    AirSpec {
        width: 4,
        constraints: 3,
        interactions: 2,
        ..AirSpec::new(log_height)
    }
}

#[test]
fn every_skip_from_0_to_11() {
    for l_skip in 0..=11 {
        let shape = Shape {
            l_skip,
            k: 2,
            ..Shape::production(l_skip + 2)
        };
        let heights = [0, 1, l_skip.saturating_sub(1), l_skip, l_skip + 2];
        assert_parity(&case(shape, heights.map(narrow)));
    }
}

#[test]
fn a_stacked_height_of_one_skip_domain() {
    for (l_skip, k) in [(1, 1), (4, 4), (7, 3)] {
        let shape = Shape {
            l_skip,
            k,
            ..Shape::production(l_skip)
        };
        assert_parity(&case(shape, [l_skip, 0].map(AirSpec::with_all_parts)));
    }
}

#[test]
fn one_row_a_query() {
    let shape = Shape {
        k: 0,
        ..Shape::production(8)
    };
    let case = case(shape, [AirSpec::new(6)]);
    // The stock verifier runs out of memory on a fold of nothing, so only the bytes are compared.
    assert_proves(
        &case,
        &case.reference_proof().unwrap(),
        &Setting::INTERPRETED,
    );
}

#[test]
fn two_to_1024_rows_a_query() {
    for k in 1..=10 {
        let shape = Shape {
            k,
            log_final_len: 0,
            ..Shape::production(12)
        };
        assert_parity(&case(shape, [AirSpec::new(9)]));
    }
}

#[test]
fn no_queries_and_more_queries_than_points() {
    for queries in [0, 1100] {
        let shape = Shape {
            queries,
            ..Shape::production(9)
        };
        assert_parity(&case(shape, [AirSpec::with_all_parts(6)]));
    }
}

#[test]
fn blowups_from_2_to_32() {
    for log_blowup in 1..=5 {
        let shape = Shape {
            log_blowup,
            ..Shape::production(9)
        };
        let air = AirSpec {
            cached: vec![2],
            ..AirSpec::new(7)
        };
        assert_parity(&case(shape, [air]));
    }
}

#[test]
fn a_stacked_width_of_exactly_the_limit() {
    let air = AirSpec {
        width: 12,
        cached: vec![4],
        ..AirSpec::new(7)
    };
    let mut spec = CaseSpec::new(Shape::production(8).params(), [air]);
    spec.params.w_stack = 6 + 2;
    assert_parity(&Case::new(&spec));
}

#[test]
fn degrees_1_to_17_on_short_traces() {
    for degree in 1..=17 {
        let shape = Shape {
            degree,
            ..Shape::production(7)
        };
        assert_parity(&case(shape, [6, 2].map(AirSpec::new)));
    }
}

#[test]
fn degrees_1_to_17_on_a_tall_trace() {
    for degree in [1, 5, 17] {
        let shape = Shape {
            degree,
            ..Shape::production(15)
        };
        let air = AirSpec {
            width: 2,
            constraints: 1,
            interactions: 1,
            ..AirSpec::new(15)
        };
        assert_parity(&case(shape, [air]));
    }
}

#[test]
fn generated_kernels_for_another_degree_and_skip() {
    let shape = Shape {
        l_skip: 2,
        degree: 5,
        ..Shape::production(9)
    };
    assert_parity_with_generated(&case(shape, [AirSpec::new(8)]));
}

#[test]
fn only_linear_constraints_under_a_configured_degree_of_8() {
    let shape = Shape {
        degree: 8,
        ..Shape::production(9)
    };
    let airs = [8, 2].map(|log_height| AirSpec {
        degree: Some(1),
        ..AirSpec::new(log_height)
    });
    assert_parity(&case(shape, airs));
}

#[test]
fn no_air_has_constraints_or_none_has_rotation() {
    for (constraints, rotation) in [(0, true), (8, false), (0, false)] {
        let airs = [7, 2].map(|log_height| AirSpec {
            constraints,
            rotation,
            ..AirSpec::new(log_height)
        });
        assert_parity(&case(Shape::production(9), airs));
    }
}

#[test]
fn an_air_that_reads_none_of_its_cells() {
    let mut air = Air::new("Unread", 6);
    air.columns(3);
    let public = air.public();
    let one = air.constant(F::ONE);
    let zero = air.sub(public, public);
    air.assert_zero(zero);
    // With no selector the AIR has degree zero, and the reference's own proof does not verify.
    let [is_first, ..] = air.selectors();
    air.export(0, &[public, one], is_first);
    assert_parity(&by_hand(Shape::production(8), [air]));
}

#[test]
fn optional_airs_absent() {
    use Presence::{Absent, Optional, Required};
    let airs = [
        (9, Absent),
        (6, Required),
        (5, Absent),
        (7, Optional),
        (2, Absent),
    ];
    let airs = airs.map(|(log_height, presence)| AirSpec {
        presence,
        ..AirSpec::with_all_parts(log_height)
    });
    assert_parity(&case(Shape::production(9), airs));
}

#[test]
fn only_the_tall_or_only_the_short_air_has_interactions() {
    for interactions in [[0, 3], [3, 0]] {
        let airs = [10, 1]
            .into_iter()
            .zip(interactions)
            .map(|(log_height, interactions)| AirSpec {
                interactions,
                ..AirSpec::new(log_height)
            });
        assert_parity(&case(Shape::production(10), airs));
    }
}

#[test]
fn the_last_bus_and_messages_of_1_to_127_fields() {
    let mut air = Air::new("Messages", 5);
    let columns = air.columns(127);
    for len in [1, 2, 3, 8, 9, 31, 32, 33, 64, 126, 127] {
        air.export(u16::MAX, &columns[127 - len..], columns[0]);
    }
    assert_parity(&by_hand(Shape::production(10), [air]));
}

#[test]
fn public_values_selectors_and_preprocessed_cells_in_messages_and_counts() {
    let airs = [6, 2].map(|log_height| {
        let mut air = Air::new(format!("Sources{log_height}"), log_height);
        let cell = air.columns(1)[0];
        let fixed = air.preprocessed(
            (0..1 << log_height)
                .map(|i| F::from_u32(i * i + 5))
                .collect(),
        );
        let mut sources = vec![air.public(), fixed, air.next(fixed)];
        sources.extend(air.selectors());
        for source in sources {
            let product = air.mul(source, cell);
            air.export(1, &[source, product], source);
            air.export(2, &[cell], product);
        }
        air
    });
    assert_parity(&by_hand(Shape::production(9), airs));
}

#[test]
fn a_total_of_fractions_exactly_and_one_under_a_power_of_two() {
    let shape = Shape {
        l_skip: 0,
        ..Shape::production(7)
    };
    for last in [3, 4] {
        let airs = [(5, 7), (2, 7), (0, last)].map(|(log_height, interactions)| AirSpec {
            interactions,
            ..AirSpec::new(log_height)
        });
        assert_parity(&case(shape, airs));
    }
}

/// Long sums and products whose constraint holds whenever all cells are equal.
fn symmetric(log_height: usize) -> Air {
    let mut air = Air::new(format!("Symmetric{log_height}"), log_height);
    let columns = air.columns(120);
    let products: Vec<_> = columns.chunks(3).map(|three| air.product(three)).collect();
    for terms in [&columns, &products] {
        let (left, right) = terms.split_at(terms.len() / 2);
        for (&left, &right) in left.iter().zip(right) {
            let difference = air.sub(left, right);
            air.assert_zero(difference);
        }
        let left = air.sum(left);
        let right = air.sum(right);
        let difference = air.sub(left, right);
        air.assert_zero(difference);
    }
    let next = air.next(columns[0]);
    air.export(0, &columns[..40], next);
    air
}

#[test]
fn every_cell_largest_or_zero() {
    for value in [F::NEG_ONE, Fill::largest_word(), F::ZERO] {
        let airs = [8, 2].map(symmetric).into();
        let params = Shape::production(10).params();
        assert_parity(&Case::from_airs(params, airs, Fill::Constant(value), 0));
    }
}

#[test]
fn cells_that_mix_the_extreme_values() {
    let mut spec = CaseSpec::new(
        Shape::production(10).params(),
        [10, 3].map(AirSpec::with_all_parts),
    );
    spec.fill = Fill::Extremes;
    assert_parity(&Case::new(&spec));
}
