//! Evaluates a weighted sum with its shared selectors factored out:
//! Σ w_i · s · e_i = s · Σ w_i · e_i.

use itertools::Itertools;

use crate::{
    Chunk,
    chunk::{Builder, Limits, cut},
    graph::{Graph, Id, Node},
};

/// A selector pays for its own product once this many terms share it.
pub(crate) const MIN_SHARERS: usize = 3;
/// How many nested selectors are looked for in one term.
pub(crate) const MAX_NESTING: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub node: Id,
    /// The index of its weight.
    pub weight: usize,
}

/// Chunks whose results add up to Σ weight · node.
pub(crate) fn weighted_sum(graph: &mut Graph, terms: &[Term], limits: Limits) -> Vec<Chunk> {
    let ranges = cut(graph, terms.iter().map(|term| [term.node]), limits);
    let chunks = ranges.into_iter().map(|range| chunk(graph, &terms[range]));
    chunks.collect()
}

fn chunk(graph: &mut Graph, terms: &[Term]) -> Chunk {
    let options = terms
        .iter()
        .map(|term| splits(graph, term.node, MAX_NESTING));
    let options = options.collect_vec();
    let selectors = options.iter().flat_map(|splits| {
        let selectors = splits.iter().map(|(selector, _)| selector);
        selectors.unique()
    });
    let sharers = selectors.counts();

    // Each term goes under its longest selector that enough terms share.
    let mut groups: Vec<(&[Id], Vec<_>)> = Vec::new();
    for (&term, splits) in terms.iter().zip(&options) {
        let best = splits
            .iter()
            .filter(|(selector, _)| sharers[selector] >= MIN_SHARERS)
            .max_by_key(|(selector, _)| (selector.len(), sharers[selector]));
        let (selector, rest) = best.map_or((&[][..], term.node), |(s, rest)| (&s[..], *rest));
        match groups.iter_mut().find(|(other, _)| *other == selector) {
            Some((_, members)) => members.push((term, rest)),
            None => groups.push((selector, vec![(term, rest)])),
        }
    }

    let mut builder = Builder::default();
    let mut plain = Vec::new();
    for (selector, members) in groups {
        let product = selector.iter().copied().reduce(|a, b| graph.mul(a, b));
        match product.filter(|_| members.len() > 1) {
            Some(selector) => {
                for (term, rest) in members {
                    builder.term(graph, rest, term.weight);
                }
                builder.select(graph, selector);
            }
            None => plain.extend(members.into_iter().map(|(term, _)| term)),
        }
    }
    for term in plain.into_iter().sorted_by_key(|term| term.weight) {
        builder.term(graph, term.node, term.weight);
    }
    builder.finish()
}

/// The ways to write `id` as a sorted list of up to `depth` factors, times the rest.
fn splits(graph: &Graph, id: Id, depth: usize) -> Vec<(Vec<Id>, Id)> {
    let mut found = Vec::new();
    if let (Node::Mul(a, b), 1..) = (graph.node(id), depth) {
        for (factor, rest) in [(a, b), (b, a)] {
            found.push((vec![factor], rest));
            for (mut selector, rest) in splits(graph, rest, depth - 1) {
                selector.push(factor);
                selector.sort_unstable();
                found.push((selector, rest));
            }
        }
    }
    found
}
