//! A GPU prover for SWIRL, the proof system of OpenVM.
//!
//! [`BabyBearPoseidon2Engine`] is a `StarkEngine` of `openvm-stark-backend`: make keys, transport
//! them and the traces, and prove, as with any other. Its proofs equal the reference prover's byte
//! for byte, given the smallest grinding witnesses. [`BabyBearBn254Poseidon2Engine`] is the same with
//! the hash of the root proof.
//!
//! Each stage of the protocol has a folder with its driver and its kernels. `mod.rs` follows the
//! protocol, and `launch.rs` holds the grids and the parameter structs.

// Arithmetic.
mod field;
mod hash;
mod ntt;
mod poly;
mod stack;
mod transcript;

// Before the first launch.
mod check;
mod key;
mod plan;

// The protocol, in order.
mod commit;

mod gkr;
mod padding;

mod zerocheck;

mod reduction;

mod whir;

// What runs it.
mod backend;
mod channel;
mod diagnose;
mod engine;
mod error;
mod kernel_file;
#[doc(hidden)]
pub mod kernels;
mod matrix;
mod options;
#[cfg(test)]
mod probe;
mod program;
mod runtime;
mod shared_memory;
#[doc(hidden)]
pub mod versions;

pub use backend::Backend;
pub use commit::Commitment;
pub use diagnose::{BrokenConstraint, Diagnosis, Occurrence, Place, UnbalancedMessage};
pub use engine::{BabyBearBn254Poseidon2Engine, BabyBearPoseidon2Engine, Engine, Prover};
pub use error::Error;
use error::Result;
pub use hash::{Bn254Poseidon2, Hash, Poseidon2};
pub use key::PreparedAir;
pub use matrix::Matrix;
pub use options::{DeviceChoice, GeneratedKernels, Options, Tuning};
pub use transcript::{Bn254Transcript, Transcript};
pub use vortica_device as device;
