//! The figure for each AIR that OpenVM's estimate of memory asks of a 2.0.1 backend.
//!
//! Vortica's round 0 has no such buffer. It gives the original's figure so that OpenVM cuts the same segments.

use std::mem::replace;

use openvm_stark_backend::air_builders::symbolic::{
    SymbolicExpressionDag, SymbolicExpressionNode as Node,
};

/// The most cells and intermediate results that are live at once, when the constraints are evaluated in the
/// order of their nodes. That is what `openvm-cuda-backend` 2.0.1 returns for each of the 72 AIRs of an
/// Ethereum block's config.
pub(crate) fn most_live_values<F>(dag: &SymbolicExpressionDag<F>) -> usize {
    let mut is_needed = vec![false; dag.nodes.len()];
    let mut is_live = is_needed.clone();
    dag.constraint_idx
        .iter()
        .for_each(|&root| is_needed[root] = true);
    let mut live = 0;
    let mut most = 0;
    for (index, node) in dag.nodes.iter().enumerate().rev() {
        if !is_needed[index] {
            continue;
        }
        live -= usize::from(is_live[index]);
        for operand in operands(node).into_iter().flatten() {
            is_needed[operand] = true;
            let node = &dag.nodes[operand];
            let is_stored = matches!(node, Node::Variable(_)) || operands(node).is_some();
            live += usize::from(is_stored && !replace(&mut is_live[operand], true));
        }
        most = most.max(live);
    }
    most
}

fn operands<F>(node: &Node<F>) -> Option<[usize; 2]> {
    match *node {
        Node::Add {
            left_idx,
            right_idx,
            ..
        }
        | Node::Sub {
            left_idx,
            right_idx,
            ..
        }
        | Node::Mul {
            left_idx,
            right_idx,
            ..
        } => Some([left_idx, right_idx]),
        Node::Neg { idx, .. } => Some([idx, idx]),
        _ => None,
    }
}
