//! Kernels that make the traces of some of OpenVM's AIRs. Each is written from its AIR, and equals the
//! trace of OpenVM's CPU chip up to the order of its rows.
//!
//! | Type | AIRs | Why not OpenVM's chip |
//! |---|---|---|
//! | [`MemoryTracer`] | Boundary, Merkle, Poseidon2 | That one uploads and hashes the whole address space |
//! | [`ModularTracer`] | Modular, Fp2 and Weierstrass | That one runs on the host |
//!
//! The crate serves `vortica-gpu`, and is unstable: it changes as OpenVM's AIRs do.

mod context;
mod memory;
mod modular;

pub use context::{Allocate, Context, Trace};
pub use memory::{MemoryTracer, MemoryTraces, Page, PageId};
pub use modular::{Lookups, ModularTracer};
use vortica_device::Source;

/// The sources of all kernels, to compile them ahead of time.
pub fn sources() -> Result<[Source; 2], vortica::Error> {
    Ok([memory::source()?, modular::source()?])
}
