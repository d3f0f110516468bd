//! The encodings of RV32IM and of OpenVM's own instructions, with every bit that their specifications fix.
//!
//! OpenVM's decoder ignores some of those bits. It takes Zbb's `clz` for a shift, for instance, and the wrong value
//! would be proved. So each word is judged here before it is transpiled.

use super::tables::{Needs, Table};
use crate::config::MAX_DEFERRAL_CIRCUITS;

pub(super) const REBUILD: &str = "build the guest again with the libraries of OpenVM 2.0";

/// The major opcodes.
pub(super) const LOAD: u32 = 0x03;
pub(super) const CUSTOM_0: u32 = 0x0b;
pub(super) const MISC_MEM: u32 = 0x0f;
pub(super) const OP_IMM: u32 = 0x13;
const AUIPC: u32 = 0x17;
pub(super) const STORE: u32 = 0x23;
pub(super) const CUSTOM_1: u32 = 0x2b;
pub(super) const OP: u32 = 0x33;
const LUI: u32 = 0x37;
pub(super) const BRANCH: u32 = 0x63;
pub(super) const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const SYSTEM: u32 = 0x73;

/// The exit code that OpenVM makes of a system instruction.
pub(crate) const TRAP_CODE: u32 = 2;

/// A word's fields. Which of them mean anything depends on its format.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub opcode: u32,
    pub rd: u32,
    pub funct3: u32,
    pub rs1: u32,
    pub rs2: u32,
    pub funct7: u32,
    /// The immediate of the I format, without its sign extended. It overlaps `rs2` and `funct7`.
    pub imm: u32,
}

impl Fields {
    pub fn of(word: u32) -> Self {
        Self {
            opcode: word & 0x7f,
            rd: word >> 7 & 31,
            funct3: word >> 12 & 7,
            rs1: word >> 15 & 31,
            rs2: word >> 20 & 31,
            funct7: word >> 25,
            imm: word >> 20,
        }
    }
}

/// What `word` needs of the config. `None` unless it is an instruction, or a [`trap`].
pub(super) fn needs(word: u32) -> Option<Needs> {
    use Table::*;
    let it = Fields::of(word);
    let Fields {
        rd,
        funct3,
        rs1,
        rs2,
        funct7,
        imm,
        ..
    } = it;
    // An instruction on a field or a curve has that one's number above its operation.
    let number = funct7 / 8;
    let operation = funct7 % 8;
    let (needs, is_legal): (Needs, _) = match (it.opcode, funct3) {
        (LUI | AUIPC | JAL | SYSTEM, _)
        | (JALR | MISC_MEM, 0)
        | (BRANCH, 0 | 1 | 4..)
        | (LOAD, 0..=2 | 4 | 5)
        | (STORE, 0..=2)
        | (OP_IMM, 0 | 2..=4 | 6 | 7) => (Rv32i.into(), true),
        (OP, _) if funct7 == 1 => (Rv32m.into(), true),
        (OP, 0 | 5) | (OP_IMM, 5) => (Rv32i.into(), matches!(funct7, 0 | 0x20)),
        (OP, _) | (OP_IMM, 1) => (Rv32i.into(), funct7 == 0),
        // Exiting, reading hints, revealing, and the three phantom instructions.
        (CUSTOM_0, 0) => (Rv32i.into(), imm <= u8::MAX.into()),
        (CUSTOM_0, 1) => (Io.into(), imm <= 1),
        (CUSTOM_0, 2) => (Io.into(), true),
        (CUSTOM_0, 3) => (Rv32i.into(), imm <= 2),
        (CUSTOM_0, 4) => match funct7 {
            0 => (Keccak.into(), rs1 == 0 && rs2 == 0),
            1 => (Keccak.into(), true),
            _ => (Sha2.into(), funct7 <= 3),
        },
        (CUSTOM_0, 5) => (Bigint.into(), funct7 <= 10),
        (CUSTOM_0, 6) => (Bigint.into(), true),
        (CUSTOM_1, 0) => {
            // After the arithmetic come the setup of the chip that rs2 picks, and two hints.
            let is_legal = match operation {
                5 => rs2 <= 1 || rs2 == 2 && rd != 0,
                6 => rd == 0 && rs1 == 0 && rs2 == 0,
                7 => rd == 0 && rs2 == 0,
                _ => true,
            };
            (Modular.entry(number), is_legal)
        }
        (CUSTOM_1, 1) => (
            Ecc.entry(number),
            matches!((operation, rs2), (0 | 2, _) | (1, 0)),
        ),
        (CUSTOM_1, 2) => (
            Fp2.entry(number),
            matches!((operation, rs2), (0..=3, _) | (4, 0 | 1)),
        ),
        (CUSTOM_1, 3) => (Pairing.into(), matches!(funct7, 0 | 16) && rd == 0),
        (CUSTOM_1, 7) => (
            Deferral.entry(imm / 4),
            imm % 4 <= 1 && imm / 4 < MAX_DEFERRAL_CIRCUITS as u32,
        ),
        _ => return None,
    };
    is_legal.then_some(needs)
}

/// What the guest does wrong by executing `word`, if that is a system instruction. Compilers put those where a
/// program must not get to, so a program may hold them.
pub(super) fn trap(word: u32) -> Option<&'static str> {
    (Fields::of(word).opcode == SYSTEM).then_some(match word {
        0x0000_0073 => {
            "it makes an ecall, as on Linux or another zkVM, and OpenVM has no system calls; a guest exits and does its input and output through OpenVM's own instructions"
        }
        0x0010_0073 => "it executes an ebreak, which is what a compiler makes of a trap",
        0xc000_1073 => "it executes unimp, the illegal CSR instruction that a compiler makes of an abort",
        _ => "it executes a CSR or privileged instruction, and OpenVM has none",
    })
}

/// A word that OpenVM transpiles to the same as `word`, and without a line on standard error.
pub(super) fn quiet(word: u32) -> u32 {
    // OpenVM makes a no-op of a `csrrw` from x0 to x0, and an exit of any other system instruction.
    match Fields::of(word) {
        Fields {
            opcode: SYSTEM,
            funct3: 1,
            rd: 0,
            rs1: 0,
            ..
        } => word,
        Fields { opcode: SYSTEM, .. } => TRAP_CODE << 20 | CUSTOM_0,
        _ => word,
    }
}
