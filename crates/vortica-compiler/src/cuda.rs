//! CUDA source for a chunk.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rustc_hash::FxHashSet;

use crate::{
    Chunk, F, Variables,
    chunk::{Op, Operand},
    word,
};

impl Chunk {
    /// The chunk as C++ statements, against a machine `m` that the caller's prelude defines.
    ///
    /// `Value` has `+`, `-` and `*`. The machine has `cell(variable, column)`,
    /// `next_cell(variable, column)`, `selector(variable, index)`, `constant(word)` and
    /// `public_value(index)`, which give a `Value`; `scale(value, word)`; and `term(value, index)`,
    /// `select(value)` and `fraction(value, index)`.
    pub fn to_cuda(&self, variables: Variables) -> String {
        let mut lines = Vec::new();
        let mut loaded = FxHashSet::default();
        for (index, &op) in self.ops.iter().enumerate() {
            for operand in op.operands() {
                if let Operand::Variable(variable) = operand
                    && loaded.insert(variable)
                {
                    let load = load(variable as usize, variables);
                    lines.push(format!("const Value x{variable} = {load};"));
                }
            }
            let define = |value: String| format!("const Value t{index} = {value};");
            lines.push(match op {
                Op::Add(a, b) => define(format!("{} + {}", name(a), name(b))),
                Op::Sub(a, b) => define(format!("{} - {}", name(a), name(b))),
                Op::Mul(a, b) => define(format!("{} * {}", name(a), name(b))),
                Op::Scale(a, F::TWO) => define(format!("{0} + {0}", name(a))),
                Op::Scale(a, factor) => define(format!("m.scale({}, {}u)", name(a), word(factor))),
                Op::Term(a, weight) => format!("m.term({}, {weight});", name(a)),
                Op::Select(a) => format!("m.select({});", name(a)),
                Op::Fraction(a, index) => format!("m.fraction({}, {index});", name(a)),
            });
        }
        lines.join("\n")
    }
}

fn load(variable: usize, variables: Variables) -> String {
    if let Some(index) = variable.checked_sub(variables.first_selector()) {
        format!("m.selector({variable}, {index})")
    } else if let Some(column) = variable.checked_sub(variables.columns) {
        format!("m.next_cell({variable}, {column})")
    } else {
        format!("m.cell({variable}, {variable})")
    }
}

fn name(operand: Operand) -> String {
    match operand {
        Operand::Result(index) => format!("t{index}"),
        Operand::Variable(variable) => format!("x{variable}"),
        Operand::Public(index) => format!("m.public_value({index})"),
        Operand::Constant(value) => format!("m.constant({}u)", word(value)),
    }
}
