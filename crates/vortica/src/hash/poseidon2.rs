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
    const HAS_LANE_KERNELS: bool = true;

    fn unit() -> &'static Unit {
        static UNIT: Unit = Unit {
            name: "merkle_poseidon2",
            definitions: || launch::definitions() + &round_constants() + &constants_as_doubles(),
            files: &[
                ntt::CODEWORD_SOURCE,
                kernel_file!("hash/poseidon2.cuh"),
                kernel_file!("hash/merkle.cu"),
                kernel_file!("hash/poseidon2_fp64.cuh"),
                kernel_file!("hash/merkle_fp64.cu"),
                kernel_file!("hash/sponge.cu"),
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

/// The round constants in Montgomery form, less p.
pub(crate) fn round_constants() -> String {
    constant_tables("u32", "CONSTANTS", |constant| {
        format!("{}u", Fp::from(constant).0.wrapping_sub(F::ORDER_U32))
    })
}

/// The round constants as the integers of least magnitude.
fn constants_as_doubles() -> String {
    constant_tables("double", "DOUBLES", |constant| {
        let value = constant.as_canonical_u32();
        let order = F::ORDER_U32;
        let shift = if value > order / 2 { order } else { 0 };
        format!("{}.0", i64::from(value) - i64::from(shift))
    })
}

/// The arrays `EXTERNAL_name` and `INTERNAL_name`.
fn constant_tables(cpp_type: &str, name: &str, literal: fn(F) -> String) -> String {
    let table = |rounds: &str, constants: &[F]| {
        let values = constants.iter().copied().map(literal).join(", ");
        format!("__constant__ {cpp_type} {rounds}_{name}[] = {{{values}}};\n")
    };
    let external = [BABYBEAR_RC16_EXTERNAL_INITIAL, BABYBEAR_RC16_EXTERNAL_FINAL];
    table("EXTERNAL", external.as_flattened().as_flattened())
        + &table("INTERNAL", &BABYBEAR_RC16_INTERNAL)
}
