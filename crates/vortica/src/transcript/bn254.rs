//! The transcript over BN254.

use openvm_stark_backend::{
    FiatShamirTranscript,
    p3_field::{PrimeCharacteristicRing, PrimeField32},
};
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2::{BabyBearBn254Poseidon2Config as Config, Digest, Transcript},
    bn254_poseidon2::default_bn254_poseidon2_width3,
};

use super::grind_on_host;
use crate::field::{F, bn254::Fr};

/// The transcript of [`crate::Bn254Poseidon2`]: the stock one, with the smallest witnesses.
#[derive(Clone, Debug)]
pub struct Bn254Transcript(Transcript);

impl Default for Bn254Transcript {
    fn default() -> Self {
        Self(default_bn254_poseidon2_width3().into())
    }
}

impl Bn254Transcript {
    /// The sponge's lanes, the one that it is filling, and how many values that holds so far.
    pub(crate) fn state(&self) -> ([Fr; 3], usize, usize) {
        let mut lanes = *self.0.sponge_state();
        let filling = self.0.absorb_idx();
        let digits = self.0.observe_buf();
        let places = Fr::from_u32(1 << 31).powers();
        lanes[filling] = digits
            .iter()
            .zip(places)
            .map(|(digit, place)| Fr::from_u32(digit.as_canonical_u32()) * place)
            .sum();
        (lanes, filling, digits.len())
    }
}

impl FiatShamirTranscript<Config> for Bn254Transcript {
    fn observe(&mut self, value: F) {
        self.0.observe(value);
    }

    fn sample(&mut self) -> F {
        self.0.sample()
    }

    fn observe_commit(&mut self, digest: Digest) {
        FiatShamirTranscript::<Config>::observe_commit(&mut self.0, digest);
    }

    fn grind(&mut self, bits: usize) -> F {
        grind_on_host(self, bits)
    }
}
