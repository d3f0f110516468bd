//! A decoded instruction.

use crate::isa::opcode;

/// The second operand of those that end in `I` is the immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Op {
    Add, Sub, Xor, Or, And, Sll, Srl, Sra, Slt, Sltu,
    AddI, SubI, XorI, OrI, AndI, SllI, SrlI, SraI, SltI, SltuI,
    Mul, Mulh, Mulhsu, Mulhu, Div, Divu, Rem, Remu,
    Lw, Lbu, Lhu, Lb, Lh, Sw, Sh, Sb,
    Beq, Bne, Blt, Bltu, Bge, Bgeu,
    Jal, Lui, Jalr, Auipc,
    /// The immediate is its number among the program's [`Call`](crate::calls::Call)s.
    Call,
    /// The immediate is the exit code.
    Terminate,
    /// A word that is no instruction.
    Gap,
}

#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub(crate) struct Instruction {
    pub op: Op,
    /// [`DISCARD`] if a load or a jump writes no register.
    pub rd: u8,
    pub rs1: u8,
    /// For a load, the register that the instruction names, written or not.
    pub rs2: u8,
    /// Sign-extended. For `Lui` and `Auipc`, it is shifted into place.
    pub imm: u32,
}

pub(crate) const DISCARD: u8 = u8::MAX;

impl Instruction {
    pub const fn bare(op: Op, imm: u32) -> Self {
        Self {
            op,
            rd: DISCARD,
            rs1: 0,
            rs2: 0,
            imm,
        }
    }
}

/// The chips of RV32IM, the busiest first. A program's other chips are numbered after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chip {
    Alu,
    LoadStore,
    BranchEqual,
    BranchLess,
    Shift,
    JalLui,
    Jalr,
    Auipc,
    LessThan,
    LoadSigned,
    Mul,
    MulHigh,
    DivRem,
}

impl Chip {
    pub const COUNT: usize = 13;

    /// The bytes of one row's record, in a dense arena.
    pub const fn record_bytes(self) -> usize {
        match self {
            Self::LoadStore => 60,
            Self::Alu | Self::Shift | Self::LessThan => 52,
            Self::LoadSigned | Self::MulHigh | Self::DivRem => 48,
            Self::Jalr | Self::Mul => 44,
            Self::BranchEqual | Self::BranchLess => 40,
            Self::JalLui => 32,
            Self::Auipc => 28,
        }
    }

    /// In the order of the chips: an opcode of each, and the columns of its adapter.
    pub const ALL: [(u32, usize); Self::COUNT] = [
        (opcode::ALU, 19),
        (opcode::LOAD_STORE, 23),
        (opcode::BRANCH_EQUAL, 10),
        (opcode::BRANCH_LESS, 10),
        (opcode::SHIFT, 19),
        (opcode::JAL, 11),
        (opcode::JALR, 15),
        (opcode::AUIPC, 10),
        (opcode::LESS_THAN, 19),
        (opcode::LOAD_SIGNED, 23),
        (opcode::MUL, 18),
        (opcode::MUL_HIGH, 18),
        (opcode::DIV_REM, 18),
    ];
}

impl Op {
    /// The chip that has its row, and its opcode within that chip. `None` outside RV32IM.
    #[inline(always)]
    pub const fn chip(self) -> Option<(Chip, u32)> {
        use Op::*;
        Some(match self {
            Add | AddI => (Chip::Alu, 0),
            Sub | SubI => (Chip::Alu, 1),
            Xor | XorI => (Chip::Alu, 2),
            Or | OrI => (Chip::Alu, 3),
            And | AndI => (Chip::Alu, 4),
            Sll | SllI => (Chip::Shift, 0),
            Srl | SrlI => (Chip::Shift, 1),
            Sra | SraI => (Chip::Shift, 2),
            Slt | SltI => (Chip::LessThan, 0),
            Sltu | SltuI => (Chip::LessThan, 1),
            Mul => (Chip::Mul, 0),
            Mulh => (Chip::MulHigh, 0),
            Mulhsu => (Chip::MulHigh, 1),
            Mulhu => (Chip::MulHigh, 2),
            Div => (Chip::DivRem, 0),
            Divu => (Chip::DivRem, 1),
            Rem => (Chip::DivRem, 2),
            Remu => (Chip::DivRem, 3),
            Lw => (Chip::LoadStore, 0),
            Lbu => (Chip::LoadStore, 1),
            Lhu => (Chip::LoadStore, 2),
            Sw => (Chip::LoadStore, 3),
            Sh => (Chip::LoadStore, 4),
            Sb => (Chip::LoadStore, 5),
            Lb => (Chip::LoadSigned, 0),
            Lh => (Chip::LoadSigned, 1),
            Beq => (Chip::BranchEqual, 0),
            Bne => (Chip::BranchEqual, 1),
            Blt => (Chip::BranchLess, 0),
            Bltu => (Chip::BranchLess, 1),
            Bge => (Chip::BranchLess, 2),
            Bgeu => (Chip::BranchLess, 3),
            Jal => (Chip::JalLui, 0),
            Lui => (Chip::JalLui, 1),
            Jalr => (Chip::Jalr, 0),
            Auipc => (Chip::Auipc, 0),
            Call | Terminate | Gap => return None,
        })
    }

    pub const fn is_access(self) -> bool {
        matches!(self.chip(), Some((Chip::LoadStore | Chip::LoadSigned, _)))
    }

    pub const fn is_store(self) -> bool {
        matches!(self, Op::Sw | Op::Sh | Op::Sb)
    }

    /// The bytes that a load or store moves.
    #[inline(always)]
    pub const fn bytes(self) -> u32 {
        match self {
            Op::Lb | Op::Lbu | Op::Sb => 1,
            Op::Lh | Op::Lhu | Op::Sh => 2,
            _ => 4,
        }
    }

    #[inline(always)]
    pub const fn has_immediate_operand(self) -> bool {
        Op::AddI as u8 <= self as u8 && self as u8 <= Op::SltuI as u8
    }
}
