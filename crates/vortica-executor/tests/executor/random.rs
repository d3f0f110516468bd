//! Seeded random programs.

use std::{collections::BTreeSet, iter::repeat_n};

use openvm_circuit::arch::{DenseRecordArena, MatrixRecordArena};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{
    comparison::compare,
    generator::{Case, MACHINE, case},
    machine::{F, executable, instruction},
};

fn seeded(seed: u64, choices: usize) -> Case {
    let mut rng = StdRng::seed_from_u64(seed);
    case(&(0..choices).map(|_| rng.random()).collect::<Vec<u8>>())
}

#[test]
fn every_instruction_gives_what_openvm_gives() {
    const CASES: u64 = 300;
    let mut opcodes = BTreeSet::new();
    let mut faults = 0;
    for seed in 0..CASES {
        let Case {
            exe,
            input,
            lengths,
        } = seeded(seed, 100 + 10 * seed as usize);
        println!("seed {seed}");
        let outcome = compare::<DenseRecordArena>(&MACHINE, (&exe, &input), lengths.clone());
        assert_eq!(
            outcome,
            compare::<MatrixRecordArena<F>>(&MACHINE, (&exe, &input), lengths)
        );
        faults += u64::from(outcome.fault.is_some());
        opcodes.extend(outcome.opcodes);
    }
    let missed: Vec<_> = MACHINE
        .isa
        .airs
        .keys()
        .filter(|&&it| !opcodes.contains(&(it as usize)))
        .collect();
    assert!(missed.is_empty(), "no program executed {missed:x?}");
    assert!(
        (1..CASES / 3).contains(&faults),
        "{faults} programs ended in a fault"
    );
}

#[test]
fn a_segment_may_end_after_any_instruction() {
    for seed in 1000..1004 {
        let Case { exe, input, .. } = seeded(seed, 600);
        for first in 1..=100 {
            let outcome = compare::<DenseRecordArena>(&MACHINE, (&exe, &input), [first, 150]);
            assert!(outcome.instructions > 0 || outcome.fault.is_some());
        }
    }
}

/// With the operands in the host's registers and out of them, and the target the same as either.
#[test]
fn arithmetic_is_right_at_the_edges() {
    const VALUES: [u32; 8] = [
        0,
        1,
        7,
        32,
        0x7fff_ffff,
        0x8000_0000,
        u32::MAX - 6,
        u32::MAX,
    ];
    for opcode in (0x200..0x20a).chain(0x250..0x258) {
        let mut words = Vec::new();
        for (x, y) in (0..8).flat_map(|x| (0..8).map(move |y| (x, y))) {
            for [rd, rs1, rs2] in [
                [1, 2, 3],
                [2, 2, 3],
                [3, 2, 3],
                [2, 2, 2],
                [29, 30, 31],
                [3, 30, 3],
                [30, 30, 3],
                [1, 0, 2],
                [1, 2, 0],
            ] {
                let loads = [(rs1, x), (rs2, y)].into_iter().filter(|it| it.0 != 0);
                words.extend(
                    loads.map(|(register, at)| {
                        instruction(0x210, [4 * register, 0, 4 * at, 1, 2, 1])
                    }),
                );
                words.push(instruction(
                    opcode,
                    [4 * rd, 4 * rs1, 4 * rs2, 1, (opcode < 0x250).into()],
                ));
                words.push(instruction(
                    0x213,
                    [4 * rd, 0, 0x100 + 4 * words.len() as i64, 1, 2, 1],
                ));
            }
        }
        words.push(instruction(0, []));
        // These are never executed. They make registers 1 to 8 the busiest.
        let padding = (1..=8)
            .flat_map(|it| repeat_n(instruction(0x200, [4 * it, 4 * it, 4 * it, 1, 1]), 400));
        let words: Vec<_> = words.into_iter().chain(padding).map(Some).collect();
        let mut exe = executable(0, &words);
        let bytes = VALUES.iter().flat_map(|it| it.to_le_bytes());
        exe.init_memory.extend((0..).map(|at| (2, at)).zip(bytes));
        let outcome = compare::<DenseRecordArena>(&MACHINE, (&exe, &[]), [10_000]);
        assert_eq!(outcome.exit_code, Some(0), "{opcode:#x}");
    }
}

/// Longer than compiled code runs at a time, and with a store in each round.
#[test]
fn a_tight_loop_stops_at_its_count() {
    let words = [
        instruction(0x200, [4, 4, 1, 1, 0]),
        instruction(0x213, [4, 0, 8, 1, 2, 1]),
        instruction(0x230, [0, 0, -8, 1]),
    ];
    let outcome = compare::<DenseRecordArena>(
        &MACHINE,
        (&executable(0, &words.map(Some)), &[]),
        [200_000, 1],
    );
    assert_eq!((outcome.instructions, outcome.exit_code), (200_001, None));
}
