//! The preflight: executing a segment again, for the records that its traces are made from.

mod arenas;
mod pinned;
mod preflight;

pub use arenas::{ArenaShapes, Arenas};
pub use pinned::{PinnedArenas, PinnedBuffers};
pub use preflight::{Preflight, Records};
