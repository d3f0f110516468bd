//! A level of the tree that kernels can read: stored, stored without its repeated tiles, or recomputed piece by piece.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::Buffer;

use super::{
    host::Fraction,
    input::Leaves,
    launch::{Nodes, Reading},
    tiles::Tiles,
};
use crate::{
    Result,
    field::{EF, Ext},
    runtime::Session,
};

/// The highest compact level. Above it, the launches for the tiles' weights would cost more than they save.
const HIGHEST_COMPACT: usize = 4;

#[derive(Clone)]
pub(super) enum Level<'a> {
    Stored(Nodes),
    /// Only the kept tiles, of 2^`log_tile` nodes each.
    Compact {
        nodes: Nodes,
        tiles: &'a Tiles,
        log_tile: usize,
    },
    Recomputed(&'a Leaves<'a>),
}

impl<'a> Level<'a> {
    /// The leaves, of which `nodes` has the kept tiles, each in its place among all.
    pub(super) fn of_kept_leaves(nodes: Nodes, tiles: &'a Tiles) -> Self {
        let log_tile = tiles.log_leaves;
        let length = nodes.length - (tiles.skipped() << log_tile);
        Self::Compact {
            nodes: nodes.mapped(&tiles.origins, log_tile, length),
            tiles,
            log_tile,
        }
    }

    /// The nodes that a kernel visits, before those that fill the tree.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Stored(nodes) | Self::Compact { nodes, .. } => nodes.length,
            Self::Recomputed(leaves) => leaves.len(),
        }
    }

    /// The number of nodes before those that fill the tree, with the skipped tiles.
    pub(super) fn whole_len(&self) -> usize {
        let skipped = self
            .tiles()
            .map(|(tiles, log_tile)| tiles.skipped() << log_tile);
        self.len() + skipped.unwrap_or(0)
    }

    /// For a compact level, its tiles and the logarithm of their size.
    pub(super) fn tiles(&self) -> Option<(&'a Tiles, usize)> {
        match *self {
            Self::Compact {
                tiles, log_tile, ..
            } => Some((tiles, log_tile)),
            _ => None,
        }
    }

    /// This level with all its tiles, each skipped one read from its equal.
    pub(super) fn whole(&self) -> Self {
        match self {
            Self::Compact {
                nodes,
                tiles,
                log_tile,
            } => Self::Stored(
                nodes
                    .clone()
                    .mapped(&tiles.places, *log_tile, self.whole_len()),
            ),
            _ => self.clone(),
        }
    }

    /// The level of `nodes`, each of which comes from 2^`log_run` neighbours of this one.
    pub(super) fn derived(&self, nodes: Nodes, log_run: usize) -> Self {
        match self.tiles() {
            Some((tiles, log_tile)) => Self::Compact {
                nodes,
                tiles,
                log_tile: log_tile - log_run,
            },
            None => Self::Stored(nodes),
        }
    }

    /// The denominator of the padding.
    pub(super) fn padding(&self) -> EF {
        match self {
            Self::Stored(nodes) | Self::Compact { nodes, .. } => nodes.padding,
            Self::Recomputed(leaves) => leaves.alpha,
        }
    }

    pub(super) fn for_each_piece(&self, mut visit: impl FnMut(&Nodes) -> Result<()>) -> Result<()> {
        match self {
            Self::Stored(nodes) | Self::Compact { nodes, .. } => visit(nodes),
            Self::Recomputed(leaves) => leaves.pieces().try_for_each(|piece| visit(&piece?)),
        }
    }

    /// Writes the level two above at the start of `memory`.
    pub(super) fn ascend(&self, session: &Session, memory: &Buffer<Ext>) -> Result<Self> {
        let from = match self.tiles() {
            Some((tiles, log_tile)) if tiles.log_leaves - log_tile >= HIGHEST_COMPACT => {
                self.whole()
            }
            _ => self.clone(),
        };
        let above = Nodes::within(
            memory,
            from.len().div_ceil(4),
            from.padding().exp_power_of_2(2),
        );
        from.for_each_piece(|nodes| nodes.ascend(session, &above))?;
        Ok(from.derived(above, 2))
    }

    /// The first `count` children, on the host. A level that short is never in pieces.
    pub(super) fn export(
        &self,
        session: &Session,
        reading: Reading,
        count: usize,
    ) -> Result<Vec<Fraction>> {
        match self.whole() {
            Self::Stored(nodes) => nodes.export(session, reading, count),
            _ => unreachable!("a piece holds more leaves than the host takes"),
        }
    }
}
