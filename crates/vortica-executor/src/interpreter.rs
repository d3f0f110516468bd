//! What each instruction of RV32IM does, and what its record holds.
//!
//! A record is the little-endian image of the structure that the chip reads, so small fields are packed into
//! words here. It names a register by its address. `*_time` is the time of the previous access to that place.

use crate::{
    Cause, Fault, Program, Ran, State, Stop,
    arithmetic::Doublings,
    instruction::{Chip, DISCARD, Instruction, Op},
    isa::element,
    observer::Observer,
    state::Space,
};

/// In a record, the register of a write that is left out.
pub(crate) const NO_REGISTER: u32 = u32::MAX;

/// A program at work on a state.
pub(crate) struct Interpreter<'a, 's, O> {
    pub program: &'a Program,
    pub state: &'a mut State<'s>,
    pub observer: &'a mut O,
    pub doublings: &'a mut Doublings,
    /// Of the instruction executed last, which is at fault if the pc leaves the program.
    pub previous_pc: u32,
}

#[inline(always)]
pub(crate) fn address_of(register: u8) -> u32 {
    4 * u32::from(register)
}

/// The low 32 bits of what an arithmetic instruction computes.
#[inline(always)]
fn compute(op: Op, x: u32, y: u32) -> u32 {
    use Op::*;
    let signed_x = x as i32;
    let signed_y = y as i32;
    match op {
        Add | AddI => x.wrapping_add(y),
        Sub | SubI => x.wrapping_sub(y),
        Xor | XorI => x ^ y,
        Or | OrI => x | y,
        And | AndI => x & y,
        Sll | SllI => x.wrapping_shl(y),
        Srl | SrlI => x.wrapping_shr(y),
        Sra | SraI => signed_x.wrapping_shr(y) as u32,
        Slt | SltI => u32::from(signed_x < signed_y),
        Sltu | SltuI => u32::from(x < y),
        Mul => x.wrapping_mul(y),
        Mulh => ((i64::from(signed_x) * i64::from(signed_y)) >> 32) as u32,
        Mulhsu => ((i64::from(signed_x) * i64::from(y)) >> 32) as u32,
        Mulhu => ((u64::from(x) * u64::from(y)) >> 32) as u32,
        Div | Divu if y == 0 => u32::MAX,
        Rem | Remu if y == 0 => x,
        Div => signed_x.wrapping_div(signed_y) as u32,
        Divu => x / y,
        Rem => signed_x.wrapping_rem(signed_y) as u32,
        Remu => x % y,
        _ => unreachable!("{op:?} is not arithmetic"),
    }
}

#[inline(always)]
fn is_taken(op: Op, x: u32, y: u32) -> bool {
    match op {
        Op::Beq => x == y,
        Op::Bne => x != y,
        Op::Blt => (x as i32) < y as i32,
        Op::Bltu => x < y,
        Op::Bge => x as i32 >= y as i32,
        Op::Bgeu => x >= y,
        _ => unreachable!("{op:?} is not a branch"),
    }
}

#[inline(always)]
fn chip(op: Op) -> (usize, u32) {
    let (chip, opcode) = op.chip().expect("it is one of RV32IM");
    (chip as usize, opcode)
}

/// The core of a load or store that extends no sign. The old word takes a word for each byte.
#[inline(always)]
fn load_store_core(opcode: u32, address: u32, read: u32, old: u32) -> [u32; 6] {
    let [a, b, c, d] = old.to_le_bytes().map(u32::from);
    [
        opcode | ((address % 4) << 8) | (read << 16),
        read >> 16,
        a,
        b,
        c,
        d,
    ]
}

/// An offset's low half, its sign and the address space, as a load or store records them.
#[inline(always)]
pub(crate) fn offset_in(space: Space, offset: u32) -> u32 {
    (offset & 0x1_ffff) | ((space as u32) << 24)
}

impl<O: Observer> Interpreter<'_, '_, O> {
    /// Executes one instruction. After a fault, the guest's registers and memory are as before it.
    #[inline(always)]
    fn step(&mut self) -> Result<Option<Stop>, Fault> {
        let pc = self.state.pc;
        let index = self.program.index(pc);
        let Some(&it) = self.program.instructions.get(index) else {
            return Err(self.no_instruction());
        };
        self.observer.fetch(index);
        // Each arm gets its own copy of the method, with the operation as a constant.
        macro_rules! dispatch {
            ($($method:ident: $($op:ident)*;)*) => {
                match it.op {
                    $($(Op::$op => self.$method(Instruction { op: Op::$op, ..it }, pc),)*)*
                    Op::Call => return self.call(it.imm as usize),
                    Op::Terminate => return Ok(Some(Stop::Exit(it.imm))),
                    Op::Gap => return Err(self.no_instruction()),
                }
            };
        }
        let next = dispatch! {
            arithmetic: Add Sub Xor Or And Sll Srl Sra Slt Sltu;
            arithmetic: AddI SubI XorI OrI AndI SllI SrlI SraI SltI SltuI;
            multiply: Mul Mulh Mulhsu Mulhu Div Divu Rem Remu;
            load: Lw Lbu Lhu Lb Lh;
            store: Sw Sh Sb;
            branch: Beq Bne Blt Bltu Bge Bgeu;
            jal_lui: Jal Lui;
            jalr: Jalr;
            auipc: Auipc;
        };
        self.state.pc = next.map_err(|cause| Fault { pc, cause })?;
        self.previous_pc = pc;
        Ok(None)
    }

    #[cold]
    fn no_instruction(&self) -> Fault {
        Fault {
            pc: self.previous_pc,
            cause: Cause::NoInstruction {
                target: self.state.pc,
            },
        }
    }

    /// Executes up to `count` instructions. It steps through what `compiled` leaves of so many, such as basic
    /// blocks that run in part.
    #[inline(always)]
    pub fn run(
        &mut self,
        count: u64,
        mut compiled: impl FnMut(&mut Self, u64) -> Result<u64, Fault>,
    ) -> Result<Ran, Fault> {
        let mut left = count;
        let mut stop = None;
        while left > 0 && stop.is_none() {
            left -= compiled(self, left)?;
            if left > 0 {
                stop = self.step()?;
                left -= 1;
            }
        }
        Ok(Ran {
            instructions: count - left,
            stop,
        })
    }

    /// A register's value, which is no access by itself.
    #[inline(always)]
    pub fn value(&self, register: u8) -> u32 {
        self.state.registers[usize::from(register % 32)]
    }

    /// The value, and the time of the previous access.
    #[inline(always)]
    fn read(&mut self, register: u8) -> (u32, u32) {
        (self.value(register), self.observer.register(register))
    }

    /// The register's address, the time of the previous access, and the old value.
    #[inline(always)]
    pub fn write(&mut self, register: u8, value: u32) -> [u32; 3] {
        let (old, time) = self.read(register);
        self.state.registers[usize::from(register % 32)] = value;
        [address_of(register), time, old]
    }

    #[inline(always)]
    fn write_or_discard(&mut self, register: u8, value: u32) -> [u32; 3] {
        if register == DISCARD {
            self.observer.tick();
            return [NO_REGISTER, 0, 0];
        }
        self.write(register, value)
    }

    #[inline(always)]
    fn arithmetic(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let (chip, opcode) = chip(it.op);
        let now = self.observer.now();
        let (x, x_time) = self.read(it.rs1);
        let ((y, y_time), rs2, y_space) = if it.op.has_immediate_operand() {
            self.observer.tick();
            ((it.imm, 0), it.imm & 0xff_ffff, 0)
        } else {
            (
                self.read(it.rs2),
                address_of(it.rs2),
                Space::Registers as u32,
            )
        };
        let [rd, rd_time, old] = self.write(it.rd, compute(it.op, x, y));
        let adapter = [
            pc,
            now,
            rd,
            address_of(it.rs1),
            rs2,
            y_space,
            x_time,
            y_time,
            rd_time,
            old,
        ];
        self.observer.record(chip, &adapter, &[x, y, opcode])?;
        Ok(pc + 4)
    }

    #[inline(always)]
    fn multiply(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let (chip, opcode) = chip(it.op);
        let now = self.observer.now();
        let (x, x_time) = self.read(it.rs1);
        let (y, y_time) = self.read(it.rs2);
        let [rd, rd_time, old] = self.write(it.rd, compute(it.op, x, y));
        let rs1 = address_of(it.rs1);
        let rs2 = address_of(it.rs2);
        let adapter = [pc, now, rd, rs1, rs2, x_time, y_time, rd_time, old];
        match it.op {
            Op::Mul => self.observer.record(chip, &adapter, &[x, y])?,
            _ => self.observer.record(chip, &adapter, &[x, y, opcode])?,
        }
        Ok(pc + 4)
    }

    #[inline(always)]
    fn load(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let (chip, opcode) = chip(it.op);
        let now = self.observer.now();
        let (base, base_time) = self.read(it.rs1);
        let address = base.wrapping_add(it.imm);
        let at = self.state.word_at(address, it.op.bytes())?;
        let word = self.state.memory[at];
        let word_time = self.observer.read(at);
        let shifted = word >> (8 * (address % 4));
        let value = match it.op {
            Op::Lbu => u32::from(shifted as u8),
            Op::Lhu => u32::from(shifted as u16),
            Op::Lb => shifted as i8 as u32,
            Op::Lh => shifted as i16 as u32,
            _ => word,
        };
        let old = self.value(it.rs2);
        let [rd, rd_time, _] = self.write_or_discard(it.rd, value);
        let rs1 = address_of(it.rs1);
        let offset = offset_in(Space::Memory, it.imm);
        let adapter = [
            pc, now, rs1, base, base_time, rd, word_time, offset, rd_time,
        ];
        if chip == Chip::LoadSigned as usize {
            let head = u32::from(it.op == Op::Lb) | ((address % 4) << 8);
            let core = [head | (word << 16), (word >> 16) | (old << 16), old >> 16];
            self.observer.record(chip, &adapter, &core)?;
        } else {
            self.observer
                .record(chip, &adapter, &load_store_core(opcode, address, word, old))?;
        }
        Ok(pc + 4)
    }

    #[inline(always)]
    fn store(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        self.store_in(Space::Memory, it, pc)
    }

    #[inline(always)]
    pub fn store_in(&mut self, space: Space, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let (chip, opcode) = chip(it.op);
        let now = self.observer.now();
        let (base, base_time) = self.read(it.rs1);
        let (value, value_time) = self.read(it.rs2);
        let address = base.wrapping_add(it.imm);
        let bytes = it.op.bytes();
        let word = match space {
            Space::PublicValues if !address.is_multiple_of(bytes) => {
                return Err(self.state.bad_access(address, bytes));
            }
            Space::PublicValues => {
                let end = size_of_val(self.state.public_values) as u32;
                let word = self.state.public_values.get_mut(address as usize / 4);
                word.ok_or(Cause::OutsidePublicValues { address, end })?
            }
            _ => &mut self.state.memory[self.state.word_at(address, bytes)?],
        };
        let old = *word;
        let shift = 8 * (address % 4);
        let mask = (u32::MAX >> (32 - 8 * bytes)) << shift;
        *word = (old & !mask) | ((value << shift) & mask);
        let word_time = self.observer.write(space, address as usize / 4, old);
        let rs1 = address_of(it.rs1);
        let rs2 = address_of(it.rs2);
        let offset = offset_in(space, it.imm);
        let adapter = [
            pc, now, rs1, base, base_time, rs2, value_time, offset, word_time,
        ];
        self.observer.record(
            chip,
            &adapter,
            &load_store_core(opcode, address, value, old),
        )?;
        Ok(pc + 4)
    }

    #[inline(always)]
    fn branch(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let (chip, opcode) = chip(it.op);
        let now = self.observer.now();
        let (x, x_time) = self.read(it.rs1);
        let (y, y_time) = self.read(it.rs2);
        let adapter = [
            pc,
            now,
            address_of(it.rs1),
            address_of(it.rs2),
            x_time,
            y_time,
        ];
        self.observer
            .record(chip, &adapter, &[x, y, element(it.imm), opcode])?;
        Ok(pc.wrapping_add(if is_taken(it.op, x, y) { it.imm } else { 4 }))
    }

    #[inline(always)]
    fn jal_lui(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let now = self.observer.now();
        let is_jal = it.op == Op::Jal;
        let (operand, value, step) = if is_jal {
            (element(it.imm), pc + 4, it.imm)
        } else {
            (it.imm >> 12, it.imm, 4)
        };
        let [rd, rd_time, old] = self.write_or_discard(it.rd, value);
        let core = [operand, value, u32::from(is_jal)];
        self.observer
            .record(Chip::JalLui as usize, &[pc, now, rd, rd_time, old], &core)?;
        Ok(pc.wrapping_add(step))
    }

    #[inline(always)]
    fn jalr(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let now = self.observer.now();
        let (base, base_time) = self.read(it.rs1);
        let [rd, rd_time, old] = self.write_or_discard(it.rd, pc + 4);
        let adapter = [pc, now, address_of(it.rs1), rd, base_time, rd_time, old];
        let core = [it.imm & 0xffff, pc, base, it.imm >> 31];
        self.observer.record(Chip::Jalr as usize, &adapter, &core)?;
        Ok(base.wrapping_add(it.imm) & !1)
    }

    #[inline(always)]
    fn auipc(&mut self, it: Instruction, pc: u32) -> Result<u32, Cause> {
        let now = self.observer.now();
        let [rd, rd_time, old] = self.write(it.rd, pc.wrapping_add(it.imm));
        let adapter = [pc, now, rd, rd_time, old];
        self.observer
            .record(Chip::Auipc as usize, &adapter, &[pc, it.imm >> 8])?;
        Ok(pc + 4)
    }
}
