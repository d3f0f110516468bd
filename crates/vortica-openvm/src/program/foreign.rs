//! What a word is that is no instruction of RV32IM or of OpenVM 2.0, and how to be rid of it.

use super::words::{
    BRANCH, CUSTOM_0, CUSTOM_1, Fields, JALR, LOAD, MISC_MEM, OP, OP_IMM, REBUILD, STORE,
};

pub(super) const MOVE_DATA: &str = "OpenVM decodes every word of an executable segment, so keep data in .rodata, and that in a segment of its own";
pub(super) const COMPRESSED: &str = "a compressed instruction, which OpenVM does not have; build it and its libraries with -march=rv32im, without the c";

/// What `word` is, as the end of a sentence that has the remedy too.
pub(super) fn describe(word: u32) -> String {
    let it = Fields::of(word);
    let lacking = |what: &str| {
        format!(
            "{what}, which OpenVM does not have; build it and its libraries with -march=rv32im -mabi=ilp32"
        )
    };
    if let Some((name, extension)) = bit_instruction(it) {
        return lacking(&format!(
            "{name}, a bit-manipulation instruction of {extension}"
        ));
    }
    match (it.opcode, it.funct3) {
        _ if word & 3 != 3 => format!(
            "no instruction of RV32IM, since the two lowest bits of those are 11; {MOVE_DATA}"
        ),
        (0x2f, 2 | 3) => {
            lacking("an atomic instruction") + ", or for Rust with -Cpasses=lower-atomic"
        }
        (0x07 | 0x27 | 0x43 | 0x47 | 0x4b | 0x4f | 0x53 | 0x57 | 0x77, _) => {
            lacking("a floating-point or vector instruction")
        }
        (0x1b | 0x3b, _) | (LOAD, 3 | 6) | (STORE, 3) => lacking("an instruction of RV64"),
        (OP_IMM, 1 | 5) if matches!(it.funct7, 1 | 0x21) => {
            lacking("a shift by 32 or more, as on RV64")
        }
        (OP, 5 | 7) if it.funct7 == 7 => lacking("czero, an instruction of Zicond"),
        (MISC_MEM, 1) => lacking("fence.i, an instruction of Zifencei"),
        (MISC_MEM, 2) => lacking("an operation on a cache block"),
        (OP | OP_IMM, _) => reserved("arithmetic", it),
        (LOAD, _) => reserved("a load", it),
        (STORE, _) => reserved("a store", it),
        (BRANCH, _) => reserved("a branch", it),
        (JALR, _) => reserved("jalr", it),
        (MISC_MEM, _) => reserved("a fence", it),
        (CUSTOM_0 | CUSTOM_1, _) => custom(it),
        (opcode, _) => format!(
            "no instruction of RV32IM or of OpenVM 2.0, neither of which has the major opcode {opcode:#04x}; {MOVE_DATA}"
        ),
    }
}

/// For a word with a major opcode of RV32IM, and function fields that no instruction there has.
fn reserved(class: &str, it: Fields) -> String {
    let funct3 = it.funct3;
    let fields = match it.opcode {
        OP | OP_IMM => format!("funct3 = {funct3} and funct7 = {:#04x}", it.funct7),
        _ => format!("funct3 = {funct3}"),
    };
    format!(
        "no instruction of RV32IM: it has the opcode of {class}, with {fields}, which is reserved; {MOVE_DATA}"
    )
}

/// For a word in the two major opcodes that OpenVM uses.
fn custom(it: Fields) -> String {
    let rule = match (it.opcode, it.funct3) {
        (CUSTOM_0, 3) if it.imm == 3 => {
            return format!("hint_load_by_key of OpenVM 1.x; {REBUILD}");
        }
        (CUSTOM_0, 4) if it.funct7 == 0 => return format!("keccak256 of OpenVM 1.x; {REBUILD}"),
        (CUSTOM_0, 7) if it.funct7 == 2 => {
            return format!("store_to_native of OpenVM 1.x; {REBUILD}");
        }
        (CUSTOM_0, 0) => "terminate takes an exit code from 0 to 255",
        (CUSTOM_0, 1) => "the immediate must be 0 for hintstorew, or 1 for hintbuffer",
        (CUSTOM_0, 3) => {
            "the immediate must be 0 for hintinput, 1 for printstr, or 2 for hintrandom"
        }
        (CUSTOM_0, 4) => "the hashes have funct7 from 0 to 3",
        (CUSTOM_0, 5) => "256-bit arithmetic has funct7 from 0 to 10",
        (CUSTOM_1, 0) => match it.funct7 % 8 {
            5 => "the setup of a modulus has x0, x1 or x2 as rs2, and with x2 an rd other than x0",
            6 => "hint_non_qr has x0 as all three registers",
            _ => "hint_sqrt has x0 as rd and rs2",
        },
        (CUSTOM_1, 1) => "a curve has the operations 0 to 2, and sw_double has x0 as rs2",
        (CUSTOM_1, 2) => "Fp2 has the operations 0 to 4, and its setup has x0 or x1 as rs2",
        (CUSTOM_1, 3) => {
            "hint_final_exp has x0 as rd, and funct7 = 0 for BN254 or 16 for BLS12-381"
        }
        (CUSTOM_1, 7) => "a deferral has the operation 0 or 1, and an index below 512",
        _ => "none of its own extensions has that funct3",
    };
    format!(
        "no instruction of OpenVM 2.0, in whose major opcode {:#04x} it has funct3 = {}: {rule}",
        it.opcode, it.funct3
    )
}

/// The name and the extension of an instruction that works on bits, for RV32.
fn bit_instruction(it: Fields) -> Option<(&'static str, &'static str)> {
    Some(match (it.opcode, it.funct3, it.funct7, it.rs2) {
        (OP, 2, 0x10, _) => ("sh1add", "Zba"),
        (OP, 4, 0x10, _) => ("sh2add", "Zba"),
        (OP, 6, 0x10, _) => ("sh3add", "Zba"),
        (OP, 4, 0x20, _) => ("xnor", "Zbb"),
        (OP, 6, 0x20, _) => ("orn", "Zbb"),
        (OP, 7, 0x20, _) => ("andn", "Zbb"),
        (OP, 4, 0x05, _) => ("min", "Zbb"),
        (OP, 5, 0x05, _) => ("minu", "Zbb"),
        (OP, 6, 0x05, _) => ("max", "Zbb"),
        (OP, 7, 0x05, _) => ("maxu", "Zbb"),
        (OP, 1, 0x30, _) => ("rol", "Zbb"),
        (OP, 5, 0x30, _) => ("ror", "Zbb"),
        (OP, 4, 0x04, 0) => ("zext.h", "Zbb"),
        (OP_IMM, 1, 0x30, 0) => ("clz", "Zbb"),
        (OP_IMM, 1, 0x30, 1) => ("ctz", "Zbb"),
        (OP_IMM, 1, 0x30, 2) => ("cpop", "Zbb"),
        (OP_IMM, 1, 0x30, 4) => ("sext.b", "Zbb"),
        (OP_IMM, 1, 0x30, 5) => ("sext.h", "Zbb"),
        (OP_IMM, 5, 0x30, _) => ("rori", "Zbb"),
        (OP_IMM, 5, 0x14, 7) => ("orc.b", "Zbb"),
        (OP_IMM, 5, 0x34, 24) => ("rev8", "Zbb"),
        (OP, 1, 0x05, _) => ("clmul", "Zbc"),
        (OP, 2, 0x05, _) => ("clmulr", "Zbc"),
        (OP, 3, 0x05, _) => ("clmulh", "Zbc"),
        (OP, 1, 0x14, _) => ("bset", "Zbs"),
        (OP, 1, 0x24, _) => ("bclr", "Zbs"),
        (OP, 1, 0x34, _) => ("binv", "Zbs"),
        (OP, 5, 0x24, _) => ("bext", "Zbs"),
        (OP_IMM, 1, 0x14, _) => ("bseti", "Zbs"),
        (OP_IMM, 1, 0x24, _) => ("bclri", "Zbs"),
        (OP_IMM, 1, 0x34, _) => ("binvi", "Zbs"),
        (OP_IMM, 5, 0x24, _) => ("bexti", "Zbs"),
        (OP, 4, 0x04, _) => ("pack", "Zbkb"),
        (OP, 7, 0x04, _) => ("packh", "Zbkb"),
        (OP_IMM, 5, 0x34, 7) => ("brev8", "Zbkb"),
        (OP_IMM, 1, 0x04, 15) => ("zip", "Zbkb"),
        (OP_IMM, 5, 0x04, 15) => ("unzip", "Zbkb"),
        (OP, 2, 0x14, _) => ("xperm4", "Zbkx"),
        (OP, 4, 0x14, _) => ("xperm8", "Zbkx"),
        (OP_IMM, 1, 0x08, 0) => ("sha256sum0", "Zknh"),
        (OP_IMM, 1, 0x08, 1) => ("sha256sum1", "Zknh"),
        (OP_IMM, 1, 0x08, 2) => ("sha256sig0", "Zknh"),
        (OP_IMM, 1, 0x08, 3) => ("sha256sig1", "Zknh"),
        (OP_IMM, 1, 0x08, 8) => ("sm3p0", "Zksh"),
        (OP_IMM, 1, 0x08, 9) => ("sm3p1", "Zksh"),
        _ => return None,
    })
}
