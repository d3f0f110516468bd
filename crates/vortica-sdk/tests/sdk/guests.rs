//! Small guests, written in OpenVM's instructions or in RISC-V's words.

use std::{iter::zip, sync::Arc};

use openvm_circuit::arch::instructions::{
    VmOpcode, exe::VmExe, instruction::Instruction, program::Program as Code,
};
use openvm_sdk::F;
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_openvm::{Config, Input, Program};

pub const TERMINATE: usize = 0;
pub const PHANTOM: usize = 1;
pub const ADD: usize = 0x200;
pub const SUB: usize = 0x201;
pub const LOAD: usize = 0x210;
pub const STORE: usize = 0x213;
const BNE: usize = 0x221;
pub const LUI: usize = 0x231;
pub const HINT_WORD: usize = 0x260;
pub const HINT_BUFFER: usize = 0x261;
pub const KECCAK_F: usize = 0x310;
pub const SHA_256: usize = 0x320;
pub const SHA_512: usize = 0x321;

/// The operand `c` of the phantom instruction that takes the input's next item.
pub const NEXT_ITEM: usize = 0x20;
/// Where the code of an ELF starts.
pub const TEXT: u32 = 0x20_0800;

/// An operand that names a register is its address, which is four times its number.
pub fn instruction<const N: usize>(opcode: usize, operands: [usize; N]) -> Instruction<F> {
    Instruction::from_usize(VmOpcode::from_usize(opcode), operands)
}

/// Sets a `register` to a `value` below 2^31.
pub fn set(register: usize, value: usize) -> [Instruction<F>; 2] {
    [
        instruction(LUI, [register, 0, value >> 12, 1, 0, 1]),
        instruction(ADD, [register, register, value & 0xfff, 1, 0]),
    ]
}

/// Does the `body` so many `times`, which it counts in x2.
pub fn repeated(body: &[Instruction<F>], times: usize) -> Vec<Instruction<F>> {
    let back = -4 * (body.len() as isize + 1);
    let end = [
        instruction(SUB, [8, 8, 1, 1, 0]),
        Instruction::from_isize(VmOpcode::from_usize(BNE), 8, 0, back, 1, 1),
    ];
    [&set(8, times), body, &end].concat()
}

/// An executable that does the `code` and exits, and whose memory starts with the `image`.
pub fn executable(code: &[Instruction<F>], image: &[u8]) -> VmExe<F> {
    let code = [code, &[instruction(TERMINATE, [])]].concat();
    let image = zip(0.., image).map(|(address, &byte)| ((2, address), byte));
    VmExe::new(Code::from_instructions(&code)).with_init_memory(image.collect())
}

pub fn program_of(code: &[Instruction<F>], image: &[u8], config: &Config) -> Program {
    Program::new(Arc::new(executable(code, image)), config).unwrap()
}

/// Takes an item of the input, and does the `body` so many `times` with an address in x1 that moves on. It then
/// reveals the word there. The body's first instruction is at the pc 16.
pub fn looping(body: &[Instruction<F>], times: usize, config: &Config) -> Program {
    let body = [&[instruction(ADD, [4, 4, 100, 1, 0])], body].concat();
    let reveal = [
        instruction(LOAD, [12, 4, 0, 1, 2, 1]),
        instruction(STORE, [12, 0, 0, 1, 3, 1]),
    ];
    let code = [
        &[instruction(PHANTOM, [0, 0, NEXT_ITEM])][..],
        &repeated(&body, times),
        &reveal,
    ];
    program_of(&code.concat(), &[], config)
}

/// Reads a word of input to the address in x1, and loads one from further on.
pub fn reading() -> Vec<Instruction<F>> {
    vec![
        instruction(HINT_WORD, [0, 4, 0, 1, 2]),
        instruction(LOAD, [12, 4, 0x7000, 1, 2, 1]),
    ]
}

/// Items of random bytes with these `lengths`, and then an empty one.
pub fn input(lengths: &[usize]) -> Input {
    let mut input = Input::default();
    let mut rng = StdRng::seed_from_u64(1);
    for &length in lengths.iter().chain(&[0]) {
        let mut item = vec![0; length];
        rng.fill(&mut item[..]);
        input.push_bytes(&item);
    }
    input
}

/// The shortest ELF for RV32 that has this `code`.
pub fn elf(code: &[u32]) -> Vec<u8> {
    const HEADER_BYTES: u32 = 52;
    const SEGMENT_HEADER_BYTES: u32 = 32;
    const RISCV_EXECUTABLE: u32 = 243 << 16 | 2;
    let size = 4 * code.len() as u32;
    let magic = [u32::from_le_bytes(*b"\x7fELF"), 0x01_0101, 0, 0];
    let header = [RISCV_EXECUTABLE, 1, TEXT, HEADER_BYTES, 0, 0];
    let sizes = [SEGMENT_HEADER_BYTES << 16 | HEADER_BYTES, 1, 0];
    let offset = HEADER_BYTES + SEGMENT_HEADER_BYTES;
    let segment = [1, offset, TEXT, TEXT, size, size, 5, 4];
    let words = [&magic[..], &header, &sizes, &segment, code].concat();
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
