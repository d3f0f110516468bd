//! An AIR's expressions on one row, on the host: their values, and their text.

use itertools::Itertools;
use openvm_stark_backend::{
    air_builders::symbolic::{
        SymbolicExpressionNode as Node,
        symbolic_variable::{Entry, SymbolicVariable},
    },
    p3_field::{PrimeCharacteristicRing, PrimeField32},
};
use rustc_hash::FxHashMap;

use super::Subject;
use crate::{
    Result,
    field::{F, convert},
    runtime::Session,
};

/// The text of an expression is cut after about so many bytes, and below so many operations.
const MAX_TEXT: usize = 800;
const MAX_DEPTH: usize = 100;

/// Where a variable's value is.
pub(super) enum Leaf {
    Cell {
        part: usize,
        column: usize,
        next: bool,
    },
    Public(F),
}

pub(super) fn operands(node: &Node<F>) -> impl Iterator<Item = usize> + use<> {
    let operands = match *node {
        Node::Add {
            left_idx,
            right_idx,
            ..
        }
        | Node::Sub {
            left_idx,
            right_idx,
            ..
        }
        | Node::Mul {
            left_idx,
            right_idx,
            ..
        } => [Some(left_idx), Some(right_idx)],
        Node::Neg { idx, .. } => [Some(idx), None],
        _ => [None, None],
    };
    operands.into_iter().flatten()
}

/// The nodes that `roots` depend on, each after its operands.
pub(super) fn reachable(nodes: &[Node<F>], roots: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut needed = vec![false; nodes.len()];
    roots.for_each(|root| needed[root] = true);
    for index in (0..nodes.len()).rev() {
        if needed[index] {
            operands(&nodes[index]).for_each(|operand| needed[operand] = true);
        }
    }
    needed.into_iter().positions(|needed| needed).collect()
}

/// The integer of least magnitude that `value` stands for.
pub(super) fn signed(value: F) -> i32 {
    match value.as_canonical_u32() {
        small if small <= F::ORDER_U32 / 2 => small as i32,
        large => large as i32 - F::ORDER_U32 as i32,
    }
}

impl Subject<'_> {
    pub(super) fn leaf(&self, variable: SymbolicVariable<F>) -> Leaf {
        let cell = |part, offset| Leaf::Cell {
            part,
            column: variable.index,
            next: offset != 0,
        };
        match variable.entry {
            Entry::Preprocessed { offset } => cell(0, offset),
            Entry::Main { part_index, offset } => cell(self.first_main + part_index, offset),
            // Loading the key has refused challenges.
            Entry::Public | Entry::Challenge => {
                Leaf::Public(self.trace.public_values[variable.index])
            }
        }
    }

    /// The values on `row` of `roots`, and of all that they depend on.
    pub(super) fn evaluate(
        &self,
        session: &Session,
        row: usize,
        roots: impl Iterator<Item = usize>,
    ) -> Result<FxHashMap<usize, F>> {
        let nodes = &self.dag.constraints.nodes;
        let height = self.height();
        let mut values = FxHashMap::<usize, F>::default();
        for index in reachable(nodes, roots) {
            let value = match nodes[index] {
                Node::Variable(variable) => match self.leaf(variable) {
                    Leaf::Cell { part, column, next } => {
                        let at = column * height + (row + usize::from(next)) % height;
                        let cell = self.trace.parts[part].cells()?.slice(at..=at);
                        convert(&session.stream.download(&cell)?)[0]
                    }
                    Leaf::Public(value) => value,
                },
                Node::Constant(value) => value,
                Node::IsFirstRow => F::from_bool(row == 0),
                Node::IsLastRow => F::from_bool(row + 1 == height),
                Node::IsTransition => F::from_bool(row + 1 < height),
                Node::Add {
                    left_idx,
                    right_idx,
                    ..
                } => values[&left_idx] + values[&right_idx],
                Node::Sub {
                    left_idx,
                    right_idx,
                    ..
                } => values[&left_idx] - values[&right_idx],
                Node::Mul {
                    left_idx,
                    right_idx,
                    ..
                } => values[&left_idx] * values[&right_idx],
                Node::Neg { idx, .. } => -values[&idx],
            };
            values.insert(index, value);
        }
        Ok(values)
    }

    /// The name of a variable or a selector. A prime marks the next row.
    pub(super) fn name(&self, node: usize) -> Option<String> {
        let variable = match self.dag.constraints.nodes[node] {
            Node::Variable(variable) => variable,
            Node::IsFirstRow => return Some("is_first_row".into()),
            Node::IsLastRow => return Some("is_last_row".into()),
            Node::IsTransition => return Some("is_transition".into()),
            _ => return None,
        };
        let Leaf::Cell { part, column, next } = self.leaf(variable) else {
            return Some(format!("public[{}]", variable.index));
        };
        let matrix = match part.checked_sub(self.first_main) {
            None => "preprocessed".into(),
            Some(_) if part + 1 == self.trace.parts.len() => "main".into(),
            Some(cached) => format!("cached{cached}"),
        };
        Some(format!("{matrix}[{column}]{}", if next { "'" } else { "" }))
    }

    pub(super) fn text(&self, node: usize) -> String {
        let mut text = String::new();
        self.write(&mut text, node, 0, 0);
        text
    }

    /// Writes `node` where an operator of strength `binding` takes it as an operand.
    fn write(&self, text: &mut String, node: usize, binding: u8, depth: usize) {
        if text.len() > MAX_TEXT || depth > MAX_DEPTH {
            return text.push('…');
        }
        let (strength, left, sign, right) = match self.dag.constraints.nodes[node] {
            Node::Add {
                left_idx,
                right_idx,
                ..
            } => (0, Some(left_idx), " + ", (right_idx, 0)),
            Node::Sub {
                left_idx,
                right_idx,
                ..
            } => (0, Some(left_idx), " - ", (right_idx, 1)),
            Node::Mul {
                left_idx,
                right_idx,
                ..
            } => (1, Some(left_idx), " * ", (right_idx, 1)),
            Node::Neg { idx, .. } => (0, None, "-", (idx, 1)),
            Node::Constant(value) => return text.push_str(&signed(value).to_string()),
            _ => return text.extend(self.name(node)),
        };
        let brackets = strength < binding;
        text.extend(brackets.then_some('('));
        if let Some(left) = left {
            self.write(text, left, strength, depth + 1);
        }
        text.push_str(sign);
        self.write(text, right.0, right.1, depth + 1);
        text.extend(brackets.then_some(')'));
    }
}
