//! Our kernels' traces against those of OpenVM's CPU chips, for random instructions on extreme operands.

use std::{collections::BTreeSet, iter::zip, sync::Arc};

use openvm_circuit::arch::instructions::instruction::Instruction;
use openvm_sdk::F;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use vortica_openvm::Run;
use vortica_openvm::{Config, Input, Program};
use vortica_sdk::Control;

use crate::{
    comparison::{Comparison, Trace},
    guests::{
        HINT_BUFFER, HINT_WORD, NEXT_ITEM, PHANTOM, executable, input, instruction, repeated,
    },
    quick::{config_from, device, prover, text_with},
};

const TABLES: &str =
    "[app_vm_config.rv32m]\n[app_vm_config.keccak]\n[app_vm_config.sha2]\n[app_vm_config.bigint]\n";

/// The first pc. It has bits in all four bytes, and a long program crosses into the next half word.
const FIRST_PC: usize = 0x2345_ff00;
/// The registers that hold operands, those that take results, and those that point to memory.
const OPERANDS: std::ops::Range<usize> = 3..16;
const RESULTS: std::ops::Range<usize> = 16..19;
const POINTERS: std::ops::Range<usize> = 19..27;
/// The registers that hold the first pc, and lengths for hints and for absorbing.
const PC_REGISTER: usize = 27;
const LENGTHS: std::ops::Range<usize> = 28..32;
const MEMORY_BYTES: usize = 4096;

/// Each family of instructions that has an AIR, with its opcodes.
const FAMILIES: [&[usize]; 24] = [
    &[0x200, 0x201, 0x202, 0x203, 0x204],
    &[0x205, 0x206, 0x207],
    &[0x208, 0x209],
    &[0x210, 0x211, 0x212, 0x213, 0x214, 0x215],
    &[0x216, 0x217],
    &[0x220, 0x221],
    &[0x225, 0x226, 0x227, 0x228],
    &[0x230, 0x231],
    &[0x235],
    &[0x240],
    &[0x250],
    &[0x251, 0x252, 0x253],
    &[0x254, 0x255, 0x256, 0x257],
    &[HINT_WORD, HINT_BUFFER],
    &[0x310],
    &[0x311],
    &[0x320],
    &[0x321],
    &[0x400, 0x401, 0x402, 0x403, 0x404],
    &[0x405, 0x406, 0x407],
    &[0x408, 0x409],
    &[0x420, 0x421],
    &[0x425, 0x426, 0x427, 0x428],
    &[0x450],
];

fn config() -> Config {
    // The table of tuples has 2^21 rows.
    config_from(&text_with(TABLES).replace("n_stack = 14", "n_stack = 17"))
}

fn extreme(rng: &mut StdRng) -> u32 {
    let (any, small): (u32, u32) = (rng.random(), rng.random_range(0..40));
    let choices = [
        0,
        1,
        u32::MAX,
        1 << 31,
        (1 << 31) - 1,
        0x80,
        0xff00,
        small,
        small.wrapping_neg(),
        any,
        any,
    ];
    *choices.choose(rng).unwrap()
}

/// An instruction at `pc` that cannot fail. Every jump and branch goes to the next.
fn random_instruction(rng: &mut StdRng, opcode: usize, pc: usize) -> Instruction<F> {
    let [x, y, rd, p, q, r, length] = [
        OPERANDS, OPERANDS, RESULTS, POINTERS, POINTERS, POINTERS, LENGTHS,
    ]
    .map(|registers| 4 * rng.random_range(registers));
    let word = extreme(rng) as usize;
    let is_written = rng.random_ratio(3, 4);
    let target = rd * usize::from(is_written);
    let flag = usize::from(is_written);
    let halves = |offset: i32| (offset as usize & 0xffff, usize::from(offset < 0));
    match opcode {
        0x200..=0x209 if rng.random() => {
            instruction(opcode, [rd, x, word as i16 as usize & 0xff_ffff, 1, 0])
        }
        0x200..=0x209 => instruction(opcode, [rd, x, y, 1, 1]),
        0x210..=0x217 => {
            let bytes = [4, 1, 2, 4, 2, 1, 1, 2][opcode - 0x210];
            let (offset, sign) = halves(bytes * rng.random_range(-16..16));
            match opcode {
                0x213..=0x215 => instruction(opcode, [x, p, offset, 1, 2, 1, sign]),
                _ => instruction(opcode, [target, p, offset, 1, 2, flag, sign]),
            }
        }
        0x220..=0x228 => instruction(opcode, [x, y, 4, 1, 1]),
        0x230 => instruction(opcode, [target, 0, 4, 1, 0, flag]),
        0x231 => instruction(opcode, [rd, 0, word >> 12, 1, 0, 1]),
        0x235 => {
            let from_base = (pc + 4) as i32 - (FIRST_PC + 400) as i32;
            let (offset, sign) = halves(from_base + rng.random_range(0..2));
            instruction(opcode, [target, 4 * PC_REGISTER, offset, 1, 0, flag, sign])
        }
        0x240 => instruction(opcode, [rd, 0, word >> 8, 1]),
        0x250..=0x257 => instruction(opcode, [rd, x, y, 1]),
        HINT_WORD => instruction(opcode, [0, 4 * POINTERS.start, 0, 1, 2]),
        // The first length is 0, which only absorbing allows.
        HINT_BUFFER => instruction(
            opcode,
            [
                length.max(4 * LENGTHS.start + 4),
                4 * POINTERS.start,
                0,
                1,
                2,
            ],
        ),
        0x310 => instruction(opcode, [4 * POINTERS.start, 0, 0, 1, 2]),
        0x311 => instruction(opcode, [4 * POINTERS.start, q, length, 1, 2]),
        0x420..=0x428 => instruction(opcode, [p, q, 4, 1, 2]),
        // Most results go to the first pointer, so that the others' operands stay extreme.
        _ if is_written => instruction(opcode, [4 * POINTERS.start, q, r, 1, 2]),
        _ => instruction(opcode, [p, q, r, 1, 2]),
    }
}

/// So many instructions of each family in a random order, and then the `tail`.
fn random_guest(rng: &mut StdRng, count: usize, tail: &[Instruction<F>]) -> (Program, Input) {
    let mut code = vec![instruction(PHANTOM, [0, 0, NEXT_ITEM])];
    let mut families = FAMILIES.repeat(count);
    rand::seq::SliceRandom::shuffle(&mut families[..], rng);
    for family in families {
        let opcode = *family.choose(rng).unwrap();
        code.push(random_instruction(rng, opcode, FIRST_PC + 4 * code.len()));
    }
    code.extend_from_slice(tail);

    let mut registers = [0; 32];
    registers[OPERANDS].fill_with(|| extreme(rng));
    registers[PC_REGISTER] = FIRST_PC as u32 + 400;
    registers[LENGTHS].copy_from_slice(&[0, 4, 136, 4 * rng.random_range(1..34)]);
    // The hashes have the first pointer's memory to themselves. The others have long runs of one word.
    zip(&mut registers[POINTERS], 0..)
        .for_each(|(pointer, index)| *pointer = 64 + 300 * index + 600 * index.min(1));
    let mut word = 0;
    let memory = (0..MEMORY_BYTES / 4).flat_map(|_| {
        if rng.random_ratio(1, 6) {
            word = extreme(rng);
        }
        word.to_le_bytes()
    });
    let mut exe = executable(&code, &Vec::from_iter(memory));
    let cells = zip(0.., registers.into_iter().flat_map(u32::to_le_bytes));
    exe.init_memory
        .extend(cells.map(|(address, byte)| ((1, address), byte)));
    exe.program.pc_base = FIRST_PC as u32;
    exe.pc_start = FIRST_PC as u32;
    (
        Program::new(Arc::new(exe), &config()).unwrap(),
        input(&[600 * count]),
    )
}

/// What differs between two traces of one AIR. The rows of memory's AIRs may be in any order.
pub fn difference(ours: &Trace, theirs: &Trace) -> Option<String> {
    let name = &theirs.name;
    let shape = |it: &Trace| {
        (
            it.name.clone(),
            it.rows.width,
            it.rows.values.len(),
            it.public_values.clone(),
        )
    };
    if shape(ours) != shape(theirs) {
        return Some(format!("{:?} is not {:?}", shape(ours), shape(theirs)));
    }
    let [ours, theirs] = [ours, theirs].map(|it| {
        let mut rows = Vec::from_iter(it.rows.values.chunks(it.rows.width));
        if ["Boundary", "Merkle", "Poseidon2"]
            .iter()
            .any(|it| name.contains(it))
        {
            rows.retain(|row| row.iter().any(|&cell| cell != F::ZERO));
            rows.sort();
        }
        rows
    });
    let mut wrong_rows = zip(&ours, &theirs)
        .enumerate()
        .filter(|(_, (ours, theirs))| ours != theirs)
        .peekable();
    wrong_rows.peek()?;
    let rows = wrong_rows.take(3).map(|(row, (ours, theirs))| {
        let cells = zip(*ours, *theirs)
            .enumerate()
            .filter(|(_, (ours, theirs))| ours != theirs);
        (row, Vec::from_iter(cells.take(8)))
    });
    Some(format!(
        "{name}: by row and column, ours and theirs: {:?}",
        Vec::from_iter(rows)
    ))
}

#[test]
fn every_trace_equals_that_of_openvms_cpu_chip() {
    let mut comparison = Comparison::new(config(), &device());
    let mut rng = StdRng::seed_from_u64(27);
    let mut names = BTreeSet::new();
    // The loop has more rows than a thread takes one of, and more than a segment has.
    let long_loop = repeated(&[instruction(0x200, [4, 4, 3, 1, 0])], 1_100_000);
    for (count, tail) in [(1, &[][..]), (16, &[]), (300, &[]), (0, &long_loop)] {
        let (program, input) = random_guest(&mut rng, count, tail);
        let mut visit = |ours: Vec<Trace>, theirs: Vec<Trace>| {
            let differences = Vec::from_iter(
                zip(&ours, &theirs).filter_map(|(ours, theirs)| difference(ours, theirs)),
            );
            assert!(
                differences.is_empty(),
                "with {count} of each:\n{}",
                differences.join("\n")
            );
            assert_eq!(ours.len(), theirs.len());
            names.extend(ours.into_iter().map(|it| (it.name, it.rows.width)));
        };
        comparison.run(&Run::new(&program, &input), &mut visit);
    }
    // Besides the families: three of rounds, three of memory, three tables, the program, the connector and phantoms.
    assert_eq!(names.len(), FAMILIES.len() + 12, "{names:?}");
}

#[test]
fn a_guest_with_every_instruction_is_proved_from_our_traces() {
    let (program, input) = random_guest(&mut StdRng::seed_from_u64(1), 2, &[]);
    let prover = prover(config(), &device());
    assert_ne!(prover.own_device(), Some(vortica_runtime::Device::Cpu));
    // The prover has the stock verifier check its proof.
    let proved = prover
        .prove_app(&Run::new(&program, &input), &Control::default())
        .unwrap();
    assert_eq!(proved.stats.instructions, 2 * FAMILIES.len() as u64 + 2);
    assert_eq!(proved.host_airs, [""; 0]);
}
