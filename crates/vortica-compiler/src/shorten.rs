//! Rewrites a term that is too long for a chunk as several short ones.
//!
//! The last rounds have few points, so their time is that of the longest chunk. Two things make a
//! term long: a deep stack of linear layers over few atoms, which is flattened; and a sum of very
//! many atoms, which is cut into pieces.

use std::collections::BTreeMap;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rustc_hash::FxHashMap;

use crate::{
    F,
    chunk::{Limits, cut},
    graph::{Graph, Id, Node},
};

/// How many nodes may be visited for each node of the graph. Past that, terms stay as they are.
const VISITS_PER_NODE: usize = 64;

pub(crate) struct Shortener<'a> {
    graph: &'a mut Graph,
    /// The operations that a piece should stay within.
    size: usize,
    visits_left: usize,
    flattened: FxHashMap<Id, Id>,
}

impl<'a> Shortener<'a> {
    pub(crate) fn new(graph: &'a mut Graph, size: usize) -> Self {
        Self {
            visits_left: VISITS_PER_NODE * graph.len(),
            graph,
            size,
            flattened: FxHashMap::default(),
        }
    }

    /// Terms with the same sum, each with the weight of the term that it is a piece of. The n-th pieces of
    /// neighbouring terms tend to share their atoms, so they follow each other.
    pub(crate) fn pieces<W: Copy>(&mut self, terms: Vec<(Id, W)>) -> Vec<(Id, W)> {
        let mut pieces = Vec::new();
        for (node, weight) in terms {
            let nodes = if self.exceeds(node, 2 * self.size) {
                let flat = self.flatten(node);
                self.split(flat)
            } else {
                vec![node]
            };
            pieces.extend(nodes.into_iter().map(|node| (node, weight)).enumerate());
        }
        pieces.sort_by_key(|(index, _)| *index);
        pieces.into_iter().map(|(_, piece)| piece).collect()
    }

    /// For a node that cannot be cut into pieces.
    pub(crate) fn flattened_if_long(&mut self, node: Id) -> Id {
        if self.exceeds(node, self.size) {
            self.flatten(node)
        } else {
            node
        }
    }

    /// Whether `node` takes more than `limit` operations.
    fn exceeds(&self, node: Id, limit: usize) -> bool {
        self.graph.operations(node).nth(limit).is_some()
    }

    /// `node` as a combination of atoms, and the number of linear operations that it replaces.
    fn linear_form(&mut self, node: Id) -> (Vec<(Id, F)>, usize) {
        let mut atoms = Vec::new();
        let mut operations = 0;
        if self.visits_left == 0 {
            return (vec![(node, F::ONE)], 0);
        }
        let mut pending = BTreeMap::from([(node, F::ONE)]);
        while let Some((id, weight)) = pending.pop_last() {
            let mut summands = self.graph.node(id).summands().peekable();
            match summands.peek() {
                None => atoms.push((id, weight)),
                Some(_) => operations += 1,
            }
            for (summand, factor) in summands {
                *pending.entry(summand).or_default() += weight * factor;
            }
        }
        self.visits_left = self.visits_left.saturating_sub(operations);
        atoms.reverse();
        (atoms, operations)
    }

    /// The factors of a product that involves no constant expression. Each has a lower degree than
    /// the product, which bounds the recursion below.
    fn factors(&self, id: Id) -> Option<[Id; 2]> {
        match self.graph.node(id) {
            Node::Mul(a, b) if self.graph.degree(a).min(self.graph.degree(b)) > 0 => Some([a, b]),
            _ => None,
        }
    }

    fn sum(&mut self, atoms: &[(Id, F)]) -> Id {
        let zero = self.graph.constant(F::ZERO);
        atoms.iter().fold(zero, |sum, &(atom, weight)| {
            let scaled = self.graph.scale(atom, weight);
            self.graph.add(sum, scaled)
        })
    }

    fn flatten(&mut self, node: Id) -> Id {
        if let Some(&flat) = self.flattened.get(&node) {
            return flat;
        }
        let (mut atoms, operations) = self.linear_form(node);
        // A flat form takes two operations for each atom, and shares none of them.
        let mut is_better = operations > 4 * atoms.len();
        for (atom, _) in &mut atoms {
            if let Some(factors) = self.factors(*atom) {
                let [a, b] = factors.map(|factor| self.flatten(factor));
                is_better |= [a, b] != factors;
                *atom = self.graph.mul(a, b);
            }
        }
        let flat = if is_better { self.sum(&atoms) } else { node };
        self.flattened.insert(node, flat);
        flat
    }

    fn split(&mut self, node: Id) -> Vec<Id> {
        if !self.exceeds(node, self.size) {
            return vec![node];
        }
        let mut summands = Vec::new();
        for (atom, weight) in self.linear_form(node).0 {
            let factors = self
                .factors(atom)
                .into_iter()
                .flat_map(|[a, b]| [(a, b), (b, a)]);
            match factors
                .into_iter()
                .find(|&(short, _)| !self.exceeds(short, self.size / 2))
            {
                Some((short, long)) => {
                    let pieces = self.split(long).into_iter();
                    summands.extend(pieces.map(|piece| (self.graph.mul(short, piece), weight)));
                }
                None => summands.push((atom, weight)),
            }
        }
        let runs = cut(
            self.graph,
            summands.iter().map(|&(atom, _)| [atom]),
            Limits::thrifty(self.size / 2),
        );
        runs.into_iter()
            .map(|run| self.sum(&summands[run]))
            .collect()
    }
}
