//! The instructions outside RV32IM, decoded.

mod columns;
mod fields;

pub(crate) use self::{
    columns::WORDS,
    fields::{AnyModulus, FieldOp, Fields, Operation},
};
use crate::{
    RawInstruction,
    instruction::{DISCARD, Instruction, Op},
    isa::{extended, offset, opcode, register},
    state::Space,
};

/// An instruction outside RV32IM.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub kind: Kind,
    pub chip: usize,
    /// The operands among `a`, `b` and `c` that are registers.
    pub registers: [u8; 3],
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// A phantom instruction, with its operands `a`, `b` and `c`.
    Phantom([u32; 3]),
    /// A store to the public values.
    Reveal(Instruction),
    HintWord,
    HintBuffer,
    KeccakF,
    XorIn,
    Sha256,
    Sha512,
    /// The 256-bit form of this arithmetic.
    Int256(Op),
    /// The 256-bit form of this branch, and its offset.
    Branch256(Op, u32),
    Field(FieldOp),
    /// A call of the deferral circuit of this number.
    DeferralCall(u32),
    /// Reading the output of such a call.
    DeferralOutput(u32),
}

impl Call {
    pub fn decode(raw: RawInstruction, fields: &Fields, chip: usize) -> Option<Self> {
        use Op::*;
        let [a, b, c, d, e, f, g] = raw.operands;
        let new = |kind, operands: [u32; 3]| {
            let [a, b, c] = operands.map(register);
            Some(Self {
                kind,
                chip,
                registers: [a?, b?, c?],
            })
        };
        let among =
            |first: u32, ops: &[Op]| ops.get(raw.opcode.wrapping_sub(first) as usize).copied();
        if raw.opcode == opcode::PHANTOM {
            return new(Kind::Phantom([a, b, c]), [0; 3]);
        }
        if let Some(op) = among(opcode::LOAD_STORE + 3, &[Sw, Sh, Sb]) {
            (d == Space::Registers as u32 && e == Space::PublicValues as u32 && f == 1)
                .then_some(())?;
            let rs1 = register(b)?;
            let rs2 = register(a)?;
            let imm = extended(c, g)?;
            return new(
                Kind::Reveal(Instruction {
                    op,
                    rd: DISCARD,
                    rs1,
                    rs2,
                    imm,
                }),
                [0; 3],
            );
        }
        if d != Space::Registers as u32 || e != Space::Memory as u32 {
            return None;
        }
        let wide = |first, ops| among(first + opcode::INT256, ops);
        let branch = wide(opcode::BRANCH_EQUAL, &[Beq, Bne])
            .or(wide(opcode::BRANCH_LESS, &[Blt, Bltu, Bge, Bgeu]));
        if let Some(op) = branch {
            return new(Kind::Branch256(op, offset(c)), [a, b, 0]);
        }
        let arithmetic = wide(
            opcode::ALU,
            &[Add, Sub, Xor, Or, And, Sll, Srl, Sra, Slt, Sltu],
        );
        if let Some(op) = arithmetic.or(wide(opcode::MUL, &[Mul])) {
            return new(Kind::Int256(op), [a, b, c]);
        }
        match raw.opcode {
            opcode::HINT_WORD => new(Kind::HintWord, [0, b, 0]),
            opcode::HINT_BUFFER => new(Kind::HintBuffer, [a, b, 0]),
            opcode::KECCAK_F => new(Kind::KeccakF, [a, 0, 0]),
            opcode::XOR_IN => new(Kind::XorIn, [a, b, c]),
            opcode::SHA256 => new(Kind::Sha256, [a, b, c]),
            opcode::SHA512 => new(Kind::Sha512, [a, b, c]),
            opcode::DEFERRAL_CALL => new(Kind::DeferralCall(c), [a, b, 0]),
            opcode::DEFERRAL_OUTPUT => new(Kind::DeferralOutput(c), [a, b, 0]),
            other => new(Kind::Field(fields.decode(other)?), [a, b, c]),
        }
    }

    /// The columns of its chip's adapter, or 0 if the chip has none apart from its core.
    pub fn adapter_columns(&self, fields: &Fields) -> usize {
        match self.kind {
            Kind::Int256(_) => columns::adapter_columns(2, columns::WORDS),
            Kind::Branch256(..) => columns::BRANCH_ADAPTER_COLUMNS,
            Kind::Field(op) => fields.adapter_columns(op),
            Kind::DeferralCall(_) => columns::DEFERRAL_ADAPTER_COLUMNS,
            _ => 0,
        }
    }

    /// The rows that each of its own adds to the AIR of its hash's rounds, or at most to that of a deferral's permutations.
    pub fn round_rows(&self) -> u32 {
        match self.kind {
            Kind::KeccakF => 24,
            Kind::Sha256 => 17,
            Kind::Sha512 => 21,
            Kind::DeferralCall(_) => 2,
            Kind::DeferralOutput(_) => 1,
            _ => 0,
        }
    }

    /// Whether it may leave something for the executor's caller to do.
    pub fn is_phantom(&self) -> bool {
        matches!(self.kind, Kind::Phantom(_))
    }

    /// Whether it may write `x0`.
    pub fn writes_zero_register(&self) -> bool {
        matches!(self.kind, Kind::Field(op) if op.writes_register()) && self.registers[0] == 0
    }

    /// The offset that it may jump by.
    pub fn branch_offset(&self) -> Option<u32> {
        match self.kind {
            Kind::Branch256(_, offset) => Some(offset),
            _ => None,
        }
    }
}
