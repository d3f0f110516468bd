//! Any bytes as a `.vmexe`. That format packs its fields, so few changes leave a file whole. The same bytes therefore
//! also spell the instructions of a well-formed one.

#![no_main]

use std::iter::zip;

use libfuzzer_sys::fuzz_target;
use openvm_instructions::{VmOpcode, exe::VmExe, instruction::Instruction, program::Program};
use openvm_sdk::F;

/// An opcode of two bytes, three operands of four, and four operands of one.
const INSTRUCTION_BYTES: usize = 18;

fn instruction(bytes: &[u8; INSTRUCTION_BYTES]) -> Instruction<F> {
    let word = |at: usize| F::new(u32::from_le_bytes([0, 1, 2, 3].map(|it| bytes[at + it])));
    let byte = |at: usize| F::new(bytes[at].into());
    Instruction {
        opcode: VmOpcode::from_usize(u16::from_le_bytes([bytes[0], bytes[1]]).into()),
        a: word(2),
        b: word(6),
        c: word(10),
        d: byte(14),
        e: byte(15),
        f: byte(16),
        g: byte(17),
    }
}

/// The first byte is the number of instructions, after which the program exits. The bytes that follow those are its
/// registers, and then its memory.
fn spelled(bytes: &[u8]) -> Option<VmExe<F>> {
    let (&count, rest) = bytes.split_first()?;
    let (code, image) = rest.split_at_checked(usize::from(count) * INSTRUCTION_BYTES)?;
    let mut code = Vec::from_iter(code.as_chunks().0.iter().map(instruction));
    code.push(instruction(&[0; INSTRUCTION_BYTES]));
    let cells = (0..128).map(|it| (1, it)).chain((0..).map(|it| (2, it)));
    let memory = zip(cells, image.iter().copied()).collect();
    Some(VmExe::new(Program::from_instructions(&code)).with_init_memory(memory))
}

fuzz_target!(|bytes: &[u8]| {
    vortica_fuzz::read_and_execute(bytes);
    if let Some(exe) = spelled(bytes) {
        let file = bitcode::serialize(&exe).expect("an executable can be encoded");
        vortica_fuzz::read_and_execute(&file);
    }
});
