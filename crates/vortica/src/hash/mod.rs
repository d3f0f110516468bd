//! The hash of a configuration: it sets the Merkle trees, the transcript and grinding.

mod bn254;
mod launch;
mod poseidon2;
mod sponges;
#[cfg(test)]
mod tests;

pub use bn254::Bn254Poseidon2;
pub(crate) use launch::{Node, Tree, grind};
use openvm_stark_backend::{FiatShamirTranscript, StarkProtocolConfig, SystemParams};
pub use poseidon2::Poseidon2;
pub(crate) use poseidon2::round_constants;
pub(crate) use sponges::{RATE, Sponges};

use crate::{
    field::{EF, F},
    runtime::Unit,
};

/// A hash that Vortica has kernels for. It cannot be implemented outside this crate.
#[allow(private_bounds, reason = "the private supertrait seals the trait")]
pub trait Hash:
    Kernels<<Self::Config as StarkProtocolConfig>::Digest, Self::Transcript>
    + Copy
    + Default
    + Send
    + Sync
    + 'static
{
    /// The stock configuration with this hash.
    type Config: StarkProtocolConfig<F = F, EF = EF>;
    /// The transcript of this hash, in its initial state by default.
    type Transcript: FiatShamirTranscript<Self::Config> + Default;

    /// The stock configuration for `params`.
    fn config(params: SystemParams) -> Self::Config;
}

pub(crate) type Digest<H> = <<H as Hash>::Config as StarkProtocolConfig>::Digest;

/// The device side of a hash.
pub(crate) trait Kernels<Digest, Transcript> {
    /// Whether its unit also has `merkle_fp64.cu` and `sponge.cu`.
    const HAS_LANE_KERNELS: bool = false;

    /// `merkle.cu`, after the functions that it needs from the hash.
    fn unit() -> &'static Unit;
    fn digest(node: Node) -> Digest;
    /// What the kernel's `sample_after` needs to know of the transcript.
    fn sponge(transcript: &Transcript) -> launch::Sponge;
}
