//! The tiles of the tree that are computed, where traces have padding.
//!
//! A tile is a run of neighbouring leaves, and the nodes above them. Over a trace's padding, all tiles of one
//! interaction are equal. So the lowest levels are compact: they keep only the first of those, and a sumcheck gives it
//! the weight of all.

use std::iter::{repeat_n, zip};

use vortica_device::Buffer;

use crate::{Result, check::Statement, runtime::Session};

pub(super) struct Tiles {
    /// A tile has 2^this leaves.
    pub log_leaves: usize,
    /// For each kept tile, its place among all tiles. Then the number of all.
    pub origins: Buffer<u32>,
    /// For each of all tiles, the place of the kept one that equals it. Then the number of those.
    pub places: Buffer<u32>,
}

impl Tiles {
    /// Each trace keeps its first `kept_rows`. Without a row to leave out, there are no tiles.
    pub(super) fn new(
        session: &Session,
        statement: &Statement,
        kept_rows: &[usize],
    ) -> Result<Option<Self>> {
        let log_leaves = session.options.tuning.log_padding_tile;
        let mut origins = Vec::new();
        let mut places = Vec::new();
        let mut extend = |kept: usize, skipped: usize| {
            let origin = places.len() as u32;
            let place = origins.len() as u32;
            origins.extend(origin..origin + kept as u32);
            places.extend(place..place + kept as u32);
            places.extend(repeat_n((origins.len() as u32).wrapping_sub(1), skipped));
        };
        let mut done = 0;
        for (trace, &kept) in zip(&statement.traces, kept_rows) {
            let skipped = ((1 << trace.log_lifted) - kept) >> log_leaves;
            if skipped > 0 && trace.key.interactions > 0 {
                extend((trace.first_fraction >> log_leaves) - done, 0);
                (0..trace.key.interactions).for_each(|_| extend(kept >> log_leaves, skipped));
                done = (trace.first_fraction + (trace.key.interactions << trace.log_lifted))
                    >> log_leaves;
            }
        }
        if done == 0 {
            return Ok(None);
        }
        extend(statement.fractions.div_ceil(1 << log_leaves) - done + 1, 0);
        Ok(Some(Self {
            log_leaves,
            origins: session.stream.table(&origins)?,
            places: session.stream.table(&places)?,
        }))
    }

    pub(super) fn kept(&self) -> usize {
        self.origins.len() - 1
    }

    pub(super) fn skipped(&self) -> usize {
        self.places.len() - self.origins.len()
    }
}
