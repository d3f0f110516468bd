//! Orders the terms of a sum so that those on the same cells follow each other.
//!
//! Such terms then fall into one chunk, where they share loads and products, or at least into one kernel, where
//! the card's cache serves all but the first load. Round 0 of a wide AIR is bound by those loads.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    factor::Term,
    graph::{Graph, Id, Node},
};

/// A term with fewer cells stays beside the others of its selector.
const MIN_CELLS: usize = 6;
/// A cell that more terms read tells nothing about them.
const MAX_READERS: usize = 32;

/// After each term come those that have most of their cells in common with it or with the ones that follow
/// it, up to twice the operations of a chunk. Otherwise the order stays.
pub(crate) fn cluster(graph: &Graph, terms: &[Term], chunk_size: usize) -> Vec<Term> {
    let shapes = terms.iter().map(|term| shape(graph, term.node, chunk_size));
    let (cells, sizes): (Vec<_>, Vec<_>) = shapes.unzip();
    let mut readers = FxHashMap::<Id, Vec<usize>>::default();
    for (term, cells) in cells.iter().enumerate() {
        cells
            .iter()
            .for_each(|&cell| readers.entry(cell).or_default().push(term));
    }
    readers.retain(|_, readers| readers.len() <= MAX_READERS);

    let mut order = Vec::new();
    let mut is_placed = vec![false; terms.len()];
    for first in 0..terms.len() {
        // The cluster's cells, and how many of them each term reads.
        let mut loaded = FxHashSet::default();
        let mut shared = FxHashMap::<usize, usize>::default();
        let mut next = Some(first).filter(|&it| !is_placed[it]);
        let mut size = 0;
        while let Some(term) = next {
            is_placed[term] = true;
            order.push(terms[term]);
            size += sizes[term];
            let new = cells[term].iter().filter(|&&cell| loaded.insert(cell));
            for &reader in new.filter_map(|cell| readers.get(cell)).flatten() {
                *shared.entry(reader).or_default() += 1;
            }
            next = shared
                .iter()
                .filter(|&(&it, &count)| !is_placed[it] && 2 * count > cells[it].len())
                .filter(|&(&it, _)| size + sizes[it] <= 2 * chunk_size)
                .max_by_key(|&(&it, &count)| (count, Reverse(it)))
                .map(|(&it, _)| it);
        }
    }
    order
}

/// The cells and the number of operations of a term. One that is too small or too long to move has no cells.
fn shape(graph: &Graph, root: Id, longest: usize) -> (Vec<Id>, usize) {
    let operations = graph.operations(root).take(longest).collect_vec();
    let operands = operations.iter().flat_map(|&id| graph.node(id).operands());
    let cells = operands.filter(|&id| matches!(graph.node(id), Node::Variable(_)));
    let mut cells = cells.sorted_unstable().dedup().collect_vec();
    if cells.len() < MIN_CELLS || operations.len() == longest {
        cells.clear();
    }
    (cells, operations.len())
}
