//! Executes OpenVM programs and proves them with Vortica.
//!
//! OpenVM's CPU chips make the traces, and the [`HostTraceEngine`] uploads and proves them. Proofs
//! are OpenVM's own app proofs, in the file format of `openvm-sdk`.
//!
//! The entry points take no type parameters, so that OpenVM's large generic machine is compiled
//! once, here. OpenVM panics on some faulty programs and configs; those panics are caught and
//! returned as [`Error`]s, though the process's panic hook still sees them.

mod config;
mod device;
mod engine;
mod error;
mod files;
mod input;
mod machine;
mod program;
mod proof;
mod prover;
mod verifier;

pub use config::Config;
pub use device::{DeviceRequest, DeviceUsed};
pub use engine::{HostTraceBuilder, HostTraceDevice, HostTraceEngine, HostTraceError};
pub use error::{Error, panic_message};
pub use files::OutputFile;
pub use input::Input;
pub use program::{ExeCommit, Program};
pub use proof::AppProof;
pub use prover::{AppProver, Progress, ProvedRun};
pub use verifier::{Statement, verify_app};

use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine, Digest, F,
};

/// Row-major traces in host memory, as OpenVM's CPU chips make them.
type Host = openvm_cpu_backend::CpuBackend<SC>;
/// The stock prover and verifier.
type StockEngine = BabyBearPoseidon2CpuEngine;
