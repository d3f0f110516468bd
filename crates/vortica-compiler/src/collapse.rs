//! Collapses a weighted sum of expressions onto its atoms: cells, public values, products and 1.
//!
//! Whatever is linear in Σ w_i · e_i can be pushed into the weights, so that a column read by
//! twenty messages costs one term. The weights change with each proof. They are found by pushing
//! them down the linear nodes, which takes one step for each edge however much the nodes are shared.

use std::collections::BTreeSet;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rustc_hash::FxHashMap;

use crate::{
    EF, F,
    graph::{Graph, Id, Node},
};

/// The expression `node`, weighted by its interaction's weight times β^`power`.
pub(crate) struct Seed {
    pub node: Id,
    pub interaction: usize,
    pub power: usize,
}

/// Weights live in slots, the atoms' first.
pub(crate) struct Collapse {
    atoms: Vec<Id>,
    slots: usize,
    /// Slot, interaction and power of β.
    seeds: Vec<(usize, usize, usize)>,
    /// From, to and factor. Every edge into a slot comes before the edges out of it.
    edges: Vec<(usize, usize, F)>,
}

impl Collapse {
    pub(crate) fn new(graph: &mut Graph, seeds: &[Seed]) -> Self {
        let one = graph.constant(F::ONE);
        let (mut atoms, mut inner, mut edges) = (BTreeSet::new(), Vec::new(), Vec::new());
        let mut pending: BTreeSet<Id> = seeds.iter().map(|seed| seed.node).collect();
        while let Some(id) = pending.pop_last() {
            let summands = match graph.node(id) {
                Node::Constant(value) if id != one => vec![(one, value)],
                node => node.summands(),
            };
            if summands.is_empty() {
                atoms.insert(id);
                continue;
            }
            inner.push(id);
            for (summand, factor) in summands {
                edges.push((id, summand, factor));
                pending.insert(summand);
            }
        }
        let slots: FxHashMap<Id, usize> = atoms.iter().chain(&inner).copied().zip(0..).collect();
        let seed = |seed: &Seed| (slots[&seed.node], seed.interaction, seed.power);
        let edge = |(from, to, factor): (Id, Id, F)| (slots[&from], slots[&to], factor);
        Self {
            atoms: atoms.into_iter().collect(),
            slots: slots.len(),
            seeds: seeds.iter().map(seed).collect(),
            edges: edges.into_iter().map(edge).collect(),
        }
    }

    pub(crate) fn atoms(&self) -> &[Id] {
        &self.atoms
    }

    /// The weight of each atom.
    pub(crate) fn weights(&self, interaction_weights: &[EF], beta_powers: &[EF]) -> Vec<EF> {
        let mut weights = EF::zero_vec(self.slots);
        for &(slot, interaction, power) in &self.seeds {
            weights[slot] += match power {
                0 => interaction_weights[interaction],
                _ => interaction_weights[interaction] * beta_powers[power],
            };
        }
        for &(from, to, factor) in &self.edges {
            let weight = weights[from];
            weights[to] += weight * factor;
        }
        weights.truncate(self.atoms.len());
        weights
    }
}
