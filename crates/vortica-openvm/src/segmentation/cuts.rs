//! Where a segment ends, as a pure function of its row counts.
//!
//! Traces are padded to powers of two, so a segment's cost rises in steps. The best place to end it is just
//! before a step, and which step is best follows from the rates at which its traces have grown so far. Choosing all
//! cuts of a block together, with hindsight, would save 4% at most, and need a checkpoint at every candidate.

use std::iter::{successors, zip};

use super::{cost, counter::Charge, pace::Pace, sizer::SegmentSizer};

/// The cutter checks the row counts after this many instructions, as OpenVM does. In a long segment it checks less
/// often, since each check takes time.
const SHORTEST_INTERVAL: u64 = 1_000;
const LONGEST_INTERVAL: u64 = 64_000;
const CHECKS_PER_SEGMENT: u64 = 128;

/// An instruction of RV32IM takes at least so much of a segment's memory.
const BYTES_PER_INSTRUCTION: u64 = 420;
/// Nearly half of a program's instructions are loads and stores, whose trace is as tall as OpenVM allows at about so many.
const MOST_INSTRUCTIONS: u64 = 38_000_000;

/// The most instructions in a segment of up to `max_memory`. That bounds its records, and the time for which the card waits
/// for those.
pub fn most_instructions(max_memory: u64) -> u64 {
    (max_memory / BYTES_PER_INSTRUCTION).min(MOST_INSTRUCTIONS)
}

/// Ends each segment where an instruction costs least, within the limits. Under a limit from the user, it instead
/// fills each segment as OpenVM does.
pub struct Cutter {
    /// The limits that the keys set, and the model of a proof's time and memory.
    pub sizer: SegmentSizer,
    /// The devices that prove while later segments are executed, and which should not wait for those.
    pub devices: usize,
    /// The limit on the memory of a segment's proof, in bytes.
    pub max_memory: u64,
}

/// A segment up to some instruction.
#[derive(Clone, Copy)]
pub(super) struct Counts<'a> {
    pub instructions: u64,
    /// The segment's rows, by AIR.
    pub rows: &'a [u32],
    pub has_exited: bool,
}

impl Cutter {
    pub(super) fn charge(&self) -> Charge {
        match self.sizer.user_limit {
            Some(_) => Charge::Blocks,
            None => Charge::Leaves,
        }
    }

    /// The instructions to execute before the next check, in a segment that has so many.
    pub(super) fn interval(&self, instructions: u64) -> u64 {
        match self.sizer.user_limit {
            Some(_) => SHORTEST_INTERVAL,
            None => (instructions / CHECKS_PER_SEGMENT).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
        }
    }

    /// Whether a segment should end with the counts `before`, and not go on to those `now`.
    /// The counts `before` are within all limits. A segment in which the guest exits is cut only if it must be.
    pub(super) fn should_cut(&self, pace: &Pace, before: Counts, now: Counts) -> bool {
        let has_stepped = zip(before.rows, now.rows).any(|(&before, &now)| is_step(before, now));
        if has_stepped && !self.sizer.fits(now.rows, self.max_memory) {
            return true;
        }
        if self.sizer.user_limit.is_some() {
            return false;
        }
        // GKR takes no memory for padding, so it grows between the steps too.
        if self.sizer.limited_bytes(now.rows) > self.max_memory {
            return true;
        }
        if now.has_exited {
            return false;
        }
        let longest = pace
            .longest(&self.sizer.layout, now)
            .min(most_instructions(self.max_memory) as f64);
        let air = self.sizer.layout.poseidon2_air;
        let [earlier, later] = [before, now].map(|it| cost::likely_compressions(it.rows[air]));
        now.instructions as f64 > longest
            || (has_stepped || is_step(earlier, later)) && self.is_cheapest(before, now, longest)
    }

    /// Whether no later end, up to the `longest`, is likely to cost less for each instruction.
    fn is_cheapest(&self, before: Counts, now: Counts, longest: f64) -> bool {
        let layout = &self.sizer.layout;
        let to_beat = cost::proving_seconds(layout, before.rows) / before.instructions as f64;
        let greatest = longest / now.instructions as f64;
        let grows = |air: usize| now.rows[air] > 0 && !self.sizer.is_fixed(air);
        let likely = cost::likely_rows(layout, now.rows);
        let airs = (0..likely.len()).filter(|&air| grows(air));
        // The segment's length, as a multiple of the present one, each time that a trace is full.
        let ends = airs.flat_map(|air| {
            let rows = f64::from(likely[air]);
            let first = f64::from(likely[air].next_power_of_two()) / rows;
            successors(Some(first), |it| Some(2.0 * it)).take_while(|&it| it < greatest)
        });
        let scaled = |rows: &[u32], scale: f64| {
            let grown = |(air, &rows): (usize, &u32)| {
                if grows(air) {
                    (f64::from(rows) * scale) as u32
                } else {
                    rows
                }
            };
            Vec::from_iter(rows.iter().enumerate().map(grown))
        };
        let is_better = |scale: f64| {
            cost::seconds(layout, &scaled(&likely, scale)) / (scale * now.instructions as f64)
                < to_beat
                && self.sizer.fits(&scaled(now.rows, scale), self.max_memory)
        };
        !ends.chain([greatest]).any(is_better)
    }
}

/// Whether a trace gets taller, from so many rows `before` to those `now`.
fn is_step(before: u32, now: u32) -> bool {
    now != before && (before == 0 || u64::from(now) > u64::from(before).next_power_of_two())
}
