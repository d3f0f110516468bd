//! The backend's own verifiers. An engine's `verify` takes that engine's transcript, so it cannot show that this is the backend's.

use openvm_stark_backend::{
    StarkEngine, StarkProtocolConfig, keygen::types::MultiStarkVerifyingKey, proof::Proof,
    verifier::VerifierError,
};
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2::{BabyBearBn254Poseidon2Config, BabyBearBn254Poseidon2CpuEngine},
    baby_bear_poseidon2::{BabyBearPoseidon2CpuEngine, BabyBearPoseidon2RefEngine},
};

use crate::{Config, F};

/// A configuration that the backend has engines for.
pub trait Stock: StarkProtocolConfig<F = F> {
    /// Verifies `proof` with each transcript that those engines have.
    fn verify(
        vk: &MultiStarkVerifyingKey<Self>,
        proof: &Proof<Self>,
    ) -> Result<(), VerifierError<Self::EF>>;
}

impl Stock for Config {
    fn verify(
        vk: &MultiStarkVerifyingKey<Self>,
        proof: &Proof<Self>,
    ) -> Result<(), VerifierError<Self::EF>> {
        <BabyBearPoseidon2RefEngine>::new(vk.inner.params.clone()).verify(vk, proof)?;
        <BabyBearPoseidon2CpuEngine>::new(vk.inner.params.clone()).verify(vk, proof)
    }
}

impl Stock for BabyBearBn254Poseidon2Config {
    fn verify(
        vk: &MultiStarkVerifyingKey<Self>,
        proof: &Proof<Self>,
    ) -> Result<(), VerifierError<Self::EF>> {
        <BabyBearBn254Poseidon2CpuEngine>::new(vk.inner.params.clone()).verify(vk, proof)
    }
}
