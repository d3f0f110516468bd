//! Verifying the proofs that a run is made of, as they arrive.
//!
//! This is the stock verifier with our Poseidon2, which uses AVX2 without a special build and is three times as fast.
//! A run's final proof is verified with nothing of ours.

use openvm_stark_backend::{
    StarkProtocolConfig, SystemParams,
    duplex_sponge::DuplexSponge,
    hasher::Hasher,
    keygen::types::MultiStarkVerifyingKey,
    p3_symmetric::{PaddingFreeSponge, TruncatedPermutation},
    proof::Proof,
    verifier::verify,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::EF;
use serde::{Serialize, de::DeserializeOwned};
use vortica::kernels::Permutation;

use crate::{Digest, Error, F, SC, error::caught, wire};

/// OpenVM's config with another implementation of its hash.
#[derive(Clone)]
struct QuickConfig {
    params: SystemParams,
    hasher: <Self as StarkProtocolConfig>::Hasher,
}

impl StarkProtocolConfig for QuickConfig {
    type F = F;
    type EF = EF;
    type Digest = Digest;
    type Hasher = Hasher<
        F,
        Digest,
        PaddingFreeSponge<Permutation, 16, 8, 8>,
        TruncatedPermutation<Permutation, 2, 8, 16>,
    >;

    fn params(&self) -> &SystemParams {
        &self.params
    }

    fn hasher(&self) -> &Self::Hasher {
        &self.hasher
    }
}

/// Verifies proofs under one key.
pub(crate) struct PartVerifier {
    config: QuickConfig,
    vk: MultiStarkVerifyingKey<QuickConfig>,
}

impl PartVerifier {
    pub fn new(vk: &MultiStarkVerifyingKey<SC>) -> Result<Self, Error> {
        let hasher = Hasher::new(
            PaddingFreeSponge::new(Permutation),
            TruncatedPermutation::new(Permutation),
        );
        Ok(Self {
            config: QuickConfig {
                params: vk.inner.params.clone(),
                hasher,
            },
            vk: retyped(vk)?,
        })
    }

    pub fn verify(&self, proof: &Proof<SC>) -> Result<(), Error> {
        let (proof, mut transcript) = (
            retyped(proof)?,
            DuplexSponge::<F, _, 16, 8>::from(Permutation),
        );
        caught(|| verify(&self.config, &self.vk, &proof, &mut transcript))
            .map_err(Error::InvalidProofMade)
    }
}

/// The same value under the other config, whose types have the same encoding.
fn retyped<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, Error> {
    bitcode::deserialize(&wire::encode(value)?)
        .map_err(|cause| Error::InvalidProofMade(cause.to_string()))
}
