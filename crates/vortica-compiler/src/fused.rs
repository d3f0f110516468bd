//! The interpreter's code, in which one instruction does several of a chunk's operations.
//!
//! Decoding an instruction costs more than most of their arithmetic. So an instruction adds a constant to
//! each operand, scales both summands of a sum, and hands its result to the chunk's accumulators.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{
    Chunk, F,
    chunk::{Op, Operand},
    place::{Place, shared_enum},
    registers::Allocation,
    word,
};

/// `[operation | place of a << 8 | place of b << 16 | destination << 24, a, b, index of the destination,
/// offset of a, offset of b, factor of a, factor of b]`.
///
/// As the place of b, `Previous` means the value that was fetched for a.
pub type FusedInstruction = [u32; 8];

shared_enum! {
    /// What is done with the operands, once their offsets are added.
    Operation {
        /// The result is a, and b is not read.
        Copy,
        Add,
        Sub,
        Mul,
        /// The sum of the operands, each times its factor.
        Combine,
    }
}

shared_enum! {
    /// What is done with the result. The next instruction can read it in any case.
    Destination {
        Nowhere,
        Register,
        /// The result is the operand of this [`Op`], as are `Select` and `Fraction`.
        Term,
        Select,
        Fraction,
        Spill,
    }
}

/// A chunk, encoded for the prover's interpreter.
pub struct FusedCode {
    /// At most one instruction for each operation.
    pub instructions: Vec<FusedInstruction>,
    /// How many registers it uses.
    pub registers: u32,
    /// How many spill slots it uses.
    pub spills: u32,
}

/// factor · (operand + offset), where a result is that of an instruction.
#[derive(Clone, Copy)]
struct Input {
    operand: Operand,
    offset: F,
    factor: F,
}

impl Input {
    fn plain(operand: Operand) -> Self {
        Self {
            operand,
            offset: F::ZERO,
            factor: F::ONE,
        }
    }

    fn plus(mut self, offset: F) -> Self {
        self.offset += offset;
        self
    }

    fn times(mut self, factor: F) -> Self {
        self.factor *= factor;
        self
    }
}

/// An instruction before it has registers. Every sum is a `Combine` here, and a lone operand stands twice.
struct Step {
    operation: Operation,
    inputs: [Input; 2],
    /// Set if its result goes to the accumulators. No other step reads it then.
    destination: Option<(Destination, u32)>,
}

impl FusedCode {
    /// The C++ definitions of `Operation`, `Place` and `Destination`.
    pub fn cpp_definitions() -> String {
        [Operation::CPP, Place::CPP, Destination::CPP].concat()
    }

    /// Encodes `chunk` for a machine with `max_registers` registers.
    pub fn new(chunk: &Chunk, max_registers: u32) -> Self {
        let steps = fuse(chunk);
        let sources = steps
            .iter()
            .map(|step| step.inputs.map(|input| input.operand.source()));
        let allocation = Allocation::new(&sources.collect_vec(), max_registers);
        let encoded = |(index, step): (usize, &Step)| step.encode(index, &allocation);
        Self {
            instructions: steps.iter().enumerate().map(encoded).collect(),
            registers: allocation.registers,
            spills: allocation.spills,
        }
    }
}

fn fuse(chunk: &Chunk) -> Vec<Step> {
    use Destination::{Fraction, Select, Term};
    use Operation::{Combine, Copy, Mul};
    let readers = chunk.readers();
    let only_reader = |index: usize| match readers[index][..] {
        [reader] => Some(chunk.ops[reader]),
        _ => None,
    };
    // Only a sum takes the factors of its inputs.
    let is_sum = |op: Op| matches!(op, Op::Add(..) | Op::Sub(..)) && op.as_offset().is_none();
    let mut steps = Vec::<Step>::new();
    let mut values = Vec::<Input>::new();
    for (index, &op) in chunk.ops.iter().enumerate() {
        let input = |it: Operand| it.source().map_or(Input::plain(it), |it| values[it]);
        let (operation, inputs, destination) = match (op, op.as_offset()) {
            (_, Some((a, offset))) => {
                values.push(input(a).plus(offset));
                continue;
            }
            (Op::Scale(a, factor), _) if only_reader(index).is_some_and(is_sum) => {
                values.push(input(a).times(factor));
                continue;
            }
            (Op::Scale(a, factor), _) => (
                Combine,
                [factor, F::ZERO].map(|it| input(a).times(it)),
                None,
            ),
            (Op::Add(a, b), _) => (Combine, [a, b].map(input), None),
            (Op::Sub(a, b), _) => (Combine, [input(a), input(b).times(F::NEG_ONE)], None),
            (Op::Mul(a, b), _) => (Mul, [a, b].map(input), None),
            (Op::Term(a, weight), _) => (Copy, [input(a); 2], Some((Term, weight))),
            (Op::Select(a), _) => (Copy, [input(a); 2], Some((Select, 0))),
            (Op::Fraction(a, leaf), _) => (Copy, [input(a); 2], Some((Fraction, leaf))),
        };
        // A copy of the operation before needs no step, if that has one and nothing else reads it.
        let follows = |source: usize| {
            source + 1 == index
                && only_reader(source).is_some()
                && chunk.ops[source].as_offset().is_none()
        };
        let is_merged = operation == Copy && op.operands().filter_map(Operand::source).any(follows);
        match steps.last_mut().filter(|_| is_merged) {
            Some(step) => step.destination = destination,
            None => steps.push(Step {
                operation,
                inputs,
                destination,
            }),
        }
        values.push(Input::plain(Operand::Result(steps.len() - 1)));
    }
    steps
}

impl Step {
    fn encode(&self, index: usize, allocation: &Allocation) -> FusedInstruction {
        let [mut a, mut b] = self.inputs;
        let locate = |input: Input| allocation.locate(input.operand, index);
        // The result before is replaced by a, so only a can read it.
        if locate(b).0 == Place::Previous && a.operand != b.operand {
            (a, b) = (b, a);
        }
        let (first, second) = if a.operand == b.operand {
            (locate(a), (Place::Previous, 0))
        } else {
            (locate(a), locate(b))
        };
        let operation = match (self.operation, a.factor, b.factor) {
            (Operation::Combine, F::ONE, F::ONE) => Operation::Add,
            (Operation::Combine, F::ONE, F::NEG_ONE) => Operation::Sub,
            (operation, ..) => operation,
        };
        let (destination, result) = self.destination.unwrap_or(match allocation.homes[index] {
            (Place::Register, slot) => (Destination::Register, slot),
            (Place::Spill, slot) => (Destination::Spill, slot),
            _ => (Destination::Nowhere, 0),
        });
        let header = [
            operation as u8,
            first.0 as u8,
            second.0 as u8,
            destination as u8,
        ];
        let [p, q, x, y] = [a.offset, b.offset, a.factor, b.factor].map(word);
        [
            u32::from_le_bytes(header),
            first.1,
            second.1,
            result,
            p,
            q,
            x,
            y,
        ]
    }
}
