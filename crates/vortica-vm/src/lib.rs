//! Executes OpenVM programs, proves them with Vortica, and aggregates the proofs.
//!
//! A [`Config`] gives the [`Keys`], and a [`Prover`] with those turns a [`Program`] and its [`Input`]
//! into an [`AppProof`] or a [`StarkProof`]. Keys and proofs are OpenVM's own, in the file formats of
//! `openvm-sdk`.
//!
//! The entry points take no type parameters, so that OpenVM's large generic machine is compiled
//! once, here. OpenVM panics on some faulty programs and configs; those panics are caught and
//! returned as [`Error`]s, though the process's panic hook still sees them.

mod cache;
mod config;
mod device;
mod error;
mod file_kinds;
mod files;
mod input;
mod keys;
mod openvm;
mod program;
mod proof;
mod prover;
mod threads;
mod verifier;
mod wire;

pub use config::Config;
pub use device::{DeviceRequest, DeviceUsed};
pub use error::Error;
pub use files::OutputFile;
#[doc(hidden)]
pub use files::{Readers, create_folder};
pub use input::Input;
pub use keys::{Baseline, KeyFile, KeyKind, Keys, security::min_security_bits};
pub use program::{ExeCommit, Program};
pub use proof::{AppProof, StarkProof};
#[doc(hidden)]
pub use prover::comparison;
#[doc(hidden)]
pub use prover::host_steps;
pub use prover::{AirSize, Execution, ExecutorUsed, Progress, Proved, Prover, RunStats};
pub use verifier::{AppVerifier, StarkVerifier, Statement, verify_app, verify_stark};
pub use vortica_runtime::{Arity, Cancellation, ErrorKind, StepTimes, Threads, panic_message};

use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine, Digest, F,
};

/// The stock prover and verifier.
type StockEngine = BabyBearPoseidon2CpuEngine;
