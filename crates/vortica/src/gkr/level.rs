//! A level of the tree that kernels can read: stored, or else recomputed piece by piece.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::Buffer;

use super::{
    host::Fraction,
    input::Leaves,
    launch::{Nodes, Reading},
};
use crate::{
    Result,
    field::{EF, Ext},
    runtime::Session,
};

#[derive(Clone)]
pub(super) enum Level<'a> {
    Stored(Nodes),
    Recomputed(&'a Leaves<'a>),
}

impl Level<'_> {
    /// The nodes before the padding.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Stored(nodes) => nodes.q.len(),
            Self::Recomputed(leaves) => leaves.len(),
        }
    }

    /// The denominator of the padding.
    pub(super) fn padding(&self) -> EF {
        match self {
            Self::Stored(nodes) => nodes.padding,
            Self::Recomputed(leaves) => leaves.alpha,
        }
    }

    pub(super) fn for_each_piece(&self, mut visit: impl FnMut(&Nodes) -> Result<()>) -> Result<()> {
        match self {
            Self::Stored(nodes) => visit(nodes),
            Self::Recomputed(leaves) => leaves.pieces().try_for_each(|piece| visit(&piece?)),
        }
    }

    /// Writes the level two above at the start of `memory`.
    pub(super) fn ascend(&self, session: &Session, memory: &Buffer<Ext>) -> Result<Self> {
        let above = Nodes::within(
            memory,
            self.len().div_ceil(4),
            self.padding().exp_power_of_2(2),
        );
        self.for_each_piece(|nodes| nodes.ascend(session, &above))?;
        Ok(Self::Stored(above))
    }

    /// The first `count` children, on the host. A level that short is never in pieces.
    pub(super) fn export(
        &self,
        session: &Session,
        reading: Reading,
        count: usize,
    ) -> Result<Vec<Fraction>> {
        match self {
            Self::Stored(nodes) => nodes.export(session, reading, count),
            Self::Recomputed(_) => unreachable!("a piece holds more leaves than the host takes"),
        }
    }
}
