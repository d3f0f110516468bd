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
    let (is_needed, sums) = trilinear_sums(graph, roots);
    let pairs = (sums.values()).flat_map(|form| form.places().map(|outer| form.inner(outer)));
    let mut sharers = FxHashMap::<_, usize>::default();
    pairs.for_each(|pair| *sharers.entry(pair).or_default() += 1);

    let mut builder = AffineBuilder::new(graph);
    let mut values = vec![Affine::constant(F::ZERO); is_needed.len()];
    for id in is_needed.iter().positions(|&it| it) {
        let (id, of) = (id as Id, |id: Id| values[id as usize]);
        // Of equally cheap forms, the one whose inner product most others can share.
        let factored = sums.get(&id).and_then(|form| {
            let rated = form.places().map(|outer| {
                let value = form.factored(outer, &mut builder);
                let cost = value.node().map_or(0, |it| cost(builder.graph, it));
                ((cost, Reverse(sharers[&form.inner(outer)])), value)
            });
            let ((least, _), value) = rated.min_by_key(|(rating, _)| *rating)?;
            (least < cost(builder.graph, id)).then_some(value)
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

/// Which nodes `roots` need, and the outermost of those that are trilinear sums of products. A product stays as it
/// is, since one of its factors may be a selector.
fn trilinear_sums(graph: &Graph, roots: &[Id]) -> (Vec<bool>, FxHashMap<Id, Trilinear>) {
    let mut forms: Vec<Option<Trilinear>> = Vec::with_capacity(graph.len());
    for id in 0..graph.len() as Id {
        forms.push(Trilinear::new(id, graph.node(id), |it| forms[it as usize]));
    }
    let (mut is_needed, mut sums) = (vec![false; graph.len()], FxHashMap::default());
    roots.iter().for_each(|&id| is_needed[id as usize] = true);
    let mut is_outside = is_needed.clone();
    for (index, form) in forms.into_iter().enumerate().rev() {
        let (id, node) = (index as Id, graph.node(index as Id));
        let is_sum = matches!(node, Node::Add(..) | Node::Sub(..)) && graph.degree(id) > 1;
        let form = form.filter(|_| is_sum && is_outside[index]);
        sums.extend(form.map(|form| (id, form)));
        for operand in node.operands() {
            is_needed[operand as usize] |= is_needed[index];
            is_outside[operand as usize] |= is_outside[index] && form.is_none();
        }
    }
    (is_needed, sums)
}

/// What a small expression costs, in additions.
fn cost(graph: &Graph, root: Id) -> usize {
    let operations = graph.operations(root).take(COUNTED_OPERATIONS);
    let is_sum = |id| matches!(graph.node(id), Node::Add(..) | Node::Sub(..));
    operations.map(|id| if is_sum(id) { 1 } else { 2 }).sum()
}
