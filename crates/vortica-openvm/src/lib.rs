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
mod children;
mod circuits;
mod config;
mod error;
pub mod evm;
mod exe_commit;
pub mod files;
pub mod guest;
mod input;
mod keys;
mod layout;
mod once_map;
mod program;
mod proof;
mod run;
mod segmentation;
mod verifier;
pub mod wire;

pub use children::{AccumulatorPath, Child, Children, Claim, MAX_CHILDREN};
pub use circuits::{Arity, ChildKind, Circuit, ProofKind, ROOT_VERIFIER};
pub use config::{Config, min_security_bits};
pub use error::{Error, Step};
pub use exe_commit::ExeCommit;
pub use files::{KeyKind, OutputFile};
pub use input::Input;
pub use keys::{Baseline, KeyFile, Keys, read_commits};
pub use layout::Layout;
pub use once_map::OnceMap;
pub use openvm_continuations::RootSC;
pub use openvm_sdk::types::AppExecutionCommit;
pub use openvm_stark_sdk::config::baby_bear_poseidon2::{BabyBearPoseidon2Config as SC, Digest, F};
pub use program::{Decoded, ExecutorUsed, Program};
pub use proof::{AppProof, EvmProof, RootProof, StarkProof};
pub use run::{Prints, Run};
pub use segmentation::{
    AirSize, Cutter, Execution, HostSeconds, SegmentSizer, SegmentSpec, Segmenter, TRACE_PART,
    most_instructions, proving_seconds,
};
pub use verifier::{AppVerifier, RootVerifier, StarkVerifier, Statement};

/// The stock prover and verifier.
pub type StockEngine = openvm_stark_sdk::config::baby_bear_poseidon2::BabyBearPoseidon2CpuEngine;
/// The stock prover and verifier of root proofs.
pub type StockRootEngine =
    openvm_stark_sdk::config::baby_bear_bn254_poseidon2::BabyBearBn254Poseidon2CpuEngine;
