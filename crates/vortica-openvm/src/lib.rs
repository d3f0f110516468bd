//! What OpenVM fixes and needs no device: its files, its keys, its verifier, and where a run may be cut.
//!
//! A [`Config`] gives the [`Keys`]. Under those, a [`Segmenter`] executes a [`Run`] and cuts it into segments, and an
//! [`AppVerifier`] or a [`StarkVerifier`] checks its proof. Keys and proofs are OpenVM's own, in the file formats of
//! `openvm-sdk`.
//!
//! OpenVM panics on some faulty programs and configs. Those panics are caught and returned as [`Error`]s, though the
//! process's panic hook still sees them.

mod cache;
pub mod calls;
pub mod checkpoint;
mod circuits;
mod config;
mod error;
mod exe_commit;
pub mod files;
pub mod guest;
mod input;
mod keys;
mod layout;
mod program;
mod proof;
mod run;
mod segmentation;
mod verifier;
pub mod wire;

pub use circuits::{Arity, Circuit, ProofKind};
pub use config::{Config, min_security_bits};
pub use error::{Error, Step};
pub use exe_commit::ExeCommit;
pub use files::{KeyKind, OutputFile};
pub use input::Input;
pub use keys::{Baseline, KeyFile, Keys};
pub use layout::Layout;
pub use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, Digest, F};
pub use program::{Decoded, ExecutorUsed, Program};
pub use proof::{AppProof, StarkProof};
pub use run::{Prints, Run};
pub use segmentation::{
    AirSize, Cutter, Execution, HostSeconds, SegmentSizer, SegmentSpec, Segmenter, TRACE_PART,
    most_instructions, proving_seconds,
};
pub use verifier::{AppVerifier, StarkVerifier, Statement};

/// The stock prover and verifier.
pub type StockEngine = openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2CpuEngine;
