//! OpenVM's instructions as a program holds them, and what a config adds to their meaning.

use std::collections::HashMap;

/// The order of BabyBear, the field of the operands.
const FIELD_ORDER: u32 = 0x7800_0001;

/// An instruction with its operands as canonical field elements.
#[derive(Clone, Copy, Debug)]
pub struct RawInstruction {
    /// The global opcode.
    pub opcode: u32,
    /// `a` to `g`.
    pub operands: [u32; 7],
}

/// A short Weierstrass curve. Numbers are little-endian bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Curve {
    /// The modulus of the coordinates.
    pub modulus: Vec<u8>,
    /// The coefficient of x.
    pub a: Vec<u8>,
}

/// What a config says of its instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Isa {
    /// The AIR of each opcode that is enabled.
    pub airs: HashMap<u32, usize>,
    /// For the opcode of each hash that is enabled, the AIR that proves its rounds. For a deferral's, that of its permutations.
    pub round_airs: HashMap<u32, usize>,
    /// Every pointer is below 2 to this power.
    pub pointer_bits: u32,
    /// The moduli of modular arithmetic, as little-endian bytes.
    pub moduli: Vec<Vec<u8>>,
    /// The moduli of arithmetic in quadratic extensions.
    pub fp2_moduli: Vec<Vec<u8>>,
    /// The curves of curve arithmetic.
    pub curves: Vec<Curve>,
}

/// The table of OpenVM's opcodes. Each constant is an opcode, or the first of a class that follow each other.
#[allow(missing_docs, reason = "each constant is named for its instruction")]
pub mod opcode {
    pub const TERMINATE: u32 = 0;
    pub const PHANTOM: u32 = 1;
    pub const ALU: u32 = 0x200;
    pub const SHIFT: u32 = 0x205;
    pub const LESS_THAN: u32 = 0x208;
    pub const LOAD_STORE: u32 = 0x210;
    pub const LOAD_SIGNED: u32 = 0x216;
    pub const BRANCH_EQUAL: u32 = 0x220;
    pub const BRANCH_LESS: u32 = 0x225;
    pub const JAL: u32 = 0x230;
    pub const LUI: u32 = 0x231;
    pub const JALR: u32 = 0x235;
    pub const AUIPC: u32 = 0x240;
    pub const MUL: u32 = 0x250;
    pub const MUL_HIGH: u32 = 0x251;
    pub const DIV_REM: u32 = 0x254;
    pub const HINT_WORD: u32 = 0x260;
    pub const HINT_BUFFER: u32 = 0x261;
    pub const KECCAK_F: u32 = 0x310;
    pub const XOR_IN: u32 = 0x311;
    pub const SHA256: u32 = 0x320;
    pub const SHA512: u32 = 0x321;
    /// What a 256-bit instruction adds to the opcode of its 32-bit form.
    pub const INT256: u32 = 0x200;
    pub const MODULAR: u32 = 0x500;
    pub const CURVE: u32 = 0x600;
    pub const FP2: u32 = 0x710;
    pub const DEFERRAL_CALL: u32 = 0x800;
    pub const DEFERRAL_OUTPUT: u32 = 0x801;
}

/// The register at this address of the registers' space.
pub(crate) fn register(pointer: u32) -> Option<u8> {
    (pointer.is_multiple_of(4) && pointer < 128).then_some((pointer / 4) as u8)
}

/// A jump's offset, in two's complement.
pub(crate) fn offset(element: u32) -> u32 {
    if element > FIELD_ORDER / 2 {
        element.wrapping_sub(FIELD_ORDER)
    } else {
        element
    }
}

/// The inverse of [`offset`].
#[inline(always)]
pub(crate) fn element(offset: u32) -> u32 {
    offset.wrapping_add(FIELD_ORDER & (offset as i32 >> 31) as u32)
}

/// The word in which OpenVM keeps the field's `element` in memory and in records.
pub(crate) fn montgomery(element: u32) -> u32 {
    ((u64::from(element) << 32) % u64::from(FIELD_ORDER)) as u32
}

/// 16 bits and the sign that extends them.
pub(crate) fn extended(low: u32, sign: u32) -> Option<u32> {
    (low <= 0xffff && sign <= 1).then(|| low | (sign * 0xffff_0000))
}
