//! Collapses a weighted sum of expressions onto its atoms: cells, public values, products and 1.
//!
//! Whatever is linear in Σ w_i · e_i can be pushed into the weights, so that a column read by
//! twenty messages costs one term. The weights are pushed down the linear nodes, which takes one
//! step for each edge however much the nodes are shared.

use std::collections::BinaryHeap;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use crate::{
    EF, F,
    graph::{Graph, Id, Node},
    weights::{Weight, WeightSums},
};

/// The atoms of Σ weight · node over `terms`, in ascending order, with weights from `sums`. `visit` is shown
/// each linear node that they replace.
pub(crate) fn collapse(
    graph: &mut Graph,
    sums: &mut WeightSums,
    terms: impl Iterator<Item = (Id, Weight)>,
    mut visit: impl FnMut(&Graph, Id),
) -> Vec<(Id, Weight)> {
    let one = graph.constant(F::ONE);
    let without_constant = |(id, weight): (Id, Weight)| match graph.node(id) {
        Node::Constant(value) => (one, weight.times(value)),
        _ => (id, weight),
    };
    let mut pending: BinaryHeap<_> = terms.map(without_constant).collect();
    let mut atoms = Vec::new();
    let mut weights = Vec::new();
    while let Some((id, weight)) = pending.pop() {
        weights.push(weight);
        if pending.peek().is_some_and(|(next, _)| *next == id) {
            continue;
        }
        let weight = sums.add(&weights);
        weights.clear();
        let mut summands = graph.node(id).summands().peekable();
        match summands.peek() {
            None => atoms.push((id, weight)),
            Some(_) => visit(graph, id),
        }
        pending.extend(summands.map(|(id, factor)| without_constant((id, weight.times(factor)))));
    }
    atoms.reverse();
    atoms
}

/// The expression `node`, weighted by its interaction's weight times β^`power`.
pub(crate) struct Seed {
    pub node: Id,
    pub interaction: usize,
    pub power: usize,
}

/// One of LogUp's two sums, on its atoms.
pub(crate) struct LogUpSum {
    seeds: Vec<Seed>,
    sums: WeightSums,
    atoms: Vec<Id>,
    weights: Vec<Weight>,
}

impl LogUpSum {
    pub(crate) fn new(graph: &mut Graph, seeds: Vec<Seed>) -> Self {
        let mut sums = WeightSums::new(seeds.len());
        let terms = seeds
            .iter()
            .enumerate()
            .map(|(slot, seed)| (seed.node, Weight::given(slot)));
        let atoms = collapse(graph, &mut sums, terms, |_, _| {});
        let (atoms, weights) = atoms.into_iter().unzip();
        Self {
            seeds,
            sums,
            atoms,
            weights,
        }
    }

    pub(crate) fn atoms(&self) -> &[Id] {
        &self.atoms
    }

    /// The weight of each atom.
    pub(crate) fn weights(&self, interaction_weights: &[EF], beta_powers: &[EF]) -> Vec<EF> {
        let given = self.seeds.iter().map(|seed| match seed.power {
            0 => interaction_weights[seed.interaction],
            power => interaction_weights[seed.interaction] * beta_powers[power],
        });
        self.sums.values(given, &self.weights)
    }
}
