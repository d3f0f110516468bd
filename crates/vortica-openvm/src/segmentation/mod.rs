//! Cutting a run into segments.
//!
//! The [`Segmenter`] drives the metered execution (`metered`), whose rows are counted by AIR (`counter`). The
//! [`Cutter`] ends a segment by those counts alone, within the limits that the [`SegmentSizer`] knows, and soon
//! enough that no card waits for it (`pace`).

mod cost;
mod counter;
mod cuts;
mod leaf;
mod metered;
mod pace;
mod segmenter;
mod sizer;
mod summary;

pub use cost::{HostSeconds, proving_seconds};
pub use cuts::{Cutter, most_instructions};
pub use segmenter::{SegmentSpec, Segmenter};
pub use sizer::{SegmentSizer, TRACE_PART};
pub use summary::{AirSize, Execution};
