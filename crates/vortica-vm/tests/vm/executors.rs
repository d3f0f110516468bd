//! Vortica's executor beside OpenVM's interpreter, which takes over where that does not know an instruction.

use std::sync::Arc;

use openvm_circuit::{
    arch::instructions::{
        VmOpcode, exe::VmExe, instruction::Instruction, program::Program as Code,
    },
    system::memory::online::LinearMemory,
};
use openvm_sdk::F;
use sha2::{Digest, Sha256};
use vortica_vm::{Error, ExecutorUsed, Input, Keys, Program, Prover};

use crate::{
    checkpoints::{MEMORY, input},
    quick::{config_from, config_text},
};

fn instruction<const N: usize>(opcode: usize, operands: [usize; N]) -> Instruction<F> {
    Instruction::from_usize(VmOpcode::from_usize(opcode), operands)
}

fn prover(extensions: &str, limit: Option<u64>) -> Prover {
    let mut config = config_from(&(config_text() + MEMORY + extensions));
    limit.inspect(|&bytes| config.set_segment_max_memory(bytes));
    Prover::new(
        Keys::new(config),
        "cpu".parse().unwrap(),
        Default::default(),
    )
    .unwrap()
}

/// Does the `body` so many `times`, with an address in x1 that moves on, and reveals the word there. After its
/// exit comes an instruction that only OpenVM's interpreter knows, unless it `is_known`.
fn looping(body: &[Instruction<F>], times: usize, is_known: bool) -> Program {
    let back = -4 * (body.len() as isize + 2);
    let mut code = vec![
        instruction(0x200, [8, 0, times, 1, 0]),
        instruction(1, [0, 0, 0x20]),
    ];
    code.push(instruction(0x200, [4, 4, 100, 1, 0]));
    code.extend_from_slice(body);
    code.extend([
        instruction(0x201, [8, 8, 1, 1, 0]),
        Instruction::from_isize(VmOpcode::from_usize(0x221), 8, 0, back, 1, 1),
        instruction(0x210, [12, 4, 0, 1, 2, 1]),
        instruction(0x213, [12, 0, 0, 1, 3, 1]),
        instruction(0, []),
        // A load, from memory or from the registers.
        instruction(0x210, [12, 0, 0, 1, if is_known { 2 } else { 1 }, 1]),
    ]);
    Program::new(Arc::new(VmExe::new(Code::from_instructions(&code))))
}

/// Reads a word of input to the address, and loads one from further on.
fn reading() -> Vec<Instruction<F>> {
    vec![
        instruction(0x260, [0, 4, 0, 1, 2]),
        instruction(0x210, [12, 4, 0x7000, 1, 2, 1]),
    ]
}

#[test]
fn both_count_the_same_rows_and_leave_the_same_checkpoints() {
    let hashes = [0x310, 0x320, 0x321].map(|opcode| instruction(opcode, [4, 4, 4, 1, 2]));
    let (body, input) = ([reading(), hashes.into()].concat(), input(&[40_000]));
    for limit in [None, Some(3 << 30)] {
        let prover = prover("[app_vm_config.keccak]\n[app_vm_config.sha2]\n", limit);
        let [compiled, interpreted] = [true, false].map(|is_known| {
            let (program, mut starts) = (looping(&body, 10_000, is_known), Vec::new());
            let visited =
                prover.visit_start_states((&program, &input), &[], &mut |segment, state| {
                    let spaces = state.memory.memory.mem.iter();
                    let memory: Vec<_> = spaces.map(|it| Sha256::digest(it.as_slice())).collect();
                    let place = (state.pc(), state.streams.hint_stream.len());
                    starts.push((
                        segment.num_insns,
                        segment.trace_heights.clone(),
                        place,
                        memory,
                    ));
                });
            visited.map(|()| starts).unwrap()
        });
        assert!(compiled.len() > 1, "{limit:?}");
        assert_eq!(compiled, interpreted);
    }
}

#[test]
fn the_result_says_which_ran() {
    let (prover, input) = (prover("", None), input(&[400]));
    let [compiled, interpreted] = [true, false].map(|is_known| {
        prover
            .prove_app(&looping(&reading(), 100, is_known), &input, &mut |_| {})
            .unwrap()
    });
    assert_eq!(compiled.stats.executor, ExecutorUsed::Compiled);
    assert_eq!(interpreted.stats.executor, ExecutorUsed::Interpreter);
    assert_eq!(compiled.stats.instructions, interpreted.stats.instructions);
    assert_eq!(
        compiled.statement.public_values,
        interpreted.statement.public_values
    );
}

#[test]
fn a_fault_ends_the_first_execution_with_its_pc_and_address() {
    let (prover, mut input) = (prover("", None), Input::default());
    input.push_bytes(&[]);
    let misaligned = [instruction(0x210, [12, 4, 2, 1, 2, 1])];
    // x3 is -1, and so many random words are asked for.
    let random = [
        instruction(0x201, [12, 0, 1, 1, 0]),
        instruction(1, [12, 0, 0x22]),
    ];
    for (body, at, words) in [
        (&misaligned[..], 12, "address 0x66"),
        (&random, 16, "4294967295 random words"),
    ] {
        let error = prover
            .prove_app(&looping(body, 1, true), &input, &mut |_| {})
            .err();
        assert!(
            matches!(&error, Some(Error::GuestFault { pc, cause }) if *pc == at && cause.contains(words)),
            "{error:?}"
        );
    }
}
