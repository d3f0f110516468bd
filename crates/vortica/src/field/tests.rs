//! The device's arithmetic against the host's, on the words where lazy reduction has least room.
//!
//! On a card this tests the inline PTX, and on the emulated device its plain twin.

use std::iter::zip;

use itertools::Itertools;
use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing, PrimeField, PrimeField32};

use super::{EF, Ext, F, Fp, bn254};
use crate::{
    Bn254Poseidon2, Poseidon2,
    probe::{edge_cases, probe},
};

const P: u32 = F::ORDER_U32;

#[test]
fn extension_arithmetic_equals_the_hosts() {
    let cases = edge_cases(|_| P.into());
    let found = probe::<Poseidon2, _>(
        &cases,
        "Ext *io = (Ext *)words;
         const Ext a = io[0], b = io[1], c = io[2], d = io[3];
         Dot<Ext> long_sum;
         Dot<Fp> base_sum;
         for (int i = 0; i < 9; i++) {
             long_sum.add(a, b);
             long_sum.add(c, d.c[0]);
             base_sum.add(a, b.c[0]);
         }
         io[0] = a * b;
         io[1] = dot(a, b, c, d) - dot(a, b.c[0], c, d.c[0]);
         io[2] = long_sum.value();
         io[3] = base_sum.value() + c * d.c[0];",
    );
    let values = |words: [u32; 16]| bytemuck::cast::<_, [Ext; 4]>(words).map(EF::from);
    for (case, found) in zip(cases, found) {
        let [a, b, c, d] = values(case);
        let nine = F::from_u8(9);
        let [b_0, d_0] = [case[4], case[12]].map(|word| F::from(Fp(word)));
        let expected = [
            a * b,
            a * b + c * d - a * b_0 - c * d_0,
            (a * b + c * d_0) * nine,
            a * b_0 * nine + c * d_0,
        ];
        assert_eq!(values(found), expected, "{case:?}");
    }
}

#[test]
fn bn254_arithmetic_equals_the_hosts_and_stays_below_twice_the_order() {
    use bn254::{Fr, from_montgomery};
    let integer = |words: [u32; 8]| {
        words
            .iter()
            .rev()
            .fold(Fr::ZERO.as_canonical_biguint(), |high, &word| {
                (high << 32) + word
            })
    };
    let order = Fr::order();
    let bound = &order * 2u32;
    let top = bound.to_u32_digits()[7];
    let mut cases = edge_cases(|i| if i % 8 == 7 { top.into() } else { 1 << 32 });
    let landmarks = [&order - 1u32, order.clone(), &order + 1u32, &bound - 1u32];
    for (case, pair) in zip(&mut cases, landmarks.iter().cartesian_product(&landmarks)) {
        case.copy_from_slice(&[pair.0.to_u32_digits(), pair.1.to_u32_digits()].concat());
    }
    let run = |first: &str, second: &str| {
        let body = format!(
            "Fr *io = (Fr *)words; const Fr a = io[0], b = io[1]; io[0] = {first}; io[1] = {second};"
        );
        bytemuck::cast_vec::<_, [[u32; 8]; 2]>(probe::<Bn254Poseidon2, _>(&cases, &body))
    };
    let found = zip(run("a * b", "square(a)"), run("a + b", "to_integer(a)"));
    for (case, ([product, square], [sum, plain])) in zip(&cases, found) {
        let [a, b] = bytemuck::cast::<_, [[u32; 8]; 2]>(*case).map(from_montgomery);
        let results = [product, square, sum];
        assert_eq!(
            results.map(from_montgomery),
            [a * b, a * a, a + b],
            "{case:?}"
        );
        assert!(
            results.iter().all(|&words| integer(words) < bound),
            "{case:?}"
        );
        assert_eq!(integer(plain), a.as_canonical_biguint(), "{case:?}");
    }
}
