//! From the nodes of a verifying key to those of a graph.

use itertools::Itertools;
use openvm_stark_backend::{
    air_builders::symbolic::{SymbolicExpressionNode, symbolic_variable::Entry},
    interaction::Interaction,
    keygen::types::StarkVerifyingKey,
    p3_field::PrimeCharacteristicRing,
};

use crate::{
    Error, F, Variables,
    graph::{Graph, Id, Node},
};

/// Adds the key's nodes to `graph`, and returns the id of each. One that is not `wanted` stands for zero.
pub(crate) fn import<D>(
    graph: &mut Graph,
    vk: &StarkVerifyingKey<F, D>,
    variables: Variables,
    wanted: impl Fn(usize) -> bool,
) -> Result<Vec<Id>, Error> {
    let width = &vk.params.width;
    let preprocessed = 0..width.preprocessed.unwrap_or(0);
    let mut mains = Vec::new();
    let mut start = preprocessed.end;
    for &width in width.cached_mains.iter().chain([&width.common_main]) {
        mains.push(start..start + width);
        start += width;
    }
    let cell = |part: &std::ops::Range<usize>, index: usize, offset: usize| {
        (index < part.len() && offset <= usize::from(variables.rotates))
            .then(|| Node::Variable((part.start + index + offset * variables.columns) as u32))
    };
    let selector = |index: usize| Node::Variable((variables.first_selector() + index) as u32);

    let mut ids: Vec<Id> = Vec::new();
    let mut zero = None;
    for (position, node) in vk.symbolic_constraints.constraints.nodes.iter().enumerate() {
        use SymbolicExpressionNode as Source;
        let id = |index: usize| ids.get(index).copied().ok_or(Error::Dangling(position));
        let imported = match *node {
            _ if !wanted(position) => *zero.get_or_insert_with(|| graph.constant(F::ZERO)),
            Source::Variable(ref variable) => {
                let index = variable.index;
                let leaf = match variable.entry {
                    Entry::Preprocessed { offset } => cell(&preprocessed, index, offset),
                    Entry::Main { part_index, offset } => mains
                        .get(part_index)
                        .and_then(|part| cell(part, index, offset)),
                    Entry::Public => {
                        (index < vk.params.num_public_values).then_some(Node::Public(index as u32))
                    }
                    Entry::Challenge => None,
                };
                graph.intern(leaf.ok_or(Error::Dangling(position))?)
            }
            Source::IsFirstRow => graph.intern(selector(0)),
            Source::IsTransition => graph.intern(selector(1)),
            Source::IsLastRow => graph.intern(selector(2)),
            Source::Constant(value) => graph.constant(value),
            Source::Neg { idx, .. } => graph.scale(id(idx)?, F::NEG_ONE),
            Source::Add {
                left_idx,
                right_idx,
                ..
            } => graph.add(id(left_idx)?, id(right_idx)?),
            Source::Sub {
                left_idx,
                right_idx,
                ..
            } => graph.sub(id(left_idx)?, id(right_idx)?),
            Source::Mul {
                left_idx,
                right_idx,
                ..
            } => graph.mul(id(left_idx)?, id(right_idx)?),
        };
        ids.push(imported);
    }
    Ok(ids)
}

/// The key's interactions, with the id that `root` gives for each of their nodes.
pub(crate) fn import_interactions<D>(
    vk: &StarkVerifyingKey<F, D>,
    root: impl Fn(&usize) -> Result<Id, Error>,
) -> Result<Vec<Interaction<Id>>, Error> {
    let interactions = vk
        .symbolic_constraints
        .interactions
        .iter()
        .map(|interaction| {
            Ok(Interaction {
                message: interaction.message.iter().map(&root).try_collect()?,
                count: root(&interaction.count)?,
                bus_index: interaction.bus_index,
                count_weight: interaction.count_weight,
            })
        });
    interactions.collect()
}

/// For each of the key's nodes, whether an interaction needs it.
pub(crate) fn used_by_interactions<D>(vk: &StarkVerifyingKey<F, D>) -> Vec<bool> {
    use SymbolicExpressionNode as Source;
    let dag = &vk.symbolic_constraints;
    let mut used = vec![false; dag.constraints.nodes.len()];
    let roots = dag
        .interactions
        .iter()
        .flat_map(|it| it.message.iter().chain([&it.count]));
    let mut pending = roots.copied().collect_vec();
    while let Some(index) = pending.pop() {
        if used
            .get_mut(index)
            .is_none_or(|it| std::mem::replace(it, true))
        {
            continue;
        }
        match dag.constraints.nodes[index] {
            Source::Neg { idx, .. } => pending.push(idx),
            Source::Add {
                left_idx,
                right_idx,
                ..
            }
            | Source::Sub {
                left_idx,
                right_idx,
                ..
            }
            | Source::Mul {
                left_idx,
                right_idx,
                ..
            } => pending.extend([left_idx, right_idx]),
            _ => {}
        }
    }
    used
}
