//! What a RISC-V word is that OpenVM does not execute, and how to be rid of it.

use std::path::Path;

use super::extensions::{self, REBUILD, Table};
use crate::{Config, Error, files::bad_file};

/// The exit code that OpenVM makes of a system instruction.
pub(super) const TRAP_CODE: u32 = 2;
pub(super) const COMPRESSED: &str = "a compressed instruction, which OpenVM does not have; build it and its libraries with -march=rv32im, without the c";

/// The major opcodes.
const SYSTEM: u32 = 0x73;
const OP: u32 = 0x33;
const CUSTOM_0: u32 = 0x0b;
const CUSTOM_1: u32 = 0x2b;

/// Where in its ELF a word lies.
pub(super) enum Place {
    Header,
    /// In a section that is not code.
    Data,
    Code {
        is_compressed: bool,
    },
}

fn fields(word: u32) -> (u32, u32, u32) {
    (word & 0x7f, word >> 12 & 7, word >> 25)
}

/// What the guest does by executing `word`, if OpenVM makes that an exit with [`TRAP_CODE`].
pub(super) fn trap(word: u32) -> Option<&'static str> {
    let (opcode, funct3, _) = fields(word);
    // A `csrrw` from x0 to x0 does nothing.
    if opcode != SYSTEM || funct3 == 1 && word & 0x000f_8f80 == 0 {
        return None;
    }
    Some(match word {
        0x0000_0073 => {
            "it makes an ecall, as on Linux or another zkVM, and OpenVM has no system calls; a guest exits and does its input and output through OpenVM's own instructions"
        }
        0x0010_0073 => "it executes an ebreak, which is what a compiler makes of a trap",
        _ => "it executes a CSR or privileged instruction, and OpenVM has none",
    })
}

/// A word that OpenVM transpiles to the same as `word`, and without a line on standard error.
pub(super) fn quiet(word: u32) -> u32 {
    trap(word).map_or(word, |_| TRAP_CODE << 20 | CUSTOM_0)
}

/// The error for a `word` at `pc` that the config's transpiler refuses.
pub(super) fn explain(word: u32, pc: u32, place: Place, config: &Config, path: &Path) -> Error {
    const MOVE_DATA: &str = "OpenVM decodes every word of an executable segment, so keep constants in .rodata, and that in a segment of its own";
    let lacks = |what| {
        format!(
            "{what}, which OpenVM does not have; build it and its libraries with -march=rv32im -mabi=ilp32"
        )
    };
    let what = match (place, fields(word)) {
        (Place::Header, _) => "the ELF's own header, which the linker has put into the executable segment; link with -Wl,-n,-Ttext=0x200800, or with a script that gives the code a segment of its own".to_owned(),
        (Place::Data, _) => format!("data, not an instruction; {MOVE_DATA}"),
        (Place::Code { is_compressed: true }, _) if word & 3 != 3 => COMPRESSED.to_owned(),
        (_, (0x2f, 2 | 3, _)) => lacks("an atomic instruction") + ", or for Rust with -Cpasses=lower-atomic",
        (_, (0x07 | 0x27 | 0x43 | 0x47 | 0x4b | 0x4f | 0x53 | 0x57, ..)) => lacks("a floating-point or vector instruction"),
        (_, (CUSTOM_0, 3, _)) if word >> 20 == 3 => format!("hint_load_by_key of OpenVM 1.x; {REBUILD}"),
        (_, (CUSTOM_0, 7, 2)) => format!("store_to_native of OpenVM 1.x; {REBUILD}"),
        (_, (opcode, funct3, funct7)) => match table(opcode, funct3, funct7).filter(|it| it.entries(config) == 0) {
            Some(Table::Keccak) if funct7 == 0 && word >> 15 != 0 => format!("keccak256 of OpenVM 1.x; {REBUILD}"),
            Some(table) => return extensions::lacking(table, 0, pc),
            None if matches!(opcode, OP | 0x13) => lacks("a bit-manipulation instruction") + ". If it is a constant: " + MOVE_DATA,
            None => format!("no instruction of RV32IM or of OpenVM 2.0, but most likely a constant; {MOVE_DATA}"),
        },
    };
    bad_file(
        path,
        format!("the word {word:#010x} at pc {pc:#x} is {what}"),
    )
}

/// The table whose extension has such words.
fn table(opcode: u32, funct3: u32, funct7: u32) -> Option<Table> {
    Some(match (opcode, funct3, funct7) {
        (OP, _, 1) => Table::Rv32m,
        (CUSTOM_0, 1 | 2, _) => Table::Io,
        (CUSTOM_0, 4, 0 | 1) => Table::Keccak,
        (CUSTOM_0, 4, 2 | 3) => Table::Sha2,
        (CUSTOM_0, 5 | 6, _) => Table::Bigint,
        (CUSTOM_1, 0, _) => Table::Modular,
        (CUSTOM_1, 1, _) => Table::Ecc,
        (CUSTOM_1, 2, _) => Table::Fp2,
        (CUSTOM_1, 3, _) => Table::Pairing,
        (CUSTOM_1, 7, _) => Table::Deferral,
        (
            0x03 | CUSTOM_0 | 0x0f | 0x13 | 0x17 | 0x23 | OP | 0x37 | 0x63 | 0x67 | 0x6f | SYSTEM,
            ..,
        ) => Table::Rv32i,
        _ => return None,
    })
}
