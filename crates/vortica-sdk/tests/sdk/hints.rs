//! The hints that are computed for a guest: their values against OpenVM's, and why there may be none.

use std::{iter::zip, sync::Arc};

use num_bigint::BigUint;
use openvm_circuit::arch::instructions::instruction::Instruction;
use openvm_sdk::F;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_openvm::{Run, checkpoint::Checkpoint};
use vortica_pipeline::records::{ArenaShapes, Preflight};

use crate::{
    checkpoints::compare,
    guests::{HINT_BUFFER, PHANTOM, input, instruction, program_of, set},
    quick::{config_from, execute, prover, segments, text_with},
};

const PAIRING: &str = "[app_vm_config.pairing]\nsupported_curves = [\"Bn254\", \"Bls12_381\"]\n";
/// The moduli are 3 modulo 4, 5 modulo 8 and twice 1 modulo 8, and the last has 381 bits.
const MODULI: &str = r#"[app_vm_config.modular]
supported_moduli = [
    "21888242871839275222246405745257275088696311157297823662689037894645226208583",
    "57896044618658097711785492504343953926634992332820282019728792003956564819949",
    "21888242871839275222246405745257275088548364400416034343698204186575808495617",
    "52435875175126190479447740508185965837690552500527637822603658699938581184513",
    "4002409555221667393417789825735904156556882819939007885332058136124031650490837864442687629129015664037894272559787",
]"#;

const BLS12_381_MODULUS: &str = "4002409555221667393417789825735904156556882819939007885332058136124031650490837864442687629129015664037894272559787";

/// The operand `c` of a curve's hint, and the bytes of one of its numbers.
type Curve = (usize, usize);
const BN254: Curve = (0x30, 32);
const BLS12_381: Curve = (0x1_0030, 48);
const NON_RESIDUE: usize = 0x50;
const SQUARE_ROOT: usize = 0x51;
/// The address at which a guest stores its first hint.
const FIRST_HINT: usize = 1 << 20;

/// A guest that asks for hints, and stores them one after the other.
struct Asker {
    code: Vec<Instruction<F>>,
    image: Vec<u8>,
    next_address: usize,
    rng: StdRng,
}

impl Asker {
    fn new() -> Self {
        Self {
            code: Vec::new(),
            image: Vec::new(),
            next_address: FIRST_HINT,
            rng: StdRng::seed_from_u64(1),
        }
    }

    /// Adds a random number of so many `bytes`, with this `top` byte.
    fn number(&mut self, bytes: usize, top: u8) {
        self.image
            .extend((1..bytes).map(|_| self.rng.random::<u8>()));
        self.image.push(top);
    }

    /// Asks for the hint `c`, with x1 and x2 as its operands, and stores so many `bytes` of it.
    fn ask(&mut self, c: usize, bytes: usize) {
        self.code.push(instruction(PHANTOM, [4, 8, c]));
        self.code.extend(set(12, self.next_address));
        self.code.extend(set(16, bytes / 4));
        self.code.push(instruction(HINT_BUFFER, [16, 12, 0, 1, 2]));
        self.next_address += bytes;
    }

    /// Asks for a pairing's hint, for these `counts` of points of G1 and G2 whose numbers have this `top` byte.
    fn pairing(&mut self, (c, bytes): Curve, counts: [u32; 2], top: u8) {
        for (register, count) in zip([4, 8], counts) {
            self.code.extend(set(register, self.image.len()));
            let slice = [self.image.len() as u32 + 8, count];
            self.image.extend(slice.map(u32::to_le_bytes).concat());
            (0..count as usize * register / 2).for_each(|_| self.number(bytes, top));
        }
        self.ask(c, 24 * bytes);
    }

    /// Asks for the hint of a BLS12-381 pairing that is 1: of a random pair, and the same with the point of G1 negated.
    fn cancelling_pairing(&mut self) {
        let (bytes, first) = (BLS12_381.1, self.image.len() + 8);
        self.pairing(BLS12_381, [2, 2], 0x19);
        let second = first + 4 * bytes + 8;
        self.image
            .copy_within(first..first + bytes, first + 2 * bytes);
        self.image
            .copy_within(second..second + 4 * bytes, second + 4 * bytes);
        let y = BigUint::from_bytes_le(&self.image[first + bytes..][..bytes]);
        let mut negated = (BLS12_381_MODULUS.parse::<BigUint>().unwrap() - y).to_bytes_le();
        negated.resize(bytes, 0);
        self.image[first + 3 * bytes..][..bytes].copy_from_slice(&negated);
    }

    /// Compares the state after the last hint with OpenVM's.
    fn compare(&self, tables: &str) {
        let text = text_with(tables);
        let program = program_of(&self.code, &self.image, &config_from(&text));
        let lengths = [self.code.len() as u64];
        let segments = compare((&text, None), (&program, &input(&[])), &lengths);
        assert_eq!(segments.len(), 2);
    }

    fn failure(&self, tables: &str) -> String {
        let config = config_from(&text_with(tables));
        let program = program_of(&self.code, &self.image, &config);
        let ran = execute(&prover(config, "cpu"), &program, &input(&[]));
        ran.unwrap_err().to_string()
    }
}

#[test]
fn a_pairing_has_openvms_hint() {
    let mut guest = Asker::new();
    // A hint for BN254 has 27 cases, which are equally likely.
    (0..100).for_each(|it| guest.pairing(BN254, [1 + it % 3; 2], 0x2f));
    (0..4).for_each(|it| guest.pairing(BLS12_381, [1 + it % 3; 2], 0x19));
    (0..30).for_each(|_| guest.cancelling_pairing());
    guest.compare(PAIRING);
}

#[test]
fn a_checkpoint_brings_its_segments_hints_which_are_not_computed_again() {
    let mut guest = Asker::new();
    let mut lengths = Vec::new();
    for count in [2, 3] {
        let before = guest.code.len();
        (0..count).for_each(|_| guest.pairing(BN254, [1, 1], 0x2f));
        lengths.push((guest.code.len() - before) as u64);
    }
    let client = prover(config_from(&text_with(PAIRING)), "cpu");
    let program = program_of(&guest.code, &guest.image, client.keys().config());
    let input = input(&[]);
    let cut = segments(&client, &Run::new(&program, &input), &lengths);
    let counts = Vec::from_iter(cut.iter().map(|(_, start)| start.hints.len()));
    assert_eq!(counts, [2, 3, 0]);

    // The second segment's records store the hints that it is given, and compute those that it is not.
    let (mut spec, start) = cut[1].clone();
    let mut changed = Checkpoint::clone(&start);
    changed.hints = vec![cut[0].1.hints[0].clone()];
    let layout = client.keys().layout().unwrap();
    let mut preflight = Preflight::new(layout).unwrap();
    preflight.guest.restore(&Arc::new(changed)).unwrap();
    spec.segment.trace_heights = vec![1 << 10; layout.airs.len()];
    let arenas = ArenaShapes::new(layout).arenas(&spec.segment.trace_heights, None);
    preflight
        .record(&program, &input, &spec, arenas.unwrap())
        .unwrap();
    let stored = preflight.guest.lend(&input).with_state(|it| {
        let words = it.memory[FIRST_HINT / 4..].chunks(6 * BN254.1).take(5);
        Vec::from_iter(words.map(|hint| {
            Vec::from_iter(hint.iter().flat_map(|it| it.to_le_bytes().map(F::from_u8)))
        }))
    });
    assert_eq!(stored[2], stored[0]);
    assert_eq!(stored[3], *start.hints[1]);
    assert_eq!(stored[4], *start.hints[2]);
}

#[test]
fn a_square_root_and_a_non_residue_are_openvms() {
    let mut guest = Asker::new();
    for (modulus, bytes) in [32, 32, 32, 32, 48].into_iter().enumerate() {
        guest.ask(modulus << 16 | NON_RESIDUE, bytes);
        for _ in 0..8 {
            guest.code.extend(set(4, guest.image.len()));
            guest.number(bytes, 0x19);
            guest.ask(modulus << 16 | SQUARE_ROOT, 4 + bytes);
        }
    }
    guest.compare(MODULI);
}

#[test]
fn a_hint_that_cannot_be_made_is_named_with_its_cause() {
    for (curve, counts, top, cause) in [
        (BN254, [0, 0], 0, "BN254 pairing, and gives no pairs"),
        (
            BLS12_381,
            [0, 0],
            0,
            "BLS12-381 pairing, and gives no pairs",
        ),
        (BN254, [1, 2], 0, "gives 1 points of G1 for 2 of G2"),
        (
            BN254,
            [1, 1],
            0x31,
            "the coordinate at address 0x8 is not below the modulus",
        ),
    ] {
        let mut guest = Asker::new();
        guest.pairing(curve, counts, top);
        let failure = guest.failure(PAIRING);
        assert!(failure.contains(cause), "{failure}");
    }
    for (tables, c, cause) in [
        (
            PAIRING,
            BN254.0,
            "the slice of its points of G1 is at address 0x10000000",
        ),
        (
            MODULI,
            SQUARE_ROOT,
            "a square root of the value at address 0x10000000, and memory ends",
        ),
    ] {
        let mut guest = Asker::new();
        guest.code.extend(set(4, 1 << 28));
        guest.ask(c, 4);
        let failure = guest.failure(tables);
        assert!(failure.contains(cause), "{failure}");
    }
}
