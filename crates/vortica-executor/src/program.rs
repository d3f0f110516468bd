//! A program, decoded and checked once, so that executing it checks only what depends on the guest's data.

use rayon::prelude::*;

use crate::{
    Isa, RawInstruction, Unsupported,
    calls::{Call, Fields},
    instruction::{Chip, DISCARD, Instruction, Op},
    isa::{extended, offset, opcode, register},
    state::Space,
};

/// No pc can be this high.
const PC_LIMIT: u64 = 1 << 30;
/// Fewer words are not worth another thread.
const WORDS_PER_TASK: usize = 1 << 14;

/// A decoded program.
pub struct Program {
    pub(crate) pc_base: u32,
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) calls: Vec<Call>,
    pub(crate) fields: Fields,
    pub(crate) pointer_bits: u32,
    /// The chips of RV32IM, and then the chips that the calls use.
    pub(crate) chips: Vec<ChipPlace>,
}

/// Where a chip's rows go.
#[derive(Clone, Copy)]
pub(crate) struct ChipPlace {
    /// `None` if the config lacks the chip, and so no instruction uses it.
    pub air: Option<usize>,
    pub adapter_columns: usize,
    /// For a hash, the AIR that proves its rounds, and its rows for each record.
    pub rounds: Option<(usize, u32)>,
}

impl Program {
    /// Decodes so many `words` from `pc_base` on. `word` gives the one of a number, or `None` if that is no instruction.
    pub fn new(
        isa: &Isa,
        pc_base: u32,
        words: usize,
        word: impl Fn(usize) -> Option<RawInstruction> + Sync,
    ) -> Result<Self, Unsupported> {
        if !pc_base.is_multiple_of(4) || u64::from(pc_base) + 4 * words as u64 >= PC_LIMIT {
            return Err(Unsupported::Addresses);
        }
        let chips = Chip::ALL.map(|(opcode, adapter_columns)| ChipPlace {
            air: isa.airs.get(&opcode).copied(),
            adapter_columns,
            rounds: None,
        });
        let unless_call = |raw: RawInstruction| match raw.opcode {
            opcode::TERMINATE => Some(Instruction::bare(Op::Terminate, raw.operands[2])),
            _ => rv32im(raw).filter(|it| {
                it.op
                    .chip()
                    .is_some_and(|(chip, _)| chips[chip as usize].air.is_some())
            }),
        };
        let instructions = (0..words)
            .into_par_iter()
            .with_min_len(WORDS_PER_TASK)
            .map(|at| match word(at) {
                Some(raw) => unless_call(raw).unwrap_or(Instruction::bare(Op::Call, 0)),
                None => Instruction::bare(Op::Gap, 0),
            });
        let mut program = Self {
            pc_base,
            instructions: instructions.collect(),
            calls: Vec::new(),
            fields: Fields::new(isa),
            pointer_bits: isa.pointer_bits,
            chips: chips.into(),
        };
        // Calls are few, and are numbered in their order.
        for at in 0..words {
            if program.instructions[at].op == Op::Call
                && let Some(raw) = word(at)
            {
                let (pc, opcode) = (pc_base + 4 * at as u32, raw.opcode);
                let number = program.add_call(isa, raw);
                program.instructions[at].imm =
                    number.ok_or(Unsupported::Instruction { pc, opcode })?;
            }
        }
        Ok(program)
    }

    /// The number of the word at `pc`. It is past the end if `pc` is outside the program or misaligned.
    #[inline(always)]
    pub(crate) fn index(&self, pc: u32) -> usize {
        pc.wrapping_sub(self.pc_base).rotate_right(2) as usize
    }

    /// Returns its number, or `None` if the config has no such instruction.
    fn add_call(&mut self, isa: &Isa, raw: RawInstruction) -> Option<u32> {
        let air = Some(*isa.airs.get(&raw.opcode)?);
        let known = self.chips.iter().position(|it| it.air == air);
        let call = Call::decode(raw, &self.fields, known.unwrap_or(self.chips.len()))?;
        if known.is_none() {
            self.chips.push(ChipPlace {
                air,
                adapter_columns: call.adapter_columns(&self.fields),
                rounds: isa
                    .round_airs
                    .get(&raw.opcode)
                    .map(|&air| (air, call.round_rows())),
            });
        }
        self.calls.push(call);
        Some(self.calls.len() as u32 - 1)
    }
}

/// `None` unless it is RV32IM on the registers and the main memory.
fn rv32im(RawInstruction { opcode, operands }: RawInstruction) -> Option<Instruction> {
    use Op::*;
    const REGISTERS: u32 = Space::Registers as u32;
    const MEMORY: u32 = Space::Memory as u32;
    let [a, b, c, d, e, f, g] = operands;
    let among = |first: u32, ops: &[Op]| ops.get(opcode.wrapping_sub(first) as usize).copied();
    let optional_rd = || match f {
        0 => Some(DISCARD),
        1 => register(a),
        _ => None,
    };
    let new = |op, rd, rs1, rs2, imm| {
        Some(Instruction {
            op,
            rd,
            rs1,
            rs2,
            imm,
        })
    };
    if d != REGISTERS {
        return None;
    }

    let arithmetic = among(
        opcode::ALU,
        &[Add, Sub, Xor, Or, And, Sll, Srl, Sra, Slt, Sltu],
    )
    .filter(|_| e == REGISTERS)
    .or(among(
        opcode::MUL,
        &[Mul, Mulh, Mulhsu, Mulhu, Div, Divu, Rem, Remu],
    ));
    if let Some(op) = arithmetic {
        return new(op, register(a)?, register(b)?, register(c)?, 0);
    }
    if let Some(op) = among(
        opcode::ALU,
        &[AddI, SubI, XorI, OrI, AndI, SllI, SrlI, SraI, SltI, SltuI],
    ) {
        let imm = extended(c & 0xffff, u32::from(c >> 16 == 0xff))?;
        (e == 0 && imm & 0xff_ffff == c).then_some(())?;
        return new(op, register(a)?, register(b)?, 0, imm);
    }
    if let Some(op) = among(opcode::LOAD_STORE, &[Lw, Lbu, Lhu, Sw, Sh, Sb, Lb, Lh]) {
        let rd = match op {
            Sw | Sh | Sb => (f == 1).then_some(DISCARD)?,
            _ => optional_rd()?,
        };
        (e == MEMORY).then_some(())?;
        return new(op, rd, register(b)?, register(a)?, extended(c, g)?);
    }
    let branch = among(opcode::BRANCH_EQUAL, &[Beq, Bne])
        .or(among(opcode::BRANCH_LESS, &[Blt, Bltu, Bge, Bgeu]));
    match (branch, opcode) {
        (Some(op), _) if e == REGISTERS => new(op, DISCARD, register(a)?, register(b)?, offset(c)),
        (_, opcode::JAL) => new(Jal, optional_rd()?, 0, 0, offset(c)),
        (_, opcode::LUI) if f == 1 && c < 1 << 20 => new(Lui, register(a)?, 0, 0, c << 12),
        (_, opcode::JALR) => new(Jalr, optional_rd()?, register(b)?, 0, extended(c, g)?),
        (_, opcode::AUIPC) if c < 1 << 24 => new(Auipc, register(a)?, 0, 0, c << 8),
        _ => None,
    }
}
