//! The instructions outside RV32IM. Compiled code leaves these to the interpreter.

mod field;
mod hash;
mod heap;
mod hint;
mod int256;
mod modular;

use field::FieldOp;
pub(crate) use field::Fields;

use crate::{
    Cause, Fault, RawInstruction, Stop,
    instruction::{DISCARD, Instruction, Op},
    interpreter::Interpreter,
    isa::opcode,
    observer::Observer,
    program::{extended, offset, register},
    state::Space,
};

/// The discriminants of the phantom instructions that do nothing: the no-op and the cycle tracker's marks.
const IDLE_PHANTOMS: [u32; 3] = [0, 2, 3];

/// An instruction outside RV32IM.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    kind: Kind,
    chip: usize,
    /// Those of the operands `a`, `b` and `c` that are registers.
    registers: [u8; 3],
}

#[derive(Clone, Copy)]
enum Kind {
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
    /// A program may hold one, and faults if it gets there.
    Deferral,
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
            let (rs1, rs2, imm) = (register(b)?, register(a)?, extended(c, g)?);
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
            opcode::DEFERRAL_CALL | opcode::DEFERRAL_OUTPUT => new(Kind::Deferral, [a, b, 0]),
            other => new(Kind::Field(fields.decode(other)?), [a, b, c]),
        }
    }

    /// The columns of its chip's adapter, or 0 if the chip has none apart from its core.
    pub fn adapter_columns(&self, fields: &Fields) -> usize {
        match self.kind {
            Kind::Int256(_) => heap::adapter_columns(2, int256::WORDS),
            Kind::Branch256(..) => int256::BRANCH_ADAPTER_COLUMNS,
            Kind::Field(op) => fields.adapter_columns(op),
            _ => 0,
        }
    }

    /// The rows that it adds to the AIR of its hash's rounds.
    pub fn round_rows(&self) -> u32 {
        match self.kind {
            Kind::KeccakF => 24,
            Kind::Sha256 => 17,
            Kind::Sha512 => 21,
            _ => 0,
        }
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

impl<O: Observer> Interpreter<'_, '_, O> {
    /// Executes the program's call with this number.
    #[inline(never)]
    pub(crate) fn call(&mut self, number: usize) -> Result<Option<Stop>, Fault> {
        let (call, pc) = (&self.program.calls[number], self.state.pc);
        let (mut step, mut stop) = (4, None);
        let done = match call.kind {
            Kind::Phantom([a, b, c]) => {
                let record = [pc, a, b, c, self.observer.now()];
                self.observer.tick();
                stop = (!IDLE_PHANTOMS.contains(&(c & 0xffff))).then_some(Stop::Phantom(pc));
                self.put(&record);
                self.observer.commit(call.chip, 0, 1)
            }
            Kind::Reveal(store) => self.store_in(Space::PublicValues, store, pc).map(drop),
            Kind::HintWord => self.hint(call, false),
            Kind::HintBuffer => self.hint(call, true),
            Kind::KeccakF => self.keccak_f(call),
            Kind::XorIn => self.xor_in(call),
            Kind::Sha256 => self.sha256(call),
            Kind::Sha512 => self.sha512(call),
            Kind::Int256(op) => self.int256(call, op),
            Kind::Branch256(op, offset) => self.branch256(call, op, offset).map(|by| step = by),
            Kind::Field(op) => self.field(call, op),
            Kind::Deferral => Err(Cause::Deferral),
        };
        done.map_err(|cause| Fault { pc, cause })?;
        (self.previous_pc, self.state.pc) = (pc, pc.wrapping_add(step));
        Ok(stop)
    }
}
