//! Arithmetic and branches on 256-bit integers.

use bytemuck::cast_slice;
use ruint::aliases::U256;

use crate::calls::{Call, WORDS};
use crate::{Cause, instruction::Op, interpreter::Interpreter, isa::element, observer::Observer};

fn is_less_signed(x: U256, y: U256) -> bool {
    let sign = U256::ONE << 255;
    x ^ sign < y ^ sign
}

fn opcode(op: Op) -> u32 {
    op.chip().expect("it is the wide form of one of RV32IM").1
}

impl<O: Observer> Interpreter<'_, '_, O> {
    fn integer(&self, pointer: u8) -> Result<U256, Cause> {
        self.operand(pointer).map(U256::from_limbs)
    }

    pub(super) fn int256(&mut self, call: &Call, op: Op) -> Result<(), Cause> {
        let x = self.integer(call.registers[1])?;
        let y = self.integer(call.registers[2])?;
        let shift = usize::from(y.byte(0));
        let result = match op {
            Op::Add => x.wrapping_add(y),
            Op::Sub => x.wrapping_sub(y),
            Op::Xor => x ^ y,
            Op::Or => x | y,
            Op::And => x & y,
            Op::Sll => x << shift,
            Op::Srl => x >> shift,
            Op::Sra => x.arithmetic_shr(shift),
            Op::Slt => U256::from(is_less_signed(x, y)),
            Op::Sltu => U256::from(x < y),
            Op::Mul => x.wrapping_mul(y),
            _ => unreachable!("{op:?} has no wide form"),
        };
        let core = self.read_and_write(call, 2, cast_slice(result.as_limbs()))?;
        self.put(cast_slice(x.as_limbs()));
        self.put(cast_slice(y.as_limbs()));
        if op != Op::Mul {
            self.put(&[opcode(op)]);
        }
        self.observer.commit(call.chip, core, 1)
    }

    /// Returns what is added to the pc.
    pub(super) fn branch256(&mut self, call: &Call, op: Op, offset: u32) -> Result<u32, Cause> {
        let [left, right, _] = call.registers;
        let x = self.integer(left)?;
        let y = self.integer(right)?;
        let is_taken = match op {
            Op::Beq => x == y,
            Op::Bne => x != y,
            Op::Blt => is_less_signed(x, y),
            Op::Bltu => x < y,
            Op::Bge => !is_less_signed(x, y),
            Op::Bgeu => x >= y,
            _ => unreachable!("{op:?} is not a branch"),
        };
        self.put_start();
        self.read_registers(&[left, right]);
        self.read_words(self.pointed_to(left, WORDS)?);
        self.read_words(self.pointed_to(right, WORDS)?);
        let core = self.drafted();
        self.put(cast_slice(x.as_limbs()));
        self.put(cast_slice(y.as_limbs()));
        self.put(&[element(offset), opcode(op)]);
        self.observer.commit(call.chip, core, 1)?;
        Ok(if is_taken { offset } else { 4 })
    }
}
