//! Poseidon2 against exact arithmetic, on the operands where its bounds have least room.

use std::iter::zip;

use itertools::Itertools;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use openvm_stark_sdk::p3_baby_bear::BABYBEAR_RC16_INTERNAL;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{Poseidon2, RATE, Sponges, Tree};
use crate::{
    field::{F, Fp},
    ntt::Encoded,
    probe::{CASES, edge_cases, probe, session},
};

const P: i64 = F::ORDER_U32 as i64;

/// Integers of at most this magnitude. The first two cases have it in every lane, all with one sign, and the
/// others come more or less close to it.
fn extremes(bound: i64) -> Vec<[f64; 16]> {
    let rng = &mut StdRng::seed_from_u64(0);
    let case = |index: usize| {
        let room = (bound >> (index % 40)) * i64::from(index >= 2);
        std::array::from_fn(|_| {
            let is_negative = index == 1 || index > 1 && rng.random();
            ((bound - rng.random_range(0..=room)) * if is_negative { -1 } else { 1 }) as f64
        })
    };
    (0..CASES).map(case).collect()
}

fn residue(lane: f64) -> F {
    assert_eq!(lane.fract(), 0.0);
    F::from_i64(lane as i64)
}

/// An entry of the internal layer's diagonal.
fn diagonal(lane: usize) -> F {
    let numerators = [-2, 1, 2, 1, 3, 4, -1, -3, -4, 1, 1, 1, 1, -1, -1, -1];
    let halvings = [0, 0, 0, 1, 0, 0, 1, 0, 0, 8, 2, 3, 27, 8, 4, 27];
    F::from_i32(numerators[lane]).div_2exp_u64(halvings[lane])
}

fn internal_rounds(mut lanes: [F; 16]) -> [F; 16] {
    for constant in BABYBEAR_RC16_INTERNAL {
        lanes[0] = (lanes[0] + constant).exp_u64(7);
        let sum: F = lanes.into_iter().sum();
        lanes = std::array::from_fn(|i| sum + lanes[i] * diagonal(i));
    }
    lanes
}

fn is_within(lanes: [f64; 16], multiples_of_p: f64) -> bool {
    lanes.iter().all(|it| it.abs() <= multiples_of_p * P as f64)
}

#[test]
fn the_sbox_in_doubles_is_exact_up_to_its_bound() {
    let cases = extremes(1 << 36);
    let found = probe::<Poseidon2, _>(
        &cases,
        "for (double& x : (double (&)[16])words) x = fp64::sbox(x);",
    );
    for (case, found) in zip(cases, found) {
        assert_eq!(
            found.map(residue),
            case.map(|it| residue(it).exp_u64(7)),
            "{case:?}"
        );
        assert!(is_within(found, 0.63), "{case:?}");
    }
}

#[test]
fn the_internal_rounds_in_doubles_are_exact_up_to_their_bound() {
    let cases = extremes(P * 221 / 10);
    let found = probe::<Poseidon2, _>(&cases, "fp64::internal_rounds((double (&)[16])words);");
    for (case, mut found) in zip(cases, found) {
        let expected = internal_rounds(case.map(residue));
        assert_eq!(found.map(residue), expected, "{case:?}");
        assert!(is_within(found, 28.7), "{case:?}");
        found[1] = 0.0;
        assert!(is_within(found, 8.1), "{case:?}");
    }
}

#[test]
fn the_internal_rounds_in_integers_give_reduced_lanes() {
    let cases = edge_cases(|_| P as u64);
    let found = probe::<Poseidon2, _>(&cases, "internal_rounds((Fp (&)[16])words);");
    for (case, found) in zip(cases, found) {
        let expected = internal_rounds(case.map(|word| Fp(word).into()));
        assert_eq!(found, expected.map(|it| Fp::from(it).0), "{case:?}");
    }
}

#[test]
fn an_internal_layer_keeps_its_loose_lanes_within_their_bounds() {
    // Lane 0, the five single lanes, the five means, and the means before those.
    let bound = |word: usize| match word {
        0 => P as u64,
        5 | 9 | 14 => 1 << 32,
        _ => 2 * P as u64,
    };
    let cases = edge_cases(bound);
    let found = probe::<Poseidon2, _>(
        &cases,
        "Fp first = {words[0]};
         u32 (*fives)[5] = (u32 (*)[5])(words + 1);
         internal_layer(first, fives[0], fives[1], fives[2]);
         words[0] = first.v;",
    );
    for (case, found) in zip(cases, found) {
        let mut expected = case.map(F::from_u32);
        let sum: F = expected[..11].iter().chain(&expected[6..11]).copied().sum();
        for (word, lane) in [0, 1, 2, 10, 11, 14].into_iter().enumerate() {
            expected[word] = sum + expected[word] * diagonal(lane);
        }
        for (word, lane) in zip(11.., [3, 4, 5, 9, 12]) {
            expected[word] = sum + expected[word] * diagonal(lane).square();
        }
        assert_eq!(found.map(F::from_u32), expected, "{case:?}");
        assert!((0..16).all(|i| u64::from(found[i]) < bound(i)), "{case:?}");
    }
}

#[test]
fn trees_are_the_same_with_and_without_doubles() {
    let session = session();
    let rng = &mut StdRng::seed_from_u64(0);
    // A card gives doubles to a multiprocessor's first block, and the emulated device to every other.
    let log_leaves = session.per_multiprocessor(2 * 128).ilog2() as usize + 1;
    for (width, log_leaf_rows) in [(1, 0), (4, 4), (8, 1), (16, 1), (21, 2)] {
        let log_height = log_leaves + log_leaf_rows;
        let cell = |_| {
            let choices = [0, F::ORDER_U32 - 1, rng.random_range(0..F::ORDER_U32)];
            Fp(choices[rng.random_range(0..choices.len())])
        };
        let cells = (0..Encoded::words(width, log_height))
            .map(cell)
            .collect_vec();
        let codeword = Encoded {
            cells: session.keep(&cells).unwrap(),
            width,
            log_height,
        };
        let [integers, both] = ["hash_leaves", "hash_leaves_with_fp64"].map(|kernel| {
            let nodes = session.runtime.device.alloc(Tree::nodes(log_leaves));
            let tree = Tree {
                nodes: nodes.unwrap(),
                log_leaves,
            };
            tree.build_with::<Poseidon2>(&session, &codeword, kernel, false)
                .unwrap();
            tree.root::<Poseidon2>(&session).unwrap()
        });
        assert_eq!(
            integers, both,
            "{width} columns, 2^{log_leaf_rows} rows a leaf"
        );
    }
}

#[test]
fn sponges_in_doubles_give_the_tree_of_whole_rows() {
    let session = session();
    let rng = &mut StdRng::seed_from_u64(0);
    let log_height = 13;
    let log_leaves = log_height - session.params.k_whir();
    for width in [9, 24, 29] {
        let cells = (0..width << log_height).map(|_| Fp(rng.random_range(0..F::ORDER_U32)));
        let cells = session.keep(&cells.collect_vec()).unwrap();
        let columns = |first: usize, width| Encoded {
            cells: cells.slice(first << log_height..),
            width,
            log_height,
        };
        let mut arena = session.stream.arena(1 << 20).unwrap();
        let [whole, in_parts] = [(); 2].map(|()| Tree::carve(&mut arena, log_leaves).unwrap());
        whole
            .build_with::<Poseidon2>(&session, &columns(0, width), "hash_leaves", false)
            .unwrap();
        let sponges = Sponges::carve(&mut arena, 1, log_height).unwrap();
        for (first, count) in [(0, RATE), (RATE, width - RATE)] {
            sponges
                .absorb_with::<Poseidon2>(
                    &session,
                    &columns(first, count),
                    (first, width),
                    0,
                    &in_parts,
                    true,
                )
                .unwrap();
        }
        in_parts.hash_levels::<Poseidon2>(&session).unwrap();
        let [expected, found] = [whole, in_parts].map(|it| it.root::<Poseidon2>(&session).unwrap());
        assert_eq!(expected, found, "{width} columns");
    }
}
