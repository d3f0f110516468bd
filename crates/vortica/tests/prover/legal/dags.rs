//! Constraints that defeat a compiler which expands, recurses or has few registers.
//!
//! Our prover runs on the test's own small stack.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_testkit::{Air, F, Shape};

use super::by_hand;
use crate::parity::assert_parity;

fn check(degree: usize, build: impl FnOnce(&mut Air)) {
    let mut air = Air::new("Hard", 5);
    build(&mut air);
    let shape = Shape {
        degree,
        ..Shape::production(9)
    };
    assert_parity(&by_hand(shape, [air]));
}

#[test]
fn a_product_of_four_sums_of_200_columns() {
    check(4, |air| {
        let sums: Vec<_> = air
            .columns(800)
            .chunks(200)
            .map(|terms| air.sum(terms))
            .collect();
        let product = air.product(&sums);
        air.define(product);
    });
}

#[test]
fn a_chain_50_000_deep() {
    check(3, |air| {
        let inputs = air.columns(5);
        let public = air.public();
        let mut chain = air.product(&inputs[..3]);
        // A product with a public value keeps the chain from collapsing into a short sum.
        for step in 0..25_000 {
            let scaled = air.mul(chain, public);
            chain = air.add(scaled, inputs[step % 5]);
        }
        air.define(chain);
    });
}

#[test]
fn a_node_added_to_itself_60_times() {
    check(3, |air| {
        let inputs = air.columns(3);
        for start in [inputs[0], air.product(&inputs)] {
            let doubled = (0..60).fold(start, |node, _| air.add(node, node));
            air.define(doubled);
        }
    });
}

#[test]
fn five_thousand_values_live_at_once() {
    check(4, |air| {
        let inputs = air.columns(101);
        let values: Vec<_> = (0..5000)
            .map(|index| {
                let offset = air.constant(F::from_usize(index + 1));
                let factor = air.add(inputs[index % 100], offset);
                air.mul(factor, inputs[index % 101])
            })
            .collect();
        // The sum needs every value, and every value is then multiplied by a shift of the sum.
        let sum = air.sum(&values);
        let terms: Vec<_> = values
            .iter()
            .rev()
            .map(|&value| {
                let shifted = air.add(sum, value);
                air.mul(shifted, value)
            })
            .collect();
        let total = air.sum(&terms);
        air.define(total);
    });
}
