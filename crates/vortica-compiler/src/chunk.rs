//! Straight-line code, and where to cut it.

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    F,
    graph::{Graph, Id, Node},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    /// The result of the operation at this index.
    Result(usize),
    Variable(u32),
    Public(u32),
    Constant(F),
}

impl Operand {
    /// The index of what it is the result of.
    pub(crate) fn source(self) -> Option<usize> {
        match self {
            Operand::Result(source) => Some(source),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Add(Operand, Operand),
    Sub(Operand, Operand),
    Mul(Operand, Operand),
    Scale(Operand, F),
    /// `sum += weights[index] · operand`
    Term(Operand, u32),
    /// `total += sum · operand; sum = 0`
    Select(Operand),
    /// Emits `(operand, sum)` as the fraction of the interaction at this index; `sum = 0`.
    Fraction(Operand, u32),
}

impl Op {
    pub(crate) fn operands(self) -> impl Iterator<Item = Operand> {
        let (first, second) = match self {
            Op::Add(a, b) | Op::Sub(a, b) | Op::Mul(a, b) => (a, Some(b)),
            Op::Scale(a, _) | Op::Term(a, _) | Op::Select(a) | Op::Fraction(a, _) => (a, None),
        };
        std::iter::once(first).chain(second)
    }

    /// The operand and the constant, if it only adds the one to the other.
    pub(crate) fn as_offset(self) -> Option<(Operand, F)> {
        match self {
            Op::Add(a, Operand::Constant(offset)) | Op::Add(Operand::Constant(offset), a) => {
                Some((a, offset))
            }
            Op::Sub(a, Operand::Constant(offset)) => Some((a, -offset)),
            _ => None,
        }
    }
}

/// Straight-line code for a machine with two accumulators, `sum` and `total`, which start at zero.
/// A chunk either emits fractions, or has the result `total + sum`.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub(crate) ops: Vec<Op>,
}

impl Chunk {
    /// The number of operations.
    pub fn size(&self) -> usize {
        self.ops.len()
    }

    /// The variables that the chunk reads, each once.
    pub fn variables(&self) -> Vec<u32> {
        let operands = self.ops.iter().flat_map(|op| op.operands());
        let variables = operands.filter_map(|operand| match operand {
            Operand::Variable(variable) => Some(variable),
            _ => None,
        });
        variables.sorted_unstable().dedup().collect()
    }

    /// For each operation, the indices of those that read its result.
    pub(crate) fn readers(&self) -> Vec<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.ops.len()];
        for (index, op) in self.ops.iter().enumerate() {
            for operand in op.operands() {
                if let Operand::Result(source) = operand {
                    readers[source].push(index);
                }
            }
        }
        readers
    }
}

/// Emits each node once, just before its first use.
#[derive(Default)]
pub(crate) struct Builder {
    ops: Vec<Op>,
    emitted: FxHashMap<Id, usize>,
}

impl Builder {
    pub(crate) fn term(&mut self, graph: &Graph, node: Id, weight: usize) {
        let operand = self.emit(graph, node);
        self.ops.push(Op::Term(operand, weight as u32));
    }

    pub(crate) fn select(&mut self, graph: &Graph, selector: Id) {
        let operand = self.emit(graph, selector);
        self.ops.push(Op::Select(operand));
    }

    pub(crate) fn fraction(&mut self, graph: &Graph, count: Id, interaction: usize) {
        let operand = self.emit(graph, count);
        self.ops.push(Op::Fraction(operand, interaction as u32));
    }

    pub(crate) fn finish(self) -> Chunk {
        Chunk { ops: self.ops }
    }

    fn emit(&mut self, graph: &Graph, root: Id) -> Operand {
        // An explicit stack, since a DAG may be far deeper than a thread's.
        let mut stack = vec![root];
        while let Some(&id) = stack.last() {
            let is_ready = |id: Id| graph.node(id).is_leaf() || self.emitted.contains_key(&id);
            let node = graph.node(id);
            // The deeper operand goes first, so that the other is not kept in a register meanwhile.
            let missing = node.operands().filter(|&id| !is_ready(id));
            if is_ready(id) {
                stack.pop();
            } else if let Some(missing) = missing.max_by_key(|&id| graph.depth(id)) {
                stack.push(missing);
            } else {
                let operand = |id| self.operand(graph, id);
                let op = match node {
                    Node::Add(a, b) => Op::Add(operand(a), operand(b)),
                    Node::Sub(a, b) => Op::Sub(operand(a), operand(b)),
                    Node::Mul(a, b) => Op::Mul(operand(a), operand(b)),
                    Node::Scale(a, factor) => Op::Scale(operand(a), factor),
                    _ => unreachable!("leaves are always ready"),
                };
                self.emitted.insert(id, self.ops.len());
                self.ops.push(op);
            }
        }
        self.operand(graph, root)
    }

    fn operand(&self, graph: &Graph, id: Id) -> Operand {
        match graph.node(id) {
            Node::Variable(variable) => Operand::Variable(variable),
            Node::Public(index) => Operand::Public(index),
            Node::Constant(value) => Operand::Constant(value),
            _ => Operand::Result(self.emitted[&id]),
        }
    }
}

/// Where to cut.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The operations in a run.
    pub size: usize,
    /// How many operations may be repeated in all, just to keep runs within twice that size.
    pub allowance: usize,
}

impl Limits {
    pub(crate) fn thrifty(size: usize) -> Self {
        Self { size, allowance: 0 }
    }
}

/// Cuts a list of units, each given by the nodes that it needs, into runs.
///
/// A run repeats what it shares with earlier ones. Once the allowance is spent, it grows until at
/// least half of its work is new, so that cutting does no more than double the total.
pub(crate) fn cut<Unit: IntoIterator<Item = Id>>(
    graph: &Graph,
    units: impl ExactSizeIterator<Item = Unit>,
    Limits {
        size,
        mut allowance,
    }: Limits,
) -> Vec<Range<usize>> {
    let count = units.len();
    let mut runs = Vec::new();
    let mut in_run = FxHashSet::default();
    let mut in_any = FxHashSet::default();
    let mut start = 0;
    let mut total = 0;
    let mut repeated = 0;
    for (index, unit) in units.enumerate() {
        let mut stack = unit.into_iter().collect_vec();
        total += stack.len();
        while let Some(id) = stack.pop() {
            let node = graph.node(id);
            if !node.is_leaf() && in_run.insert(id) {
                total += 1;
                repeated += usize::from(!in_any.insert(id));
                stack.extend(node.operands());
            }
        }
        let is_full = total >= size && total >= 2 * repeated;
        let is_long = total >= 2 * size && repeated <= allowance;
        if is_full || is_long || index + 1 == count {
            runs.push(start..index + 1);
            allowance = allowance.saturating_sub(repeated);
            start = index + 1;
            total = 0;
            repeated = 0;
            in_run.clear();
        }
    }
    runs
}
