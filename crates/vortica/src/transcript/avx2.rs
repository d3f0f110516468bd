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
/// mod 2^64, and mod 2^32
const P_INVERSE_64: i64 = 0x383f_ffff_8800_0001_u64 as i64;
const P_INVERSE: i32 = P_INVERSE_64 as i32;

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

/// The signed Montgomery products of the even lanes, in the even lanes, from their `wide` products. They wait less
/// for `a` than for `b`.
#[target_feature(enable = "avx2")]
fn reduce(wide: __m256i, a: __m256i, b: __m256i) -> __m256i {
    let multiple = _mm256_mul_epu32(a, _mm256_mul_epu32(b, _mm256_set1_epi32(P_INVERSE)));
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

/// (x + `constant`)^7, by way of a signed sum.
#[target_feature(enable = "avx2")]
fn sbox(x: __m256i, constant: __m256i) -> __m256i {
    let x = _mm256_add_epi32(x, _mm256_sub_epi32(constant, _mm256_set1_epi32(P)));
    let product = |a, b| reduce(_mm256_mul_epi32(a, b), a, b);
    let seventh = |x| {
        let square = product(x, x);
        product(product(square, square), product(square, x))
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
    let low = circulant(low);
    let high = circulant(high);
    let sums = sum_of_fours([low, high]);
    [add(low, sums), add(high, sums)]
}

#[target_feature(enable = "avx2")]
fn external_rounds(mut state: Lanes, constants: &[[F; 16]]) -> Lanes {
    for constants in constants.iter().map(lanes) {
        state = external_layer([sbox(state[0], constants[0]), sbox(state[1], constants[1])]);
    }
    state
}

/// The word of `value`, within ±p/2.
fn centred(value: F) -> i64 {
    let word = Fp::from(value).0 as i32;
    i64::from(if word > P / 2 { word - P } else { word })
}

/// The element of a word within ±p.
fn from_signed(word: i64) -> F {
    Fp((word as u32).min((word as u32).wrapping_add(P as u32))).into()
}

/// x^7 within ±0.56 p, for a word within ±1.06 p. Three reductions by 2^64 do the work of six by 2^32, and only two
/// wait for each other.
fn seventh_power(x: i64) -> i64 {
    let product = |a: i64, b: i64| {
        let wide = i128::from(a) * i128::from(b);
        let multiple = i128::from((wide as i64).wrapping_mul(P_INVERSE_64)) * i128::from(P);
        (wide >> 64) as i64 - (multiple >> 64) as i64
    };
    let square = x * x;
    product(product(square, square), product(square, x))
}

/// Lane 0 is a chain of S-boxes in scalars. The sum of the other lanes is kept one round ahead of them, so that
/// the chain does not wait for the vectors.
#[target_feature(enable = "avx2")]
fn internal_rounds([mut low, mut high]: Lanes) -> Lanes {
    let first_lane = |x| F::from(Fp(_mm256_cvtsi256_si32(x) as u32));
    let total = |lanes| first_lane(neighbours(sum_of_fours(lanes))[2]);
    let spread = |x: F| _mm256_set1_epi32(Fp::from(x).0 as i32);
    let product = |a, b| reduce(_mm256_mul_epu32(a, b), a, b);
    let times = |a, b| interleave(product(a, b), product(odd(a), odd(b)));
    let diagonal = *DIAGONAL;
    let mut constants = BABYBEAR_RC16_INTERNAL;
    let mut first = centred(first_lane(low) + std::mem::take(&mut constants[0]));
    let mut rest = total([_mm256_blend_epi32::<1>(low, _mm256_setzero_si256()), high]);
    constants.rotate_left(1);
    for next_constant in constants {
        let scaled = [times(low, diagonal[0]), times(high, diagonal[1])];
        let seventh = seventh_power(first);
        first = centred(rest + next_constant) - seventh;
        let sum = rest + from_signed(seventh);
        low = add(scaled[0], spread(sum));
        high = add(scaled[1], spread(sum));
        rest = total(scaled) + sum * F::from_u8(15);
    }
    [
        _mm256_blend_epi32::<1>(low, spread(from_signed(first % i64::from(P)))),
        high,
    ]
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
