//! The instructions of modular, Fp2 and curve arithmetic.
//!
//! A guest begins with a setup for each chip, in which the AIR checks that the first operand is the config's
//! modulus.

use bytemuck::cast_slice;
use ruint::Uint;

use crate::{
    Cause,
    calls::{AnyModulus, Call, FieldOp, Modulus, Operation},
    interpreter::Interpreter,
    observer::Observer,
};

impl<O: Observer> Interpreter<'_, '_, O> {
    pub(super) fn field(&mut self, call: &Call, op: FieldOp) -> Result<(), Cause> {
        match (self.program.fields.modulus(op), op.operation) {
            (AnyModulus::Short(it), Operation::IsEqual { is_setup }) => {
                self.is_equal(call, it, is_setup)
            }
            (AnyModulus::Long(it), Operation::IsEqual { is_setup }) => {
                self.is_equal(call, it, is_setup)
            }
            (AnyModulus::Short(it), _) if op.coordinates == 1 => {
                self.evaluate::<_, _, 1>(call, it, op)
            }
            (AnyModulus::Long(it), _) if op.coordinates == 1 => {
                self.evaluate::<_, _, 1>(call, it, op)
            }
            (AnyModulus::Short(it), _) => self.evaluate::<_, _, 2>(call, it, op),
            (AnyModulus::Long(it), _) => self.evaluate::<_, _, 2>(call, it, op),
        }
    }

    /// Every operation that writes its result to memory. With constant sizes, no copy is a call.
    #[inline(never)]
    fn evaluate<const BITS: usize, const LIMBS: usize, const COORDINATES: usize>(
        &mut self,
        call: &Call,
        modulus: &Modulus<BITS, LIMBS>,
        op: FieldOp,
    ) -> Result<(), Cause> {
        let [_, left, right] = call.registers;
        let words = COORDINATES * 2 * LIMBS;
        let is_pair = COORDINATES == 2;
        let read = |pointer| {
            let mut limbs = [[0u64; LIMBS]; 2];
            let source = &self.state.memory[self.pointed_to(pointer, words)?];
            bytemuck::cast_slice_mut(&mut limbs)[..words].copy_from_slice(source);
            Ok(limbs)
        };
        let mut operands = [read(left)?, [[0; LIMBS]; 2]];
        if op.operands() == 2 {
            operands[1] = read(right)?;
        }
        let pair = |[first, second]: [_; 2]| [Uint::from_limbs(first), Uint::from_limbs(second)];
        let (x, y) = (pair(operands[0]), pair(operands[1]));
        let left = self.value(left);
        let right = self.value(right);

        let is_wrong_setup = match op.operation {
            Operation::SetupAddSub
            | Operation::SetupMulDiv
            | Operation::AddPoints { is_setup: true } => x[0] != modulus.value,
            Operation::Double { is_setup: true } => x != [modulus.value, modulus.a],
            _ => false,
        };
        if is_wrong_setup {
            return Err(Cause::WrongSetup { address: left });
        }
        let no_inverse = Cause::NoInverse { address: right };
        let result = match op.operation {
            Operation::Add if is_pair => [modulus.add(x[0], y[0]), modulus.add(x[1], y[1])],
            Operation::Add => [modulus.add(x[0], y[0]), Uint::ZERO],
            Operation::Sub if is_pair => [modulus.sub(x[0], y[0]), modulus.sub(x[1], y[1])],
            Operation::Sub => [modulus.sub(x[0], y[0]), Uint::ZERO],
            Operation::Mul if is_pair => modulus.mul_fp2(x, y),
            Operation::Mul => [modulus.mul(x[0], y[0]), Uint::ZERO],
            Operation::Div if is_pair => modulus.div_fp2(x, y).ok_or(no_inverse)?,
            Operation::Div => [modulus.div(x[0], y[0]).ok_or(no_inverse)?, Uint::ZERO],
            // The result is x, and the AIR holds it to the rule of a quotient: z·y = x.
            Operation::SetupMulDiv
                if is_pair && modulus.mul_fp2(x, y) != x.map(|it| modulus.reduce(it)) =>
            {
                return Err(Cause::WrongFp2Setup { address: left });
            }
            Operation::SetupAddSub | Operation::SetupMulDiv => x.map(|it| modulus.reduce(it)),
            Operation::AddPoints { .. } => modulus
                .add_points(x, y)
                .ok_or(Cause::SameX { address: right })?,
            Operation::Double { is_setup } => {
                let run = if is_setup {
                    Uint::ONE
                } else {
                    modulus.add(x[1], x[1])
                };
                modulus
                    .double_point(x, run)
                    .ok_or(Cause::NoTangent { address: left })?
            }
            Operation::IsEqual { .. } => unreachable!("its result goes to a register"),
        };

        let result = [result[0].into_limbs(), result[1].into_limbs()];
        let core = self.read_and_write(call, op.operands(), &cast_slice(&result)[..words])?;
        let [left, right] = &operands;
        let operands = [&cast_slice(left)[..words], &cast_slice(right)[..words]];
        self.put_after_byte(op.opcode, &operands[..op.operands()]);
        self.observer.commit(call.chip, core, 1)
    }

    fn is_equal<const BITS: usize, const LIMBS: usize>(
        &mut self,
        call: &Call,
        modulus: &Modulus<BITS, LIMBS>,
        is_setup: bool,
    ) -> Result<(), Cause> {
        let [rd, left, right] = call.registers;
        let (x, y): ([u64; LIMBS], [u64; LIMBS]) = (self.operand(left)?, self.operand(right)?);
        if is_setup && Uint::from_limbs(x) != modulus.value {
            return Err(Cause::WrongSetup {
                address: self.value(left),
            });
        }
        for (operand, pointer) in [(x, left), (y, right)].into_iter().skip(is_setup.into()) {
            if Uint::from_limbs(operand) >= modulus.value {
                return Err(Cause::Unreduced {
                    address: self.value(pointer),
                });
            }
        }
        self.put_start();
        self.read_registers(&[left, right]);
        self.read_words(self.pointed_to(left, 2 * LIMBS)?);
        self.read_words(self.pointed_to(right, 2 * LIMBS)?);
        let written = self.write(rd, u32::from(x == y));
        self.put(&written);
        let core = self.drafted();
        self.put_after_byte(is_setup.into(), &[cast_slice(&x), cast_slice(&y)]);
        self.observer.commit(call.chip, core, 1)
    }

    /// Adds one byte, the operands straight after it, and zeros up to a whole word.
    #[inline(always)]
    fn put_after_byte(&mut self, byte: u8, operands: &[&[u32]]) {
        if let Some(draft) = self.observer.draft() {
            let mut carried = u32::from(byte);
            for operand in operands {
                draft.extend(
                    operand
                        .iter()
                        .map(|word| std::mem::replace(&mut carried, word >> 24) | (word << 8)),
                );
            }
            draft.push(carried);
        }
    }
}
