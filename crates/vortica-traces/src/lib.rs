//! Kernels that make the traces of OpenVM's segments and aggregation circuits. Each is written from its AIR, and equals
//! the trace that OpenVM makes on the CPU up to the order of its rows.
//!
//! | Module | Has |
//! |---|---|
//! | `segment` | The registry, [`SegmentTracer`], which finds a tracer for each AIR and runs them in turn |
//! | `airs` | RV32IM, hints, 256-bit integers, Keccak, SHA-2, the program, the connector and the lookup tables |
//! | `modular` | Modular, Fp2 and Weierstrass arithmetic, from each AIR's field expression |
//! | `deferrals` | A guest's calls of deferral circuits, and the outputs that it reads |
//! | `memory` | The boundary and the Merkle tree of the guest's memory |
//! | `recursion` | The circuit that verifies proofs: [`VerifierTracer`] |
//! | `poseidon2` | The permutations that any of those three looks up |
//! | `lookups`, `accesses.cuh`, `row.cuh` | What AIRs share: counting lookups, showing accesses, and writing columns |
//!
//! The crate is unstable: it changes as OpenVM's AIRs do.

mod airs;
mod context;
mod deferrals;
mod lookups;
mod memory;
mod modular;
mod poseidon2;
mod recursion;
mod segment;

pub use context::{AirTrace, Allocate, Context, HostTrace, Trace};
pub use lookups::Lookups;
pub use memory::{MemoryTracer, MemoryTraces, Page, PageId};
pub use modular::ModularTracer;
pub use recursion::{VerifierError, VerifierInput, VerifierTracer, without_openings};
pub use segment::{SegmentRecords, SegmentTracer, SegmentTraces};
use vortica_device::Source;

/// The sources of all kernels, to compile them ahead of time.
pub fn sources() -> Result<Vec<Source>, vortica::Error> {
    let fixed = airs::Unit::ALL.map(airs::Unit::source);
    fixed
        .into_iter()
        .chain([
            deferrals::source(),
            memory::source(),
            modular::source(),
            poseidon2::source(),
            recursion::source(),
        ])
        .collect()
}
