//! The ways in which a pass gets a layer's children from the nodes of a level.

use openvm_stark_backend::p3_field::extension::BinomiallyExtendable;

use super::params::Binding;
use crate::field::{EF, F};

/// The nodes under the two variables of one pass.
pub(super) const GROUP: usize = 8;

/// How a layer gets its children from nodes.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    /// Whether they are the sums of pairs.
    pub paired: bool,
    /// For two variables that are yet to be bound in memory: eq of their challenges, on the corners after (0, 0).
    pub binding: Option<[EF; 3]>,
}

impl Reading {
    /// The most nodes behind one group.
    pub(super) const WIDEST_GROUP: usize = 8 * GROUP;

    pub(super) fn log_nodes_per_child(&self) -> usize {
        usize::from(self.paired) + 2 * usize::from(self.binding.is_some())
    }

    pub(super) fn nodes_per_group(&self) -> usize {
        GROUP << self.log_nodes_per_child()
    }

    pub(super) fn binding_weights(&self) -> Binding {
        let weights = self.binding.unwrap_or_default();
        let non_residue = <F as BinomiallyExtendable<4>>::W;
        Binding {
            plain: weights.map(Into::into),
            wrapped: weights.map(|weight| (weight * non_residue).into()),
        }
    }
}
