//! Poseidon2 over BabyBear.

use itertools::Itertools;
use openvm_stark_backend::{SystemParams, p3_field::PrimeField32};
use openvm_stark_sdk::{
    config::baby_bear_poseidon2::{BabyBearPoseidon2Config, Digest},
    p3_baby_bear::{
        BABYBEAR_RC16_EXTERNAL_FINAL, BABYBEAR_RC16_EXTERNAL_INITIAL, BABYBEAR_RC16_INTERNAL,
    },
};

use super::{Hash, Kernels, Node, launch};
use crate::{
    Transcript,
    field::{F, Fp},
    ntt,
    runtime::{Unit, kernel_file},
};

/// Poseidon2 of width 16 over BabyBear, the hash of OpenVM's app and aggregation proofs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Poseidon2;

impl Hash for Poseidon2 {
    type Config = BabyBearPoseidon2Config;
    type Transcript = Transcript;

    fn config(params: SystemParams) -> Self::Config {
        BabyBearPoseidon2Config::default_from_params(params)
    }
}

impl Kernels<Digest, Transcript> for Poseidon2 {
    fn unit() -> &'static Unit {
        static UNIT: Unit = Unit {
            name: "merkle_poseidon2",
            definitions: || launch::definitions() + &round_constants(),
            files: &[
                ntt::CODEWORD_SOURCE,
                kernel_file!("hash/poseidon2.cuh"),
                kernel_file!("hash/merkle.cu"),
            ],
        };
        &UNIT
    }

    fn digest(node: Node) -> Digest {
        node.words.map(|word| Fp(word).into())
    }

    fn sponge(transcript: &Transcript) -> launch::Sponge {
        let (lanes, next) = transcript.state();
        let mut words = launch::Sponge::default();
        words[..lanes.len()].copy_from_slice(&lanes.map(|lane| Fp::from(lane).0));
        words[lanes.len()] = next as u32;
        words
    }
}

pub(crate) fn round_constants() -> String {
    let table = |name: &str, constants: &[F]| {
        let less_p = |&constant: &F| Fp::from(constant).0.wrapping_sub(F::ORDER_U32);
        let words = constants.iter().map(less_p).join("u, ");
        format!("__constant__ u32 {name}[] = {{{words}u}};\n")
    };
    let external = [BABYBEAR_RC16_EXTERNAL_INITIAL, BABYBEAR_RC16_EXTERNAL_FINAL];
    table("EXTERNAL_CONSTANTS", external.as_flattened().as_flattened())
        + &table("INTERNAL_CONSTANTS", &BABYBEAR_RC16_INTERNAL)
}
