//! Proves OpenVM programs with Vortica: execution, traces, proofs and aggregation, all at once.
//!
//! A program on `openvm-sdk` uses a [`GpuProver`], which takes the SDK's config, executable and input, and returns
//! its types. `examples/prove.rs` is a whole program, and `docs/library.md` has the set-up.
//!
//! Under it, and under the command and the service, is one [`Client`], whose workers are in this process, in its
//! children or on NATS. Only what the manual shows is a stable interface.

mod client;
mod gpu_prover;
mod stats;

pub use client::{Client, Control, Source, execute};
pub use gpu_prover::GpuProver;
pub use stats::{Proved, RunStats};
pub use vortica_openvm::Error;
