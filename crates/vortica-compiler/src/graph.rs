//! An expression graph that simplifies as it is built.
//!
//! Equal expressions are one node, constants are folded, and constant factors move outwards, where
//! they merge or become the sign of a sum. A node's operands always have smaller ids.

use std::collections::BinaryHeap;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rustc_hash::FxHashMap;

use crate::F;

pub(crate) type Id = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// A cell or a selector, numbered by [`crate::Variables`].
    Variable(u32),
    Public(u32),
    Constant(F),
    Add(Id, Id),
    Sub(Id, Id),
    Mul(Id, Id),
    Scale(Id, F),
}

impl Node {
    pub(crate) fn operands(self) -> impl DoubleEndedIterator<Item = Id> {
        let pair = match self {
            Node::Add(a, b) | Node::Sub(a, b) | Node::Mul(a, b) => [Some(a), Some(b)],
            Node::Scale(a, _) => [Some(a), None],
            Node::Variable(_) | Node::Public(_) | Node::Constant(_) => [None, None],
        };
        pair.into_iter().flatten()
    }

    /// The weighted operands of a linear operation. Empty for any other node.
    pub(crate) fn summands(self) -> impl Iterator<Item = (Id, F)> {
        let pair = match self {
            Node::Add(a, b) => [Some((a, F::ONE)), Some((b, F::ONE))],
            Node::Sub(a, b) => [Some((a, F::ONE)), Some((b, F::NEG_ONE))],
            Node::Scale(a, factor) => [Some((a, factor)), None],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }

    pub(crate) fn is_leaf(self) -> bool {
        self.operands().next().is_none()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    degrees: Vec<u32>,
    depths: Vec<u32>,
    ids: FxHashMap<Node, Id>,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn node(&self, id: Id) -> Node {
        self.nodes[id as usize]
    }

    pub(crate) fn degree(&self, id: Id) -> usize {
        self.degrees[id as usize] as usize
    }

    /// The operations on the longest path from a leaf to `id`.
    pub(crate) fn depth(&self, id: Id) -> u32 {
        self.depths[id as usize]
    }

    /// The operations that `root` needs, each once and after all of its readers among them.
    pub(crate) fn operations(&self, root: Id) -> impl Iterator<Item = Id> {
        // Readers have larger ids, so every mention of a node is in the heap before the first comes out.
        let mut pending = BinaryHeap::from([root]);
        std::iter::from_fn(move || {
            let id = pending.pop()?;
            while pending.peek() == Some(&id) {
                pending.pop();
            }
            let operands = self.node(id).operands();
            pending.extend(operands.filter(|&it| !self.node(it).is_leaf()));
            Some(id).filter(|&it| !self.node(it).is_leaf())
        })
    }

    /// Whether `id` only adds a constant to another node.
    pub(crate) fn is_offset(&self, id: Id) -> bool {
        let is_constant = |id| matches!(self.node(id), Node::Constant(_));
        match self.node(id) {
            Node::Add(a, b) => is_constant(a) || is_constant(b),
            Node::Sub(_, b) => is_constant(b),
            _ => false,
        }
    }

    pub(crate) fn intern(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with(|| {
            let degrees = node.operands().map(|id| self.degrees[id as usize]);
            let degree = match node {
                Node::Variable(_) => 1,
                Node::Mul(..) => degrees.fold(0, u32::saturating_add),
                _ => degrees.max().unwrap_or(0),
            };
            let depths = node.operands().map(|id| self.depths[id as usize] + 1);
            self.depths.push(depths.max().unwrap_or(0));
            self.degrees.push(degree);
            self.nodes.push(node);
            (self.nodes.len() - 1) as Id
        })
    }

    pub(crate) fn constant(&mut self, value: F) -> Id {
        self.intern(Node::Constant(value))
    }

    /// Writes `id` as a node times a constant.
    pub(crate) fn unscaled(&self, id: Id) -> (Id, F) {
        match self.node(id) {
            Node::Scale(inner, factor) => (inner, factor),
            _ => (id, F::ONE),
        }
    }

    fn negated(&self, id: Id) -> Option<Id> {
        let (inner, factor) = self.unscaled(id);
        (factor == F::NEG_ONE).then_some(inner)
    }

    pub(crate) fn add(&mut self, a: Id, b: Id) -> Id {
        match (self.node(a), self.node(b)) {
            (Node::Constant(x), Node::Constant(y)) => self.constant(x + y),
            (Node::Constant(F::ZERO), _) => b,
            (_, Node::Constant(F::ZERO)) => a,
            _ => match (self.negated(a), self.negated(b)) {
                (_, Some(b)) => self.sub(a, b),
                (Some(a), None) => self.sub(b, a),
                (None, None) => self.intern(Node::Add(a.min(b), a.max(b))),
            },
        }
    }

    pub(crate) fn sub(&mut self, a: Id, b: Id) -> Id {
        match (self.node(a), self.node(b)) {
            _ if a == b => self.constant(F::ZERO),
            (Node::Constant(x), Node::Constant(y)) => self.constant(x - y),
            (Node::Constant(F::ZERO), _) => self.scale(b, F::NEG_ONE),
            (_, Node::Constant(F::ZERO)) => a,
            _ => match (self.negated(a), self.negated(b)) {
                (_, Some(b)) => self.add(a, b),
                (Some(a), None) => {
                    let sum = self.add(a, b);
                    self.scale(sum, F::NEG_ONE)
                }
                (None, None) => self.intern(Node::Sub(a, b)),
            },
        }
    }

    pub(crate) fn scale(&mut self, a: Id, factor: F) -> Id {
        let (inner, own) = self.unscaled(a);
        match (self.node(inner), own * factor) {
            (Node::Constant(x), factor) => self.constant(x * factor),
            (_, F::ZERO) => self.constant(F::ZERO),
            (_, F::ONE) => inner,
            (_, factor) => self.intern(Node::Scale(inner, factor)),
        }
    }

    pub(crate) fn mul(&mut self, a: Id, b: Id) -> Id {
        match (self.node(a), self.node(b)) {
            (Node::Constant(x), _) => self.scale(b, x),
            (_, Node::Constant(y)) => self.scale(a, y),
            _ => {
                let (a, x) = self.unscaled(a);
                let (b, y) = self.unscaled(b);
                let product = self.intern(Node::Mul(a.min(b), a.max(b)));
                self.scale(product, x * y)
            }
        }
    }
}
