//! The hashes that a proof can use.

use openvm_stark_backend::{FiatShamirTranscript, StarkProtocolConfig};
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2 as bn254, baby_bear_poseidon2 as baby_bear,
};
use serde::{Serialize, de::DeserializeOwned};
use vortica_testkit::Stock;

use crate::prelude::{EF, F};

/// A hash, with its configuration and its transcript.
pub trait GpuHashScheme: Copy + Send + Sync + 'static {
    /// The stock configuration.
    type SC: StarkProtocolConfig<F = F, EF = EF, Digest = Self::Digest> + Stock;
    /// A Merkle root.
    type Digest: Copy + PartialEq + Send + Sync + Serialize + DeserializeOwned + 'static;
    /// The transcript, which stays on the host.
    type Transcript: FiatShamirTranscript<Self::SC> + Default + 'static;
    /// Vortica's name for the hash.
    type Hash: vortica::Hash<Config = Self::SC, Transcript = Self::Transcript>;
}

/// The hash of app and aggregation proofs.
#[derive(Clone, Copy, Debug, Default)]
pub struct BabyBearPoseidon2HashScheme;

impl GpuHashScheme for BabyBearPoseidon2HashScheme {
    type SC = baby_bear::BabyBearPoseidon2Config;
    type Digest = baby_bear::Digest;
    type Transcript = vortica::Transcript;
    type Hash = vortica::Poseidon2;
}

/// The hash of [`GpuBackend`](crate::GpuBackend).
pub type DefaultHashScheme = BabyBearPoseidon2HashScheme;

/// The hash of the root proof.
#[derive(Clone, Copy, Debug, Default)]
pub struct BabyBearBn254Poseidon2HashScheme;

impl GpuHashScheme for BabyBearBn254Poseidon2HashScheme {
    type SC = bn254::BabyBearBn254Poseidon2Config;
    type Digest = bn254::Digest;
    type Transcript = vortica::Bn254Transcript;
    type Hash = vortica::Bn254Poseidon2;
}
