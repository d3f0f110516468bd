//! Poseidon2 over BN254.

use itertools::{Itertools, chain};
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::{
    baby_bear_bn254_poseidon2::{BabyBearBn254Poseidon2Config, Digest},
    bn254_poseidon2::{
        Poseidon2Bn254Constants, default_bn254_poseidon2_width2_constants,
        default_bn254_poseidon2_width3_constants,
    },
};

use super::{Hash, Kernels, Node, launch};
use crate::{
    Bn254Transcript,
    field::bn254::{self, from_montgomery, integer_words, to_montgomery},
    ntt,
    runtime::{Unit, kernel_file},
};

/// Poseidon2 over the scalar field of BN254, the hash of OpenVM's root proof.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bn254Poseidon2;

impl Hash for Bn254Poseidon2 {
    type Config = BabyBearBn254Poseidon2Config;
    type Transcript = Bn254Transcript;

    fn config(params: SystemParams) -> Self::Config {
        BabyBearBn254Poseidon2Config::default_from_params(params)
    }
}

impl Kernels<Digest, Bn254Transcript> for Bn254Poseidon2 {
    fn unit() -> &'static Unit {
        static UNIT: Unit = Unit {
            name: "merkle_bn254",
            definitions: || {
                launch::definitions()
                    + &table("SPONGE", default_bn254_poseidon2_width3_constants())
                    + &table("COMPRESSION", default_bn254_poseidon2_width2_constants())
            },
            files: &[
                ntt::CODEWORD_SOURCE,
                bn254::SOURCE,
                kernel_file!("hash/bn254.cuh"),
                kernel_file!("hash/merkle.cu"),
            ],
        };
        &UNIT
    }

    fn digest(node: Node) -> Digest {
        [from_montgomery(node.words)]
    }

    fn sponge(transcript: &Bn254Transcript) -> launch::Sponge {
        let (lanes, filling, digits) = transcript.state();
        let mut words = launch::Sponge::default();
        words[..24].copy_from_slice(lanes.map(integer_words).as_flattened());
        words[24] = filling as u32;
        words[25] = digits as u32;
        words
    }
}

/// A macro that lists the constant of each S-box, in order.
fn table<const WIDTH: usize>(name: &str, rounds: &Poseidon2Bn254Constants<WIDTH>) -> String {
    let constants = chain!(
        rounds.initial_external_rc().as_flattened(),
        rounds.internal_rc(),
        rounds.terminal_external_rc().as_flattened(),
    );
    let words = constants
        .flat_map(|&constant| to_montgomery(constant))
        .join("u, ");
    format!("#define {name}_WORDS {words}u\n")
}
