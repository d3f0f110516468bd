//! Constraints of the shapes that the compiler rewrites.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_testkit::{Air, Case, F, Fill, Shape};

use crate::parity::assert_parity_with_generated;

/// The cells are random, so only the same polynomial gives the same proof.
fn check(build: impl FnOnce(&mut Air)) {
    let mut air = Air::new("Rewritten", 7);
    build(&mut air);
    let shape = Shape {
        degree: 3,
        ..Shape::production(9)
    };
    assert_parity_with_generated(&Case::from_airs(shape.params(), vec![air], Fill::Random, 0));
}

#[test]
fn limbs_made_of_every_function_of_three_bits() {
    check(|air| {
        let one = air.constant(F::ONE);
        let cells = air.columns(12);
        let literals = cells.iter().map(|&cell| [air.sub(one, cell), cell]);
        let literals = literals.collect_vec();
        for tables in &(1..=u8::MAX).chunks(4) {
            let mut limb = air.constant(F::ZERO);
            for (table, bits) in tables.zip(literals.chunks(3)) {
                let rows = (0..8).filter(|row| table >> row & 1 == 1);
                let minterm = |row: usize| air.product(&[0, 1, 2].map(|i| bits[i][row >> i & 1]));
                let minterms = rows.map(minterm).collect_vec();
                let bit = air.sum(&minterms);
                limb = air.sum(&[limb, limb, bit]);
            }
            air.define(limb);
        }
    });
}

#[test]
fn a_product_of_limbs_less_a_multiple_of_a_modulus() {
    const LIMBS: usize = 6;
    check(|air| {
        let [x, y, quotient] = [LIMBS; 3].map(|it| air.columns(it));
        let flag = air.columns(1)[0];
        for column in 0..2 * LIMBS - 1 {
            let mut summands = Vec::new();
            for i in (0..LIMBS).filter(|&i| (i..i + LIMBS).contains(&column)) {
                let modulus = air.constant(-F::from_usize(37 * (column - i) + 1));
                summands.extend([air.mul(x[i], y[column - i]), air.mul(quotient[i], modulus)]);
            }
            let sum = air.sum(&summands);
            let selected = air.mul(flag, sum);
            air.define(selected);
        }
    });
}
