//! Executes OpenVM programs, proves them with Vortica, and aggregates the proofs.
//!
//! A [`Config`] gives the [`Keys`], and a [`Prover`] with those turns a [`Program`] and its [`Input`]
//! into an [`AppProof`] or a [`StarkProof`]. Keys and proofs are OpenVM's own, in the file formats of
//! `openvm-sdk`.
//!
//! The entry points take no type parameters, so that OpenVM's large generic machine is compiled
//! once, here. OpenVM panics on some faulty programs and configs; those panics are caught and
//! returned as [`Error`]s, though the process's panic hook still sees them.

mod config;
mod device;
mod error;
mod files;
#[cfg(feature = "host-traces")]
mod host;
mod input;
mod keys;
mod program;
mod proof;
mod prover;
mod verifier;

pub use config::Config;
pub use device::{DeviceRequest, DeviceUsed};
pub use error::{Error, panic_message};
pub use files::OutputFile;
#[cfg(feature = "host-traces")]
pub use host::{HostTraceBuilder, HostTraceDevice, HostTraceEngine, HostTraceError};
pub use input::Input;
pub use keys::{Baseline, KeyFile, KeyKind, Keys};
pub use program::{ExeCommit, Program};
pub use proof::{AppProof, StarkProof};
pub use prover::{Arity, Progress, Proved, Prover, RunStats, Threads};
#[doc(hidden)]
pub use prover::{split, traces};
pub use verifier::{Statement, verify_app, verify_stark};

use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine, Digest, EF, F,
};

/// The stock prover and verifier.
type StockEngine = BabyBearPoseidon2CpuEngine;
