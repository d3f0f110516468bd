//! The moduli of a config, and the instructions on them.

use super::columns::{self, POINTER_COLUMNS, READ_COLUMNS, WRITE_COLUMNS};
use crate::{Isa, arithmetic::Modulus, isa::opcode};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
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
pub(crate) struct FieldOp {
    pub operation: Operation,
    /// The opcode among those of its modulus.
    pub opcode: u8,
    /// The numbers in an operand.
    pub coordinates: usize,
    /// The place of its modulus in [`Fields`].
    pub modulus: usize,
}

pub(crate) enum AnyModulus {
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

    pub fn operands(self) -> usize {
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
            Modulus::new(value, a)
                .map(AnyModulus::Short)
                .or_else(|| long().map(AnyModulus::Long))
        };
        let moduli = isa
            .moduli
            .iter()
            .map(|it| new(it, &[]))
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
            let index = within / operations.len();
            let opcode = within % operations.len();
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

    pub fn modulus(&self, op: FieldOp) -> &AnyModulus {
        self.moduli[op.modulus]
            .as_ref()
            .expect("its instructions were decoded")
    }

    pub(super) fn adapter_columns(&self, op: FieldOp) -> usize {
        let words = match self.modulus(op) {
            AnyModulus::Short(_) => 8,
            AnyModulus::Long(_) => 12,
        };
        if op.writes_register() {
            2 + 2 * (POINTER_COLUMNS + words * READ_COLUMNS) + 1 + WRITE_COLUMNS
        } else {
            columns::adapter_columns(op.operands(), op.coordinates * words)
        }
    }
}
