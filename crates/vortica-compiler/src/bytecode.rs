//! Register allocation and encoding for the interpreter.

use std::collections::BTreeSet;

use crate::{
    Chunk,
    chunk::{Op, Operand},
    word,
};

/// `[opcode | place of a << 8 | place of b << 16 | place of the result << 24, a, b, result]`.
///
/// For `Scale`, `b` is the factor; for `Term` and `Fraction`, it is their index.
pub type Instruction = [u32; 4];

macro_rules! shared_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$inner])* $variant,)* }

        impl $name {
            const CPP: &str = concat!(
                "enum class ", stringify!($name), " { ", $(stringify!($variant), ", ",)* "};\n"
            );
            #[cfg(test)]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

shared_enum! {
    /// One for each [`Op`].
    Opcode { Add, Sub, Mul, Scale, Term, Select, Fraction, }
}

shared_enum! {
    /// Where a value is.
    Place {
        /// The result of the instruction before. As a destination: nowhere else.
        Previous,
        Register,
        Variable,
        Constant,
        Public,
        /// A slot of slow memory, for when the registers run out.
        Spill,
    }
}

/// A value that lives for more instructions than this leaves the last registers to others.
const SHORT_LIFE: usize = 16;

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
        let readers = chunk.readers();
        let (mut registers, mut spills) = (Slots::default(), Slots::default());
        let mut homes: Vec<(Place, u32)> = Vec::with_capacity(chunk.ops.len());
        let mut instructions = Vec::with_capacity(chunk.ops.len());
        for (index, &op) in chunk.ops.iter().enumerate() {
            let locate = |operand| match operand {
                Operand::Result(source) if source + 1 == index => (Place::Previous, 0),
                Operand::Result(source) => homes[source],
                Operand::Variable(variable) => (Place::Variable, variable),
                Operand::Public(index) => (Place::Public, index),
                Operand::Constant(value) => (Place::Constant, word(value)),
            };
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
            for operand in op.operands() {
                if let Operand::Result(source) = operand
                    && readers[source].last() == Some(&index)
                {
                    match homes[source] {
                        (Place::Register, slot) => registers.release(slot),
                        (Place::Spill, slot) => spills.release(slot),
                        _ => {}
                    }
                }
            }
            let life = readers[index].last().map_or(0, |last| last - index);
            let reserved = if life > SHORT_LIFE {
                max_registers / 4
            } else {
                0
            };
            let home = if life <= 1 {
                (Place::Previous, 0)
            } else if registers.live() + reserved < max_registers {
                (Place::Register, registers.take())
            } else {
                (Place::Spill, spills.take())
            };
            homes.push(home);
            let header = [opcode as u8, a.0 as u8, b.0 as u8, home.0 as u8];
            instructions.push([u32::from_le_bytes(header), a.1, b.1, home.1]);
        }
        Self {
            instructions,
            registers: registers.count,
            spills: spills.count,
        }
    }
}

/// Numbered slots, the lowest free one first.
#[derive(Default)]
struct Slots {
    count: u32,
    free: BTreeSet<u32>,
}

impl Slots {
    fn live(&self) -> u32 {
        self.count - self.free.len() as u32
    }

    fn take(&mut self) -> u32 {
        self.free.pop_first().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    fn release(&mut self, slot: u32) {
        self.free.insert(slot);
    }
}
