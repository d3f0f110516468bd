//! Poseidon2 on the host.
//!
//! The transcript absorbs one block for each column of every trace, one after another, while the
//! device waits. So the latency of a single permutation matters.

use openvm_stark_backend::p3_symmetric;
use openvm_stark_sdk::config::baby_bear_poseidon2::poseidon2_perm;

use crate::field::F;

/// The permutation of [`crate::Poseidon2`], with AVX2 where the processor has it.
#[derive(Clone, Copy, Debug)]
pub struct Permutation;

impl p3_symmetric::Permutation<[F; 16]> for Permutation {
    fn permute_mut(&self, state: &mut [F; 16]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { super::avx2::permute(state) };
        }
        poseidon2_perm().permute_mut(state);
    }
}

impl p3_symmetric::CryptographicPermutation<[F; 16]> for Permutation {}

#[cfg(test)]
mod tests {
    use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
    use p3_symmetric::Permutation as _;

    use super::*;
    use crate::field::Fp;

    #[test]
    fn equals_the_stock_permutation() {
        for start in [F::ZERO, F::ONE, F::NEG_ONE, F::from(Fp(1)), -F::from(Fp(1))] {
            let mut state = [start; 16];
            for _ in 0..10_000 {
                let expected = poseidon2_perm().permute(state);
                Permutation.permute_mut(&mut state);
                assert_eq!(state, expected);
            }
        }
    }
}
