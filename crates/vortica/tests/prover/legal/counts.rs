//! Counts that do not fit a small bit field or a grid dimension.

use openvm_stark_backend::{p3_field::PrimeCharacteristicRing, prover::MatrixDimensions};
use vortica_testkit::{Air, AirSpec, F, Shape};

use super::{by_hand, narrow};
use crate::parity::{Setting, assert_parity, assert_proves, case, reference};

const MANY: usize = (1 << 16) + 9;

fn tiny(log_height: usize) -> Shape {
    Shape {
        l_skip: 1,
        k: 1,
        queries: 2,
        ..Shape::production(log_height)
    }
}

#[test]
fn columns_and_stacked_columns_past_16_bits() {
    let mut air = Air::new("Wide", 2);
    let columns = air.columns(MANY);
    let last = columns[MANY - 1];
    let before = columns[MANY - 2];
    let next = air.next(before);
    let product = air.product(&[columns[0], last, next]);
    air.define(product);
    air.export(0, &[last, columns[1]], before);
    let case = by_hand(tiny(2), [air]);
    let expected = reference(&case);
    assert!(case.ctx.per_trace[0].1.common_main.width() > MANY);
    assert!(expected.stacking_proof.stacking_openings[0].len() > MANY);
    assert_proves(&case, &expected, &Setting::INTERPRETED);
}

#[test]
fn public_values_past_16_bits() {
    let mut air = Air::new("Public", 2);
    let cell = air.columns(1)[0];
    let values: Vec<_> = (0..MANY).map(|_| air.public()).collect();
    let product = air.product(&[cell, cell, values[MANY - 1], values[3]]);
    air.define(product);
    air.export(0, &[values[MANY - 2], cell], values[MANY - 3]);
    assert_parity(&by_hand(tiny(4), [air]));
}

#[test]
fn interactions_past_16_bits() {
    let mut air = Air::new("Talkative", 2);
    let columns = air.columns(7);
    let negated: Vec<_> = columns.iter().map(|&column| air.neg(column)).collect();
    for counts in [&columns, &negated] {
        for index in 0..MANY.div_ceil(2) {
            air.interact(index as u16, &[columns[index % 5]], counts[index % 7]);
        }
    }
    assert_parity(&by_hand(tiny(4), [air]));
}

#[test]
fn constraints_past_16_bits() {
    let mut air = Air::new("Strict", 2);
    let inputs = air.columns(3);
    let product = air.product(&inputs[..2]);
    let output = air.solve(product, None, 0);
    let zero = air.sub(output, product);
    for index in 0..MANY {
        let offset = air.constant(F::from_usize(index));
        let factor = air.add(inputs[index % 3], offset);
        let constraint = air.mul(zero, factor);
        air.assert_zero(constraint);
    }
    let case = by_hand(tiny(4), [air]);
    assert_eq!(
        case.pk.per_air[0]
            .vk
            .symbolic_constraints
            .constraints
            .num_constraints(),
        MANY
    );
    assert_parity(&case);
}

#[test]
fn two_thousand_airs() {
    let airs = (0..2000).map(|id| narrow(id % 6));
    assert_parity(&case(Shape::production(11), airs));
}

#[test]
fn three_hundred_cached_parts() {
    let air = AirSpec {
        cached: (0..300).map(|part| 1 + part % 2).collect(),
        constraints: 150,
        ..AirSpec::new(5)
    };
    assert_parity(&case(Shape::production(6), [air]));
}
