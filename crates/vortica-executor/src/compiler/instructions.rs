//! The x86-64 of each instruction. Every value in a host's register has zeros in its upper half.

use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

use super::{
    blocks::{call_target, pc_of},
    emitter::{Address, Emitter, Mode, Operand, PC, PREVIOUS_PC},
};
use crate::instruction::{DISCARD, Instruction, Op};

pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;

/// An instruction with a host's register on its left and any operand on its right.
macro_rules! binary {
    ($self:ident, $name:ident, $left:expr, $right:expr) => {
        match $right {
            Operand::Host(right) => dynasm!($self.out; $name Rd($left), Rd(right)),
            Operand::Spilled(at) => dynasm!($self.out; $name Rd($left), [BYTE rbx + at]),
            Operand::Constant(it @ -128..128) => dynasm!($self.out; $name Rd($left), BYTE it as i8),
            Operand::Constant(it) => dynasm!($self.out; $name Rd($left), DWORD it),
        }
    };
}

impl<M: Mode> Emitter<'_, M> {
    fn operand(&self, register: u8) -> Operand {
        self.mode.operand(register)
    }

    /// Copies an operand to a host register, and leaves the host's flags as they are.
    pub(super) fn copy(&mut self, host: u8, from: Operand) {
        match from {
            Operand::Host(same) if same == host => {}
            Operand::Host(other) => dynasm!(self.out; mov Rd(host), Rd(other)),
            Operand::Spilled(at) => dynasm!(self.out; mov Rd(host), [BYTE rbx + at]),
            Operand::Constant(it) => dynasm!(self.out; mov Rd(host), it),
        }
    }

    /// A host's register with the value of the guest's: its own, or else `scratch`.
    pub(super) fn in_host(&mut self, register: u8, scratch: u8) -> u8 {
        let host = self.home(register, scratch);
        self.copy(host, self.operand(register));
        host
    }

    /// The host's register in which the guest's lives, or else `scratch`.
    fn home(&self, register: u8, scratch: u8) -> u8 {
        match self.operand(register) {
            Operand::Host(host) => host,
            _ => scratch,
        }
    }

    /// Writes a guest's register from a host's or from a constant.
    fn assign(&mut self, register: u8, from: Operand) {
        if register == DISCARD {
            return;
        }
        self.aligned_at[usize::from(register)] = None;
        match (self.operand(register), from) {
            (Operand::Host(host), _) => self.copy(host, from),
            (Operand::Spilled(at), Operand::Host(host)) => {
                dynasm!(self.out; mov [BYTE rbx + at], Rd(host))
            }
            (Operand::Spilled(at), Operand::Constant(it)) => {
                dynasm!(self.out; mov DWORD [BYTE rbx + at], it)
            }
            _ => {
                unreachable!("a constant register is not written, and no value moves within memory")
            }
        }
    }

    /// Sets `host` to a guest's register plus `offset`.
    pub(super) fn sum(&mut self, host: u8, register: u8, offset: i32) {
        match (self.operand(register), offset) {
            (Operand::Constant(base), _) => {
                self.copy(host, Operand::Constant(base.wrapping_add(offset)))
            }
            (base, 0) => self.copy(host, base),
            (Operand::Host(base), _) => displaced!(self.out, offset; lea Rd(host), [@ Rq(base)]),
            (base, _) => {
                self.copy(host, base);
                binary!(self, add, host, Operand::Constant(offset));
            }
        }
    }

    /// Sets the host's flags as for a guest's register minus `right`.
    fn compare(&mut self, register: u8, right: Operand) {
        let left = self.in_host(register, RAX);
        match right {
            Operand::Host(right) => dynasm!(self.out; cmp Rd(left), Rd(right)),
            Operand::Spilled(at) => dynasm!(self.out; cmp Rd(left), [BYTE rbx + at]),
            Operand::Constant(0) => dynasm!(self.out; test Rd(left), Rd(left)),
            Operand::Constant(it) => dynasm!(self.out; cmp Rd(left), it),
        }
    }

    /// An instruction that goes on to the next.
    pub(super) fn straight(&mut self, index: usize) {
        use Op::*;
        let it = self.program.instructions[index];
        let pc = pc_of(self.program, index);
        if !it.op.is_access() {
            M::before(self, it, pc);
        }
        let result = match it.op {
            Lw | Lbu | Lhu | Lb | Lh => self.load(it, index),
            Sw | Sh | Sb => return self.store(it, index),
            Lui => return self.assign(it.rd, Operand::Constant(it.imm as i32)),
            Auipc => return self.assign(it.rd, Operand::Constant(pc.wrapping_add(it.imm) as i32)),
            Mulh | Mulhsu | Mulhu => self.multiply_high(it),
            Div | Divu | Rem | Remu => self.divide(it),
            _ => self.arithmetic(it),
        };
        self.assign(it.rd, Operand::Host(result));
    }

    /// This and the next three return the host's register that has the result.
    fn arithmetic(&mut self, it: Instruction) -> u8 {
        use Op::*;
        let right = if it.op.has_immediate_operand() {
            Operand::Constant(it.imm as i32)
        } else {
            self.operand(it.rs2)
        };
        let result = match self.home(it.rd, RAX) {
            home if Operand::Host(home) == right && it.rs1 != it.rd => RAX,
            home => home,
        };
        macro_rules! shift {
            ($name:ident) => {
                match right {
                    Operand::Constant(by) => dynasm!(self.out; $name Rd(result), (by & 31) as i8),
                    _ => dynasm!(self.out; $name Rd(result), cl),
                }
            };
        }
        match (it.op, right) {
            (Add | AddI, Operand::Constant(offset)) => {
                self.sum(result, it.rs1, offset);
                return result;
            }
            (Slt | SltI | Sltu | SltuI, _) => {
                self.compare(it.rs1, right);
                match it.op {
                    Slt | SltI => dynasm!(self.out; setl al),
                    _ => dynasm!(self.out; setb al),
                }
                dynasm!(self.out; movzx Rd(result), al);
                return result;
            }
            (Sll | Srl | Sra | Mul, _) => self.copy(RCX, right),
            _ => {}
        }
        self.copy(result, self.operand(it.rs1));
        match it.op {
            Add => binary!(self, add, result, right),
            Sub | SubI => binary!(self, sub, result, right),
            Xor | XorI => binary!(self, xor, result, right),
            Or | OrI => binary!(self, or, result, right),
            And | AndI => binary!(self, and, result, right),
            Sll | SllI => shift!(shl),
            Srl | SrlI => shift!(shr),
            Sra | SraI => shift!(sar),
            Mul => dynasm!(self.out; imul Rd(result), ecx),
            other => unreachable!("{other:?} is not arithmetic"),
        }
        result
    }

    fn multiply_high(&mut self, it: Instruction) -> u8 {
        self.copy(RAX, self.operand(it.rs1));
        self.copy(RCX, self.operand(it.rs2));
        if it.op != Op::Mulhu {
            dynasm!(self.out; movsxd rax, eax);
        }
        if it.op == Op::Mulh {
            dynasm!(self.out; movsxd rcx, ecx);
        }
        dynasm!(self.out; imul rax, rcx; shr rax, 32);
        RAX
    }

    /// The host traps on a divisor of 0 and on the least number over −1, so neither divisor reaches it.
    fn divide(&mut self, it: Instruction) -> u8 {
        let [by_zero, by_minus_one, done] = [(); 3].map(|()| self.out.new_dynamic_label());
        let is_quotient = matches!(it.op, Op::Div | Op::Divu);
        self.copy(RAX, self.operand(it.rs1));
        self.copy(RCX, self.operand(it.rs2));
        dynasm!(self.out; test ecx, ecx; jz BYTE =>by_zero);
        match it.op {
            Op::Div | Op::Rem => {
                dynasm!(self.out; cmp ecx, -1; je BYTE =>by_minus_one; push rdx; cdq; idiv ecx)
            }
            _ => dynasm!(self.out; push rdx; xor edx, edx; div ecx),
        }
        if is_quotient {
            dynasm!(self.out
                ; pop rdx; jmp BYTE =>done
                ; =>by_zero; mov eax, 1
                ; =>by_minus_one; neg eax
            );
        } else {
            dynasm!(self.out
                ; mov eax, edx; pop rdx; jmp BYTE =>done
                ; =>by_minus_one; xor eax, eax
                ; =>by_zero
            );
        }
        dynasm!(self.out; =>done);
        RAX
    }

    fn load(&mut self, it: Instruction, index: usize) -> u8 {
        let Address { base, offset } = M::access(self, index);
        let result = if it.rd == DISCARD {
            RAX
        } else {
            self.home(it.rd, RAX)
        };
        match it.op {
            Op::Lbu => displaced!(self.out, offset; movzx Rd(result), BYTE [@ rbp + Rq(base)]),
            Op::Lhu => displaced!(self.out, offset; movzx Rd(result), WORD [@ rbp + Rq(base)]),
            Op::Lb => displaced!(self.out, offset; movsx Rd(result), BYTE [@ rbp + Rq(base)]),
            Op::Lh => displaced!(self.out, offset; movsx Rd(result), WORD [@ rbp + Rq(base)]),
            _ => displaced!(self.out, offset; mov Rd(result), [@ rbp + Rq(base)]),
        }
        result
    }

    fn store(&mut self, it: Instruction, index: usize) {
        let Address { base, offset } = M::access(self, index);
        let value = self.in_host(it.rs2, if base == RAX { RCX } else { RAX });
        match it.op {
            Op::Sb => displaced!(self.out, offset; mov [@ rbp + Rq(base)], Rb(value)),
            Op::Sh => displaced!(self.out, offset; mov [@ rbp + Rq(base)], Rw(value)),
            _ => displaced!(self.out, offset; mov [@ rbp + Rq(base)], Rd(value)),
        }
    }

    /// The jump or branch that ends a block. The word before it is in the same block if it `has_predecessor`.
    pub(super) fn jump(&mut self, index: usize, has_predecessor: bool) {
        let it = self.program.instructions[index];
        let pc = pc_of(self.program, index);
        let link = Operand::Constant(pc as i32 + 4);
        let known = match it.op {
            Op::Jalr => call_target(self.program, index).filter(|_| has_predecessor),
            _ => Some(pc.wrapping_add(it.imm)),
        };
        let Some(target) = known.map(|to| self.target(pc, to)) else {
            self.sum(RAX, it.rs1, it.imm as i32);
            self.assign(it.rd, link);
            dynasm!(self.out
                ; and eax, -2
                ; mov [BYTE rsp + PC], eax
                ; mov DWORD [BYTE rsp + PREVIOUS_PC], pc as i32
                ; sub eax, self.program.pc_base as i32
                ; ror eax, 2
                ; cmp eax, self.program.instructions.len() as i32
                ; jae =>self.routines.leave
            );
            return self.dispatch();
        };
        if matches!(it.op, Op::Jal | Op::Jalr) {
            self.assign(it.rd, link);
            return dynasm!(self.out; jmp =>target);
        }
        self.compare(it.rs1, self.operand(it.rs2));
        match it.op {
            Op::Beq => dynasm!(self.out; je =>target),
            Op::Bne => dynasm!(self.out; jne =>target),
            Op::Blt => dynasm!(self.out; jl =>target),
            Op::Bltu => dynasm!(self.out; jb =>target),
            Op::Bge => dynasm!(self.out; jge =>target),
            _ => dynasm!(self.out; jae =>target),
        }
    }
}
