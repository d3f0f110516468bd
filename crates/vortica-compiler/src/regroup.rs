//! The sums of the multilinear rounds, regrouped under weights of their own.
//!
//! There every value is in the extension field, so a weight costs no more than any other factor. Two steps take
//! turns: linear operations go into the weights, and a factor that several terms share goes outside their sum,
//!
//!   Σ_i w_i · s · Σ_j c_ij · e_j = s · Σ_j (Σ_i w_i · c_ij) · e_j.
//!
//! Products of limbs thus cost one term each, and a dense linear layer costs nothing.

use rustc_hash::FxHashMap;

use crate::{
    Chunk, EF,
    chunk::{Builder, Limits, cut},
    collapse::collapse,
    factor::{MAX_NESTING, MIN_SHARERS},
    graph::{Graph, Id, Node},
    shorten::Shortener,
    weights::{Weight, WeightSums},
};

/// What a term costs in a generated kernel, in linear operations. Only short programs get one. In the interpreter
/// both are one instruction.
const GENERATED_TERM_COST: usize = 4;
/// How many linear nodes may be visited for each node of the graph. Past that, sums stay as they are.
const VISITS_PER_NODE: usize = 8;

/// How the weights of regrouped chunks follow from an AIR's own.
pub struct Regrouping {
    sums: WeightSums,
    weights: Vec<Weight>,
}

impl Regrouping {
    /// The weights that the chunks index, from [`Air::logup_weights`](crate::Air::logup_weights) and at least one
    /// power of λ for each constraint.
    pub fn weights(&self, logup_weights: &[EF], lambda_powers: &[EF]) -> Vec<EF> {
        let given = logup_weights.iter().chain(lambda_powers).copied();
        self.sums.values(given, &self.weights)
    }
}

/// selector · Σ weight · node
struct Group {
    selector: Option<Id>,
    terms: Vec<(Id, Weight)>,
}

pub(crate) struct Regrouper {
    graph: Graph,
    chunk_size: usize,
    visits_left: usize,
    regrouping: Regrouping,
    /// Where each weight is among those of `regrouping`.
    indices: FxHashMap<Weight, usize>,
}

impl Regrouper {
    /// Terms may have any of so many `given` weights.
    pub(crate) fn new(graph: Graph, given: usize, chunk_size: usize) -> Self {
        Self {
            visits_left: VISITS_PER_NODE * graph.len(),
            graph,
            chunk_size,
            regrouping: Regrouping {
                sums: WeightSums::new(given),
                weights: Vec::new(),
            },
            indices: FxHashMap::default(),
        }
    }

    pub(crate) fn finish(self) -> Regrouping {
        self.regrouping
    }

    /// Chunks whose results add up to Σ weight · node.
    pub(crate) fn chunks(&mut self, terms: Vec<(Id, Weight)>) -> Vec<Chunk> {
        let limits = Limits {
            size: self.chunk_size,
            allowance: 2 * self.graph.len(),
        };
        let mut groups = Vec::new();
        let whole = Group {
            selector: None,
            terms,
        };
        self.regroup(whole, MAX_NESTING, &mut groups);

        let mut shortener = Shortener::new(&mut self.graph, self.chunk_size);
        let mut pieces = Vec::new();
        for Group { selector, terms } in groups {
            let selector = selector.map(|it| shortener.flattened_if_long(it));
            let terms = shortener.pieces(terms).into_iter();
            pieces.extend(terms.map(|(node, weight)| (selector, node, weight)));
        }
        let needs = pieces
            .iter()
            .map(|&(selector, node, _)| [node].into_iter().chain(selector));
        let ranges = cut(&self.graph, needs, limits).into_iter();
        ranges.map(|range| self.chunk(&pieces[range])).collect()
    }

    /// Appends the groups inside `group`, and then what is left of it.
    fn regroup(&mut self, mut group: Group, nesting: usize, groups: &mut Vec<Group>) {
        group.terms = self.collapsed(group.terms);
        if nesting > 0 {
            for (factor, terms) in self.take_sharers(&mut group.terms) {
                let selector = group
                    .selector
                    .map_or(factor, |it| self.graph.mul(it, factor));
                let selector = Some(selector);
                self.regroup(Group { selector, terms }, nesting - 1, groups);
            }
        }
        groups.push(group);
    }

    /// The sum of `terms`, written on its atoms if that is cheaper.
    fn collapsed(&mut self, terms: Vec<(Id, Weight)>) -> Vec<(Id, Weight)> {
        let graph = &mut self.graph;
        let sums = &mut self.regrouping.sums;
        if self.visits_left > 0 {
            let before = sums.len();
            let mut visits = 0;
            let mut saved = 0;
            let atoms = collapse(graph, sums, terms.iter().copied(), |graph, id| {
                visits += 1;
                saved += usize::from(!graph.is_offset(id));
            });
            self.visits_left = self.visits_left.saturating_sub(visits);
            let term_cost = if saved > self.chunk_size {
                1
            } else {
                GENERATED_TERM_COST
            };
            if term_cost * atoms.len() <= term_cost * terms.len() + saved {
                return atoms;
            }
            sums.truncate(before);
        }
        let unscaled = |(id, weight): (Id, Weight)| {
            let (inner, factor) = graph.unscaled(id);
            (inner, weight.times(factor))
        };
        terms.into_iter().map(unscaled).collect()
    }

    /// Takes out of `terms` the products that share a factor with enough others. Returns each such factor, with
    /// the rest of its terms.
    fn take_sharers(&self, terms: &mut Vec<(Id, Weight)>) -> Vec<(Id, Vec<(Id, Weight)>)> {
        let splits = |id| match self.graph.node(id) {
            Node::Mul(a, b) => Some([(a, b), (b, a)]),
            _ => None,
        };
        let mut sharers = FxHashMap::<Id, usize>::default();
        for (factor, _) in terms.iter().filter_map(|(id, _)| splits(*id)).flatten() {
            *sharers.entry(factor).or_default() += 1;
        }
        let best = |id| {
            splits(id)?
                .into_iter()
                .max_by_key(|(it, _)| (sharers[it], *it))
        };
        let mut members = FxHashMap::<Id, usize>::default();
        for (factor, _) in terms.iter().filter_map(|(id, _)| best(*id)) {
            *members.entry(factor).or_default() += 1;
        }
        let mut groups = Vec::new();
        let mut places = FxHashMap::default();
        terms.retain(|&(id, weight)| {
            let shared = best(id).filter(|(factor, _)| members[factor] >= MIN_SHARERS);
            if let Some((factor, rest)) = shared {
                let place = *places.entry(factor).or_insert_with(|| {
                    groups.push((factor, Vec::new()));
                    groups.len() - 1
                });
                groups[place].1.push((rest, weight));
            }
            shared.is_none()
        });
        groups
    }

    /// `terms` are selector, node and weight. Those without a selector come last.
    fn chunk(&mut self, terms: &[(Option<Id>, Id, Weight)]) -> Chunk {
        let mut builder = Builder::default();
        for group in terms.chunk_by(|a, b| a.0 == b.0) {
            for &(_, node, weight) in group {
                let weights = &mut self.regrouping.weights;
                let index = *self.indices.entry(weight).or_insert_with(|| {
                    weights.push(weight);
                    weights.len() - 1
                });
                builder.term(&self.graph, node, index);
            }
            if let Some(selector) = group[0].0 {
                builder.select(&self.graph, selector);
            }
        }
        builder.finish()
    }
}
