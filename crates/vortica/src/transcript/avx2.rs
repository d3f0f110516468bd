//! One Poseidon2 permutation, with its 16 lanes across two AVX2 vectors of Montgomery words.

use std::{arch::x86_64::*, sync::LazyLock};

use bytemuck::cast;
use openvm_stark_backend::p3_field::{Field, PrimeCharacteristicRing, PrimeField32};
use openvm_stark_sdk::p3_baby_bear::{
    BABYBEAR_RC16_EXTERNAL_FINAL, BABYBEAR_RC16_EXTERNAL_INITIAL, BABYBEAR_RC16_INTERNAL,
};

use crate::field::{F, Fp};

type Lanes = [__m256i; 2];

const P: i32 = F::ORDER_U32 as i32;
/// mod 2^32
const P_INVERSE: i32 = 0x8800_0001_u32 as i32;

/// The internal layer's diagonal, as numerators over powers of two. Lane 0 is kept apart.
static DIAGONAL: LazyLock<Lanes> = LazyLock::new(|| {
    let numerators = [0, 1, 2, 1, 3, 4, -1, -3, -4, 1, 1, 1, 1, -1, -1, -1];
    let halvings = [0, 0, 0, 1, 0, 0, 1, 0, 0, 8, 2, 3, 27, 8, 4, 27];
    lanes(&std::array::from_fn(|i| {
        F::from_i32(numerators[i]) * F::from_u32(1 << halvings[i]).inverse()
    }))
});

#[inline]
fn lanes(values: &[F; 16]) -> Lanes {
    cast(values.map(Fp::from))
}

#[target_feature(enable = "avx2")]
fn add(a: __m256i, b: __m256i) -> __m256i {
    let sum = _mm256_add_epi32(a, b);
    _mm256_min_epu32(sum, _mm256_sub_epi32(sum, _mm256_set1_epi32(P)))
}

/// The signed Montgomery products of the even lanes, in the even lanes.
#[target_feature(enable = "avx2")]
fn even_products(a: __m256i, b: __m256i) -> __m256i {
    let wide = _mm256_mul_epi32(a, b);
    let multiple = _mm256_mul_epi32(wide, _mm256_set1_epi32(P_INVERSE));
    odd(_mm256_sub_epi64(
        wide,
        _mm256_mul_epi32(multiple, _mm256_set1_epi32(P)),
    ))
}

/// Moves the odd lanes to the even ones.
#[target_feature(enable = "avx2")]
fn odd(a: __m256i) -> __m256i {
    _mm256_srli_epi64::<32>(a)
}

/// Interleaves the even lanes of two vectors of signed values, and reduces them.
#[target_feature(enable = "avx2")]
fn interleave(even: __m256i, odd: __m256i) -> __m256i {
    let signed = _mm256_or_si256(even, _mm256_slli_epi64::<32>(odd));
    _mm256_min_epu32(signed, _mm256_add_epi32(signed, _mm256_set1_epi32(P)))
}

#[target_feature(enable = "avx2")]
fn sbox(x: __m256i) -> __m256i {
    let seventh = |x| {
        let square = even_products(x, x);
        even_products(even_products(square, x), even_products(square, square))
    };
    interleave(seventh(x), seventh(odd(x)))
}

/// For each lane: its right neighbour within four, the sum of the two, and the sum of the four.
#[target_feature(enable = "avx2")]
fn neighbours(x: __m256i) -> [__m256i; 3] {
    let right = _mm256_shuffle_epi32::<0b00_11_10_01>(x);
    let pairs = add(x, right);
    [
        right,
        pairs,
        add(pairs, _mm256_shuffle_epi32::<0b01_00_11_10>(pairs)),
    ]
}

/// For each place within four lanes, the sum over the four fours.
#[target_feature(enable = "avx2")]
fn sum_of_fours([low, high]: Lanes) -> __m256i {
    let halves = add(low, high);
    add(halves, _mm256_permute2x128_si256::<1>(halves, halves))
}

#[target_feature(enable = "avx2")]
fn external_layer([low, high]: Lanes) -> Lanes {
    let circulant = |x| {
        let [right, pairs, fours] = neighbours(x);
        add(fours, add(pairs, right))
    };
    let (low, high) = (circulant(low), circulant(high));
    let sums = sum_of_fours([low, high]);
    [add(low, sums), add(high, sums)]
}

#[target_feature(enable = "avx2")]
fn external_rounds(mut state: Lanes, constants: &[[F; 16]]) -> Lanes {
    for constants in constants.iter().map(lanes) {
        state = external_layer([
            sbox(add(state[0], constants[0])),
            sbox(add(state[1], constants[1])),
        ]);
    }
    state
}

#[target_feature(enable = "avx2")]
fn internal_rounds([mut low, mut high]: Lanes) -> Lanes {
    let first_lane = |x| F::from(Fp(_mm256_cvtsi256_si32(x) as u32));
    let spread = |x: F| _mm256_set1_epi32(Fp::from(x).0 as i32);
    let times = |a, b| interleave(even_products(a, b), even_products(odd(a), odd(b)));
    let diagonal = *DIAGONAL;
    let mut first = first_lane(low);
    for constant in BABYBEAR_RC16_INTERNAL {
        low = _mm256_blend_epi32::<1>(low, _mm256_setzero_si256());
        let rest = first_lane(neighbours(sum_of_fours([low, high]))[2]);
        let x = first + constant;
        let square = x.square();
        let seventh = (square * x) * square.square();
        first = rest - seventh;
        let sum = spread(rest + seventh);
        (low, high) = (
            add(times(low, diagonal[0]), sum),
            add(times(high, diagonal[1]), sum),
        );
    }
    [_mm256_blend_epi32::<1>(low, spread(first)), high]
}

#[target_feature(enable = "avx2")]
pub(super) fn permute(state: &mut [F; 16]) {
    let lanes = external_rounds(
        external_layer(lanes(state)),
        &BABYBEAR_RC16_EXTERNAL_INITIAL,
    );
    let lanes = external_rounds(internal_rounds(lanes), &BABYBEAR_RC16_EXTERNAL_FINAL);
    *state = cast::<_, [Fp; 16]>(lanes).map(F::from);
}
