//! Rewrites constraints as the same polynomials with fewer operations.
//!
//! Each sum that is a [`Trilinear`] is factored, if that is cheaper. The constants that this leaves over move
//! outwards, so a limb made of sixteen such bits pays for them once.

use std::cmp::Reverse;

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use rustc_hash::FxHashMap;

use crate::{
    F,
    affine::{Affine, AffineBuilder},
    graph::{Graph, Id, Node},
    trilinear::Trilinear,
};

/// More operations than any factored [`Trilinear`] has.
const COUNTED_OPERATIONS: usize = 32;

/// Nodes with the values of `roots`. None has a higher degree than its root.
pub(crate) fn rewrite(graph: &mut Graph, roots: &[Id]) -> Vec<Id> {
    let (readers, sums) = trilinear_sums(graph, roots);
    let pairs = sums
        .values()
        .flat_map(|form| form.places().map(|outer| form.inner(outer)));
    let mut sharers = FxHashMap::<_, usize>::default();
    pairs.for_each(|pair| *sharers.entry(pair).or_default() += 1);

    let mut builder = AffineBuilder::new(graph);
    let mut values = vec![Affine::constant(F::ZERO); readers.len()];
    for id in readers.iter().positions(|&count| count > 0) {
        let id = id as Id;
        let of = |id: Id| values[id as usize];
        // Of equally cheap forms, the one whose inner product most others can share.
        let factored = sums.get(&id).and_then(|form| {
            let rated = form.places().map(|outer| {
                let value = form.factored(outer, &mut builder);
                let operations = value
                    .node()
                    .into_iter()
                    .flat_map(|it| builder.graph.operations(it));
                let cost: usize = operations.map(|it| cost(builder.graph.node(it))).sum();
                ((cost, Reverse(sharers[&form.inner(outer)])), value)
            });
            let ((least, _), value) = rated.min_by_key(|(rating, _)| *rating)?;
            (least < own_cost(builder.graph, id, &readers)).then_some(value)
        });
        values[id as usize] = factored.unwrap_or_else(|| match builder.graph.node(id) {
            Node::Variable(_) | Node::Public(_) => Affine::of(id),
            Node::Constant(value) => Affine::constant(value),
            Node::Add(a, b) => builder.add(of(a), of(b)),
            Node::Sub(a, b) => builder.add(of(a), of(b).times(F::NEG_ONE)),
            Node::Mul(a, b) => builder.mul(of(a), of(b)),
            Node::Scale(a, factor) => of(a).times(factor),
        });
    }
    let finish = |&root: &Id| builder.finish(values[root as usize]);
    roots.iter().map(finish).collect()
}

/// How often `roots` and what they need read each node, and the outermost trilinear sums of products among those.
/// A product stays as it is, since one of its factors may be a selector.
fn trilinear_sums(graph: &Graph, roots: &[Id]) -> (Vec<usize>, FxHashMap<Id, Trilinear>) {
    let mut forms: Vec<Option<Trilinear>> = Vec::with_capacity(graph.len());
    for id in 0..graph.len() as Id {
        forms.push(Trilinear::new(id, graph.node(id), |it| forms[it as usize]));
    }
    let mut readers = vec![0; graph.len()];
    let mut sums = FxHashMap::default();
    roots.iter().for_each(|&id| readers[id as usize] += 1);
    let mut is_outside = readers.iter().map(|&count| count > 0).collect_vec();
    for (index, form) in forms.into_iter().enumerate().rev() {
        let id = index as Id;
        let node = graph.node(index as Id);
        let is_sum = matches!(node, Node::Add(..) | Node::Sub(..)) && graph.degree(id) > 1;
        let form = form.filter(|_| is_sum && is_outside[index]);
        sums.extend(form.map(|form| (id, form)));
        for operand in node.operands() {
            readers[operand as usize] += usize::from(readers[index] > 0);
            is_outside[operand as usize] |= is_outside[index] && form.is_none();
        }
    }
    (readers, sums)
}

/// The cost of the operations that only `root` needs, as far as they are counted.
fn own_cost(graph: &Graph, root: Id, readers: &[usize]) -> usize {
    let mut total = 0;
    let mut read = Vec::new();
    for id in graph.operations(root).take(COUNTED_OPERATIONS) {
        if id == root || read.iter().filter(|&&it| it == id).count() == readers[id as usize] {
            total += cost(graph.node(id));
            read.extend(graph.node(id).operands());
        }
    }
    total
}

/// What an operation costs, in additions.
fn cost(node: Node) -> usize {
    match node {
        Node::Add(..) | Node::Sub(..) => 1,
        _ => 2,
    }
}
