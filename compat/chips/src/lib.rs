//! Traces on the card, for `vortica-vm`: OpenVM's GPU chips, and those of `vortica-traces` in place of the
//! slow ones. It is unstable, and changes as OpenVM's chips do.
//!
//! Its feature `allocator` sets the process's allocator; `pinned` says why.

#[cfg(feature = "allocator")]
mod allocator;
mod arenas;
mod chips;
mod pinned;
mod pool;
mod traces;

pub use traces::GpuTraces;
