//! The instructions of modular, Fp2 and curve arithmetic.
//!
//! A guest begins with a setup for each chip, in which the AIR checks that the first operand is the config's
//! modulus.

use bytemuck::cast_slice;
use ruint::Uint;

use crate::{
    Cause,
    arithmetic::{Modulus, Pair},
    calls::{AnyModulus, Call, FieldOp, Operation},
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

    /// Every operation that writes its result to memory. With constant sizes, no copy is a call. No number passes through a
    /// `Result`, whose copies are split unevenly and then wait for the stores before them.
    #[inline(never)]
    fn evaluate<const BITS: usize, const LIMBS: usize, const COORDINATES: usize>(
        &mut self,
        call: &Call,
        modulus: &Modulus<BITS, LIMBS>,
        op: FieldOp,
    ) -> Result<(), Cause> {
        let [_, left, right] = call.registers;
        let words = COORDINATES * 2 * LIMBS;
        let pointers = [left, if op.operands() == 2 { right } else { left }];
        let places = [
            self.pointed_to(pointers[0], words)?,
            self.pointed_to(pointers[1], words)?,
        ];
        let operand = |at: usize| -> [[u64; LIMBS]; COORDINATES] {
            bytemuck::pod_read_unaligned(cast_slice(
                &self.state.memory[places[at].start..][..words],
            ))
        };
        let operands = [operand(0), operand(1)];
        let (mut x, mut y) = ([Uint::ZERO; 2], [Uint::ZERO; 2]);
        for at in 0..COORDINATES {
            (x[at], y[at]) = (
                Uint::from_limbs(operands[0][at]),
                Uint::from_limbs(operands[1][at]),
            );
        }
        let is_wrong_setup = match op.operation {
            Operation::SetupAddSub
            | Operation::SetupMulDiv
            | Operation::AddPoints { is_setup: true } => x[0] != modulus.value,
            Operation::Double { is_setup: true } => x != [modulus.value, modulus.a],
            _ => false,
        };
        if is_wrong_setup {
            let address = self.value(left);
            return Err(Cause::WrongSetup { address });
        }
        for at in 0..COORDINATES {
            modulus.reduce(&mut x[at]);
            modulus.reduce(&mut y[at]);
        }

        match op.operation {
            Operation::Add => (0..COORDINATES).for_each(|at| x[at] = modulus.add(x[at], y[at])),
            Operation::Sub => (0..COORDINATES).for_each(|at| x[at] = modulus.sub(x[at], y[at])),
            Operation::Mul if COORDINATES == 2 => x = modulus.mul_fp2(x, y),
            Operation::Mul => x[0] = modulus.mul(x[0], y[0]),
            _ => self.divide_or_set_up(call, modulus, op, &mut x, &y)?,
        }

        let result: [_; COORDINATES] = std::array::from_fn(|at| x[at].into_limbs());
        let core = self.read_and_write(call, op.operands(), cast_slice(&result))?;
        let operands = [cast_slice(&operands[0]), cast_slice(&operands[1])];
        self.put_after_byte(op.opcode, &operands[..op.operands()]);
        self.observer.commit(call.chip, core, 1)
    }

    /// The operations that are slow or rare, on reduced operands. The result replaces `x`.
    #[inline(never)]
    fn divide_or_set_up<const BITS: usize, const LIMBS: usize>(
        &mut self,
        call: &Call,
        modulus: &Modulus<BITS, LIMBS>,
        op: FieldOp,
        x: &mut Pair<BITS, LIMBS>,
        &y: &Pair<BITS, LIMBS>,
    ) -> Result<(), Cause> {
        let [_, left, right] = call.registers.map(|it| self.value(it));
        let is_pair = op.coordinates == 2;
        let curve = (op.modulus, modulus);
        let (result, cause) = match op.operation {
            Operation::Div if is_pair => {
                (modulus.div_fp2(*x, y), Cause::NoInverse { address: right })
            }
            Operation::Div => (
                modulus.div(x[0], y[0]).map(|it| [it, Uint::ZERO]),
                Cause::NoInverse { address: right },
            ),
            Operation::AddPoints { .. } => (
                self.doublings.add(curve, *x, y),
                Cause::SameX { address: right },
            ),
            Operation::Double { is_setup: false } => (
                self.doublings.double(curve, *x),
                Cause::NoTangent { address: left },
            ),
            Operation::Double { is_setup: true } => {
                *x = modulus.double_in_setup();
                return Ok(());
            }
            // The result is x, and the AIR holds it to the rule of a quotient: z·y = x.
            Operation::SetupMulDiv if is_pair && modulus.mul_fp2(*x, y) != *x => {
                return Err(Cause::WrongFp2Setup { address: left });
            }
            // The other setups leave x as it is.
            _ => return Ok(()),
        };
        *x = result.ok_or(cause)?;
        Ok(())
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
