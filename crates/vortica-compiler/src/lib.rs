//! Compiles the constraints and interactions of an AIR into programs for a GPU.
//!
//! [`Air::new`] simplifies the key's DAG once. From it come two kinds of program, each a list of
//! independent [`Chunk`]s:
//!
//! - [`Air::sums`]: the weighted sums that the zerocheck evaluates, one for the constraints and
//!   two for LogUp.
//! - [`Air::fractions`]: the numerator and denominator of each interaction, for the input layer
//!   of GKR.
//!
//! A chunk is straight-line code. It becomes [`Bytecode`] for an interpreter, or CUDA source
//! ([`Chunk::to_cuda`]) against a machine type that the caller supplies. Everything here is a pure
//! function of the key.
//!
//! Vortica's own interpreter runs a fused form of the chunks, its later rounds a regrouped form of the
//! sums, and its GKR linear forms of the interactions. Those are hidden here, since they change with the prover.

mod affine;
mod air;
mod bytecode;
mod chunk;
mod cluster;
mod collapse;
mod cuda;
mod factor;
mod forms;
mod fused;
mod graph;
mod import;
mod place;
mod registers;
mod regroup;
mod rewrite;
mod shorten;
#[cfg(test)]
mod tests;
mod trilinear;
mod weights;

pub use air::{Air, Channel, Class, Error, Round, Variables};
pub use bytecode::{Bytecode, Instruction};
pub use chunk::Chunk;
use openvm_stark_backend::p3_field::PrimeField32;
use openvm_stark_sdk::config::baby_bear_poseidon2::{EF, F};
// What the prover runs. These change as it does.
#[doc(hidden)]
pub use {
    air::InteractionSizes,
    forms::{Form, Forms, Multiple},
    fused::{FusedCode, FusedInstruction},
    regroup::Regrouping,
};

/// The word that holds `value` on the device: its Montgomery form.
fn word(value: F) -> u32 {
    value.to_unique_u32()
}
