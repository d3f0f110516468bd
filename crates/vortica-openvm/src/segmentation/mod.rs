//! Cutting a run into segments.
//!
//! The [`Segmenter`] drives the metered execution (`metered`), whose rows are counted by AIR (`counter`). The
//! [`Cutter`] ends a segment by those counts alone, within the limits that the [`SegmentSizer`] knows.

mod counter;
mod cuts;
mod leaf;
mod metered;
mod segmenter;
mod sizer;
mod summary;

pub use cuts::{BYTES_PER_INSTRUCTION, Cutter};
pub use segmenter::{SegmentSpec, Segmenter};
pub use sizer::SegmentSizer;
pub use summary::{AirSize, Execution};
