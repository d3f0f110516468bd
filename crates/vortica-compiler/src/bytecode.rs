//! Bytecode with one instruction for each operation, for a caller's own interpreter.

use itertools::Itertools;

use crate::{
    Chunk,
    chunk::{Op, Operand},
    place::{Place, shared_enum},
    registers::Allocation,
    word,
};

/// `[opcode | place of a << 8 | place of b << 16 | place of the result << 24, a, b, result]`.
///
/// For `Scale`, `b` is the factor; for `Term` and `Fraction`, it is their index.
pub type Instruction = [u32; 4];

shared_enum! {
    /// One for each [`Op`].
    Opcode { Add, Sub, Mul, Scale, Term, Select, Fraction, }
}

/// A chunk, encoded.
#[derive(Clone, Debug)]
pub struct Bytecode {
    /// One instruction for each operation.
    pub instructions: Vec<Instruction>,
    /// How many registers it uses.
    pub registers: u32,
    /// How many spill slots it uses.
    pub spills: u32,
}

impl Bytecode {
    /// The C++ definitions of `Opcode` and `Place`.
    pub fn cpp_definitions() -> String {
        [Opcode::CPP, Place::CPP].concat()
    }

    /// Encodes `chunk` for a machine with `max_registers` registers.
    pub fn new(chunk: &Chunk, max_registers: u32) -> Self {
        let sources = chunk.ops.iter().map(|op| {
            let mut sources = op.operands().map(Operand::source);
            [(); 2].map(|()| sources.next().flatten())
        });
        let allocation = Allocation::new(&sources.collect_vec(), max_registers);
        let encode = |(index, &op): (usize, &Op)| {
            let locate = |operand| allocation.locate(operand, index);
            let immediate = |value| (Place::Previous, value);
            let (opcode, a, b) = match op {
                Op::Add(a, b) => (Opcode::Add, locate(a), locate(b)),
                Op::Sub(a, b) => (Opcode::Sub, locate(a), locate(b)),
                Op::Mul(a, b) => (Opcode::Mul, locate(a), locate(b)),
                Op::Scale(a, factor) => (Opcode::Scale, locate(a), immediate(word(factor))),
                Op::Term(a, weight) => (Opcode::Term, locate(a), immediate(weight)),
                Op::Select(a) => (Opcode::Select, locate(a), immediate(0)),
                Op::Fraction(a, index) => (Opcode::Fraction, locate(a), immediate(index)),
            };
            let home = allocation.homes[index];
            let header = [opcode as u8, a.0 as u8, b.0 as u8, home.0 as u8];
            [u32::from_le_bytes(header), a.1, b.1, home.1]
        };
        Self {
            instructions: chunk.ops.iter().enumerate().map(encode).collect(),
            registers: allocation.registers,
            spills: allocation.spills,
        }
    }
}
