//! An AIR's expressions as straight-line steps for `scan.cu`.

use openvm_stark_backend::{
    air_builders::symbolic::SymbolicExpressionNode as Node, p3_field::PrimeCharacteristicRing,
};
use vortica_device::shared_struct;

use super::{
    Subject,
    expression::{Leaf, operands, reachable},
};
use crate::field::{F, as_words};

shared_struct! {
    /// An operation that writes the value in `slot`, or one that reads it.
    pub(super) struct Step {
        pub op: u32,
        pub slot: u32,
        pub a: u32,
        pub b: u32,
    }
}

macro_rules! operations {
    ($($name:ident),*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "C++ has these names")]
        #[derive(Clone, Copy)]
        enum Op { $($name),* }
        /// The operations' numbers, as a C++ enum.
        pub(super) const OPERATIONS: &str = concat!("enum : u32 { ", stringify!($($name),*), " };\n");
    };
}
operations!(
    CELL,
    NEXT_CELL,
    CONSTANT,
    ON_FIRST_ROW,
    ON_LAST_ROW,
    ADD,
    SUBTRACT,
    MULTIPLY,
    NEGATE,
    EXPECT_ZERO,
    BEGIN_MESSAGE,
    FIELD,
    END_MESSAGE
);

/// Steps, and the slots that they use.
pub(super) struct Steps {
    pub list: Vec<Step>,
    pub slots: usize,
}

impl Steps {
    /// Tests each constraint as soon as it has a value.
    pub fn constraints(subject: &Subject) -> Self {
        let roots = subject.dag.constraints.constraint_idx.iter().enumerate();
        let uses = roots.map(|(index, &node)| vec![(Op::EXPECT_ZERO, node, index)]);
        Self::new(subject, uses.collect())
    }

    /// Hashes and counts each message as soon as its fields have values.
    pub fn messages(subject: &Subject) -> Self {
        let uses = subject
            .dag
            .interactions
            .iter()
            .enumerate()
            .map(|(index, interaction)| {
                let begin = (
                    Op::BEGIN_MESSAGE,
                    interaction.count,
                    interaction.bus_index.into(),
                );
                let fields = interaction.message.iter().map(|&node| (Op::FIELD, node, 0));
                let end = (Op::END_MESSAGE, interaction.count, index);
                [begin].into_iter().chain(fields).chain([end]).collect()
            });
        Self::new(subject, uses.collect())
    }

    /// Each of `groups` is a run of operations that read a node and take a number.
    fn new(subject: &Subject, mut groups: Vec<Vec<(Op, usize, usize)>>) -> Self {
        let nodes = &subject.dag.constraints.nodes;
        let ready_at = |group: &Vec<(Op, usize, usize)>| group.iter().map(|read| read.1).max();
        groups.sort_by_cached_key(ready_at);
        let roots = || groups.iter().flatten().map(|read| read.1);
        let order = reachable(nodes, roots());

        let mut readers = vec![0_usize; nodes.len()];
        let inner = order.iter().flat_map(|&node| operands(&nodes[node]));
        inner.chain(roots()).for_each(|node| readers[node] += 1);

        let mut slots = Slots {
            of: vec![0; nodes.len()],
            readers,
            free: Vec::new(),
            count: 0,
        };
        let mut list = Vec::new();
        let mut groups = groups.iter().peekable();
        for node in order {
            let (op, a, b) = operation(subject, &nodes[node], &mut slots);
            list.push(step(op, slots.write(node), a, b));
            while let Some(group) = groups.next_if(|group| ready_at(group) == Some(node)) {
                let reads = group.iter();
                list.extend(reads.map(|&(op, node, a)| step(op, slots.read(node), a as u32, 0)));
            }
        }
        Self {
            list,
            slots: slots.count as usize,
        }
    }
}

fn step(op: Op, slot: u32, a: u32, b: u32) -> Step {
    let op = op as u32;
    Step { op, slot, a, b }
}

fn operation(subject: &Subject, node: &Node<F>, slots: &mut Slots) -> (Op, u32, u32) {
    let word = |value: F| bytemuck::cast(as_words(&[value])[0]);
    let mut read = |op, left, right| (op, slots.read(left), slots.read(right));
    match *node {
        Node::Variable(variable) => match subject.leaf(variable) {
            Leaf::Cell { part, column, next } => {
                let op = if next { Op::NEXT_CELL } else { Op::CELL };
                (op, part as u32, column as u32)
            }
            Leaf::Public(value) => (Op::CONSTANT, word(value), 0),
        },
        Node::Constant(value) => (Op::CONSTANT, word(value), 0),
        Node::IsFirstRow => (Op::ON_FIRST_ROW, word(F::ONE), 0),
        Node::IsLastRow => (Op::ON_LAST_ROW, word(F::ONE), 0),
        Node::IsTransition => (Op::ON_LAST_ROW, 0, word(F::ONE)),
        Node::Add {
            left_idx,
            right_idx,
            ..
        } => read(Op::ADD, left_idx, right_idx),
        Node::Sub {
            left_idx,
            right_idx,
            ..
        } => read(Op::SUBTRACT, left_idx, right_idx),
        Node::Mul {
            left_idx,
            right_idx,
            ..
        } => read(Op::MULTIPLY, left_idx, right_idx),
        Node::Neg { idx, .. } => (Op::NEGATE, slots.read(idx), 0),
    }
}

/// Gives a node a slot from when it is written until it was last read.
struct Slots {
    of: Vec<u32>,
    readers: Vec<usize>,
    free: Vec<u32>,
    count: u32,
}

impl Slots {
    fn write(&mut self, node: usize) -> u32 {
        self.of[node] = self.free.pop().unwrap_or(self.count);
        self.count = self.count.max(self.of[node] + 1);
        self.of[node]
    }

    fn read(&mut self, node: usize) -> u32 {
        self.readers[node] -= 1;
        if self.readers[node] == 0 {
            self.free.push(self.of[node]);
        }
        self.of[node]
    }
}
