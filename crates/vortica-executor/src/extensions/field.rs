//! The instructions of modular, Fp2 and curve arithmetic.
//!
//! A guest begins with a setup for each chip, in which the AIR checks that the first operand is the config's
//! modulus.

use bytemuck::cast_slice;
use ruint::Uint;

use super::{
    Call,
    heap::{self, POINTER_COLUMNS, READ_COLUMNS, WRITE_COLUMNS},
    modular::Modulus,
};
use crate::{Cause, Isa, interpreter::Interpreter, isa::opcode, observer::Observer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
    SetupAddSub,
    SetupMulDiv,
    IsEqual { is_setup: bool },
    AddPoints { is_setup: bool },
    Double { is_setup: bool },
}

/// An instruction on one of the config's moduli.
#[derive(Clone, Copy)]
pub(super) struct FieldOp {
    operation: Operation,
    /// The opcode among those of its modulus.
    opcode: u8,
    /// The numbers in an operand.
    coordinates: usize,
    /// The place of its modulus in [`Fields`].
    modulus: usize,
}

enum AnyModulus {
    Short(Modulus<256, 4>),
    Long(Modulus<384, 6>),
}

/// The moduli of a config: those of modular arithmetic, then of curves, then of Fp2.
pub(crate) struct Fields {
    moduli: Vec<Option<AnyModulus>>,
    counts: [usize; 3],
}

impl FieldOp {
    pub fn writes_register(self) -> bool {
        matches!(self.operation, Operation::IsEqual { .. })
    }

    fn operands(self) -> usize {
        if matches!(self.operation, Operation::Double { .. }) {
            1
        } else {
            2
        }
    }
}

impl Fields {
    pub fn new(isa: &Isa) -> Self {
        let new = |value: &Vec<u8>, a: &[u8]| {
            let long = || Modulus::new(value, a).filter(|it| it.value.bit_len() > 256);
            (Modulus::new(value, a).map(AnyModulus::Short)).or_else(|| long().map(AnyModulus::Long))
        };
        let moduli = (isa.moduli.iter().map(|it| new(it, &[])))
            .chain(isa.curves.iter().map(|it| new(&it.modulus, &it.a)))
            .chain(isa.fp2_moduli.iter().map(|it| new(it, &[])));
        Self {
            moduli: moduli.collect(),
            counts: [isa.moduli.len(), isa.curves.len(), isa.fp2_moduli.len()],
        }
    }

    pub(super) fn decode(&self, global: u32) -> Option<FieldOp> {
        use Operation::*;
        let [equal, add, double] = [
            [false, true].map(|is_setup| IsEqual { is_setup }),
            [false, true].map(|is_setup| AddPoints { is_setup }),
            [false, true].map(|is_setup| Double { is_setup }),
        ];
        let classes: [(u32, usize, &[Operation]); 3] = [
            (
                opcode::MODULAR,
                1,
                &[
                    Add,
                    Sub,
                    SetupAddSub,
                    Mul,
                    Div,
                    SetupMulDiv,
                    equal[0],
                    equal[1],
                ],
            ),
            (opcode::CURVE, 2, &[add[0], add[1], double[0], double[1]]),
            (
                opcode::FP2,
                2,
                &[Add, Sub, SetupAddSub, Mul, Div, SetupMulDiv],
            ),
        ];
        let mut before = 0;
        for ((first, coordinates, operations), count) in classes.into_iter().zip(self.counts) {
            let within = global.wrapping_sub(first) as usize;
            let (index, opcode) = (within / operations.len(), within % operations.len());
            if index < count {
                return self.moduli[before + index].is_some().then_some(FieldOp {
                    operation: operations[opcode],
                    opcode: opcode as u8,
                    coordinates,
                    modulus: before + index,
                });
            }
            before += count;
        }
        None
    }

    fn modulus(&self, op: FieldOp) -> &AnyModulus {
        (self.moduli[op.modulus].as_ref()).expect("its instructions were decoded")
    }

    pub(super) fn adapter_columns(&self, op: FieldOp) -> usize {
        let words = match self.modulus(op) {
            AnyModulus::Short(_) => 8,
            AnyModulus::Long(_) => 12,
        };
        match op.writes_register() {
            true => 2 + 2 * (POINTER_COLUMNS + words * READ_COLUMNS) + 1 + WRITE_COLUMNS,
            false => heap::adapter_columns(op.operands(), op.coordinates * words),
        }
    }
}

impl<O: Observer> Interpreter<'_, '_, O> {
    pub(super) fn field(&mut self, call: &Call, op: FieldOp) -> Result<(), Cause> {
        match (self.program.fields.modulus(op), op.operation) {
            (AnyModulus::Short(it), Operation::IsEqual { is_setup }) => {
                self.is_equal(call, it, is_setup)
            }
            (AnyModulus::Long(it), Operation::IsEqual { is_setup }) => {
                self.is_equal(call, it, is_setup)
            }
            (AnyModulus::Short(it), _) => self.evaluate(call, it, op),
            (AnyModulus::Long(it), _) => self.evaluate(call, it, op),
        }
    }

    /// Every operation that writes its result to memory.
    fn evaluate<const BITS: usize, const LIMBS: usize>(
        &mut self,
        call: &Call,
        modulus: &Modulus<BITS, LIMBS>,
        op: FieldOp,
    ) -> Result<(), Cause> {
        let [_, left, right] = call.registers;
        let (words, is_pair) = (op.coordinates * 2 * LIMBS, op.coordinates == 2);
        let mut operands = [[[0u64; LIMBS]; 2]; 2];
        for (operand, pointer) in operands.iter_mut().zip([left, right]).take(op.operands()) {
            let source = &self.state.memory[self.pointed_to(pointer, words)?];
            bytemuck::cast_slice_mut(operand)[..words].copy_from_slice(source);
        }
        let [x, y] = operands.map(|it| it.map(Uint::from_limbs));
        let (left, right) = (self.value(left), self.value(right));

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
            Operation::Add => [0, 1].map(|i| modulus.add(x[i], y[i])),
            Operation::Sub => [0, 1].map(|i| modulus.sub(x[i], y[i])),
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
            Operation::AddPoints { .. } => {
                (modulus.add_points(x, y)).ok_or(Cause::SameX { address: right })?
            }
            Operation::Double { is_setup } => {
                let run = if is_setup {
                    Uint::ONE
                } else {
                    modulus.add(x[1], x[1])
                };
                (modulus.double_point(x, run)).ok_or(Cause::NoTangent { address: left })?
            }
            Operation::IsEqual { .. } => unreachable!("its result goes to a register"),
        };

        let result = result.map(Uint::into_limbs);
        let core = self.read_and_write(call, op.operands(), &cast_slice(&result)[..words])?;
        let operands = operands.each_ref().map(|it| &cast_slice(it)[..words]);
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
