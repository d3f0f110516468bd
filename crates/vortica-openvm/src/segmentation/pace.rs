//! How long the next segment may be, if a card is not to wait for it.
//!
//! A segment reaches a card only after it has been executed twice and traced. So it may take the host as long as the cards
//! still have work, and no longer. Where they are behind, that allows any length. At the start of a run, and where
//! many cards keep up with the execution, it makes segments short, and with them the run's end.
//!
//! The times are those of a model, and not of a clock, so that a run is cut alike on every host.

use super::{
    cost::{self, HostSeconds},
    cuts::Counts,
};
use crate::Layout;

/// Hints, and code that has not been compiled yet, take the host longer than the model knows.
const MARGIN: f64 = 1.3;
/// The wait that is worth one segment less.
const TOLERATED: f64 = 0.04;

/// Shorter segments would cost more than they save: the first ones, and those late in a run, when every worker fetches each
/// checkpoint and the tree grows deeper.
const SHORTEST: [f64; 2] = [2e6, 12e6];
/// In between, the shortest has this part of the instructions so far.
const SHORTEST_PART: f64 = 1.0 / 4.0;

/// When the segments so far are cut and proved.
pub(super) struct Pace {
    instructions: u64,
    cut_at: f64,
    /// For each device, the end of its last proof.
    free_at: Vec<f64>,
}

impl Pace {
    /// With no `devices`, nothing is proved beside the execution, and a segment may have any length.
    pub fn new(devices: usize) -> Self {
        Self {
            instructions: 0,
            cut_at: 0.0,
            free_at: vec![0.0; devices],
        }
    }

    /// The most instructions for the segment under way, if it goes on as it has up to `now`.
    pub fn longest(&self, layout: &Layout, now: Counts) -> f64 {
        let Some(free_at) = self.free_at.iter().copied().reduce(f64::min) else {
            return f64::INFINITY;
        };
        let HostSeconds { cutting, recording } =
            HostSeconds::of(layout, now.instructions, now.rows);
        let lead = free_at + TOLERATED - self.cut_at;
        let shortest = (self.instructions as f64 * SHORTEST_PART).clamp(SHORTEST[0], SHORTEST[1]);
        let in_time = now.instructions as f64 * lead / (MARGIN * (cutting + recording));
        // The first segment of each card has no proof to hide behind.
        if free_at == 0.0 {
            shortest
        } else {
            shortest.max(in_time)
        }
    }

    /// Adds a finished `segment`, which goes to the device that is free first.
    pub fn add(&mut self, layout: &Layout, segment: Counts) {
        let HostSeconds { cutting, recording } =
            HostSeconds::of(layout, segment.instructions, segment.rows);
        self.instructions += segment.instructions;
        self.cut_at += cutting;
        if let Some(free_at) = self.free_at.iter_mut().min_by(|a, b| a.total_cmp(b)) {
            let start = free_at.max(self.cut_at + recording);
            *free_at = start + cost::proving_seconds(layout, segment.rows);
        }
    }
}
