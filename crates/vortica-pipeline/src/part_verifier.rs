//! Verifying the proofs that a run is made of, as they arrive.
//!
//! This is the stock verifier with our Poseidon2, which uses AVX2 without a special build and is three times as fast.
//! A run's final proof is verified with nothing of ours.

use std::sync::Arc;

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
use vortica_openvm::{Circuit, Digest, Error, F, Keys, OnceMap, SC, calls::caught, wire};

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

/// Verifies the proof of any job under one config's keys.
pub struct PartVerifier {
    keys: Arc<Keys>,
    /// The verifying key of each circuit, made on first use.
    retyped: OnceMap<Circuit, Arc<MultiStarkVerifyingKey<QuickConfig>>>,
}

impl PartVerifier {
    /// Makes no key yet.
    pub fn new(keys: Arc<Keys>) -> Self {
        let retyped = Default::default();
        Self { keys, retyped }
    }

    /// Fails unless `proof` is valid under the key of `circuit`.
    pub fn verify(&self, circuit: Circuit, proof: &Proof<SC>) -> Result<(), Error> {
        let make = || retyped(&self.keys.verifying(circuit)?);
        let vk = self.retyped.get_or_make(circuit, make)?;
        let sponge = PaddingFreeSponge::new(Permutation);
        let config = QuickConfig {
            params: vk.inner.params.clone(),
            hasher: Hasher::new(sponge, TruncatedPermutation::new(Permutation)),
        };
        let proof = retyped(proof)?;
        let mut transcript = DuplexSponge::<F, _, 16, 8>::from(Permutation);
        caught(|| verify(&config, &vk, &proof, &mut transcript)).map_err(Error::InvalidProofMade)
    }
}

/// A key or a proof under [`QuickConfig`], whose types have the same encoding.
fn retyped<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, Error> {
    bitcode::deserialize(&wire::encode(value)?)
        .map_err(|cause| Error::InvalidProofMade(cause.to_string()))
}
