//! A level of the tree that kernels can read, with or without its repeated tiles.

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use vortica_device::Buffer;

use super::{
    host::Fraction,
    launch::{Leaves, Nodes, Source},
    reading::Reading,
    tiles::Tiles,
};
use crate::{
    Result,
    field::{EF, Ext},
    runtime::Session,
};

/// The highest compact level. Above it, the launches for the tiles' weights would cost more than they save.
pub(super) const HIGHEST_COMPACT: usize = 4;

#[derive(Clone)]
pub(super) struct Level<'a> {
    pub source: Source<'a>,
    /// A compact level has only these kept tiles, each of 2 to this power nodes.
    pub tiles: Option<(&'a Tiles, usize)>,
}

impl<'a> Level<'a> {
    pub(super) fn of_leaves(leaves: &'a Leaves, tiles: Option<&'a Tiles>) -> Self {
        Self {
            source: Source::Leaves(leaves),
            tiles: tiles.map(|tiles| (tiles, tiles.log_leaves)),
        }
    }

    /// The nodes that a kernel visits, before those that fill the tree.
    pub(super) fn len(&self) -> usize {
        self.source.nodes().length
    }

    /// The number of nodes before those that fill the tree, with the skipped tiles.
    pub(super) fn whole_len(&self) -> usize {
        let skipped = self
            .tiles
            .map(|(tiles, log_tile)| tiles.skipped() << log_tile);
        self.len() + skipped.unwrap_or(0)
    }

    /// The denominator of the padding.
    pub(super) fn padding(&self) -> EF {
        self.source.nodes().padding
    }

    /// This level with all its tiles, each skipped one read from its equal. The leaves are never read so: their tiles are
    /// wider than any group, and a tree that the host takes leaves from has less than one.
    pub(super) fn whole(&self) -> Self {
        let Some((tiles, log_tile)) = self.tiles else {
            return self.clone();
        };
        assert!(matches!(self.source, Source::Nodes(_)));
        let nodes = self.source.nodes().clone();
        Self {
            source: Source::Nodes(nodes.mapped(&tiles.places, log_tile, self.whole_len())),
            tiles: None,
        }
    }

    /// The level of `nodes`, each of which comes from 2^`log_run` neighbours of this one.
    pub(super) fn derived(&self, nodes: Nodes, log_run: usize) -> Self {
        Self {
            source: Source::Nodes(nodes),
            tiles: self
                .tiles
                .map(|(tiles, log_tile)| (tiles, log_tile - log_run)),
        }
    }

    /// Writes the level two above at the start of `memory`.
    pub(super) fn ascend(&self, session: &Session, memory: &Buffer<Ext>) -> Result<Self> {
        let from = match self.tiles {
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
        from.source.ascend(session, &above)?;
        Ok(from.derived(above, 2))
    }

    /// The first `count` children, on the host. A level that short is all stored.
    pub(super) fn export(
        &self,
        session: &Session,
        reading: Reading,
        count: usize,
    ) -> Result<Vec<Fraction>> {
        self.whole().source.nodes().export(session, reading, count)
    }
}
