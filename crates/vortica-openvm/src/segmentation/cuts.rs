//! Where a segment ends, as a pure function of its row counts.
//!
//! Traces are padded to powers of two, so a segment's cost rises in steps. The best place to end it is just
//! before a step, and which step is best follows from the rates at which its traces have grown so far.

use std::iter::zip;

use super::{counter::Charge, sizer::SegmentSizer};

/// The cutter checks the row counts after this many instructions, as OpenVM does. In a long segment it checks less
/// often, since each check takes time.
const SHORTEST_INTERVAL: u64 = 1_000;
const LONGEST_INTERVAL: u64 = 16_000;
const CHECKS_PER_SEGMENT: u64 = 256;

/// The card waits for the records of the first segment, so that is short, and each later one twice as long.
/// With several cards, each gets a segment of every length.
const FIRST_INSTRUCTIONS: f64 = 4e6;
const GROWTH: f64 = 2.0;
/// A segment has at most an instruction for so many bytes of its limit. That bounds its records, and the time
/// for which the card waits for the last segment's.
pub const BYTES_PER_INSTRUCTION: u64 = 1536;

/// Ends each segment where an instruction costs least, within the limits. Under a limit from the user, it instead
/// fills each segment as OpenVM does.
pub struct Cutter {
    /// The limits that the keys set, and the model of a proof's time and memory.
    pub sizer: SegmentSizer,
    /// The devices that prove while later segments are executed, for which the first ones are short.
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

    /// Whether the segment of this `index` should end with the counts `before`, and not go on to those `now`.
    /// The counts `before` are within all limits. A segment in which the guest exits is cut only if it must be.
    pub(super) fn should_cut(&self, index: usize, before: Counts, now: Counts) -> bool {
        let has_stepped = zip(before.rows, now.rows).any(|(&before, &now)| {
            now != before && (before == 0 || u64::from(now) > u64::from(before).next_power_of_two())
        });
        if has_stepped && !self.sizer.fits(now.rows, self.max_memory) {
            return true;
        }
        if self.sizer.user_limit.is_some() || now.has_exited {
            return false;
        }
        let longest = self.max_memory as f64 / BYTES_PER_INSTRUCTION as f64;
        let longest = match index.checked_div(self.devices) {
            Some(round) => longest.min(FIRST_INSTRUCTIONS * GROWTH.powf(round as f64)),
            None => longest,
        };
        now.instructions as f64 > longest || has_stepped && self.is_cheapest(before, now, longest)
    }

    /// Whether no later end, up to the `longest`, is likely to cost less for each instruction.
    fn is_cheapest(&self, before: Counts, now: Counts, longest: f64) -> bool {
        let to_beat = self.sizer.cost(before.rows) / before.instructions as f64;
        let greatest = longest / now.instructions as f64;
        let mut rows = now.rows.to_vec();
        let mut scale = 1.0;
        while scale < greatest && self.sizer.fits(&rows, self.max_memory) {
            // The padded heights stay as they are until the first trace is full.
            let full_at =
                |air: usize| f64::from(rows[air].next_power_of_two()) / f64::from(now.rows[air]);
            let growing =
                (0..rows.len()).filter(|&air| now.rows[air] > 0 && !self.sizer.is_fixed(air));
            let Some(first) = growing.min_by(|&a, &b| full_at(a).total_cmp(&full_at(b))) else {
                break;
            };
            scale = full_at(first).min(greatest);
            if self.sizer.cost(&rows) / (scale * now.instructions as f64) < to_beat {
                return false;
            }
            rows[first] = rows[first].next_power_of_two() + 1;
        }
        true
    }
}
