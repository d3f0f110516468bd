//! Proving the traces of OpenVM's CPU chips.
//!
//! Those chips name `CpuBackend` in their types, so keys, traces and commitments keep that back
//! end's form, which has no room for anything on a device. The device keeps its own copies in
//! bounded caches (`device`), and rebuilds from the host's form whatever they have dropped.

mod chips;
mod device;
mod engine;
mod recent;
mod stages;
mod traces;

pub use device::HostTraceDevice;
pub(crate) use device::Native;
pub use engine::{HostTraceBuilder, HostTraceEngine, HostTraceError};
pub(crate) use traces::HostTraces;

/// Row-major traces in host memory, as OpenVM's CPU chips make them.
pub(crate) type Host = openvm_cpu_backend::CpuBackend<crate::SC>;
