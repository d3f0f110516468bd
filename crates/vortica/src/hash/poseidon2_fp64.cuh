// Poseidon2 in doubles, for cards whose FP64 unit would otherwise idle beside the integer units.
//
// A lane is any integer of the right residue, and not in Montgomery form. Every operation below is
// exact, except those that choose a quotient, whose error only makes a remainder larger. The
// bounds are on magnitudes:
//
//   a reduced lane            0.501 p
//   after an S-box            0.63 p    for at most 2^36, or 34 p, before it
//   after an external layer   22.1 p    a row of the matrix sums to 35
//   with a round constant     22.6 p
//
// `internal_rounds` has its own.

namespace fp64 {

constexpr double MODULUS = P;
// A sum with this, of anything up to 2^51, is rounded to an integer.
constexpr double ROUNDER = 0x1.8p52;

// x mod p, for x up to 2^53.
INLINE double reduced(double x) { return fma(ROUNDER - fma(x, 1 / MODULUS, ROUNDER), MODULUS, x); }

// a · b − q · p, where `ratio` is b / p and the quotient q is below 2^49.09. Since p − 1 is
// 15 · 2^27, q · (p − 1) − ROUNDER then has 53 significant bits at most. The ratio has been
// rounded twice, so the result is within (1/2 + q / 2^52) · p.
INLINE double product(double a, double b, double ratio) {
    const double quotient = fma(a, ratio, ROUNDER);
    return fma(a, b, -fma(quotient, MODULUS - 1, -ROUNDER * MODULUS)) - quotient;
}

// The same in one operation less, for a quotient below 2^(K + 22.09). That is rounded to a multiple
// of 2^K, so that q · p has 53 significant bits at most. The result is within 1.001 · 2^(K − 1) ·
// p.
template <int K>
INLINE double coarse_product(double a, double b, double ratio) {
    constexpr double COARSE = ROUNDER * (1ull << K);
    return fma(a, b, -fma(fma(a, ratio, COARSE), MODULUS, -COARSE * MODULUS));
}

// For x up to 2^36 the square's quotient is below 2^41.1, so the square is within 0.501 p. The
// next three quotients are then below 2^35.01, 2^41.92 and 2^48.92.
INLINE double sbox(double x) {
    const double square = product(x, x, x * (1 / MODULUS)), ratio = square * (1 / MODULUS);
    const double cube = coarse_product<13>(x, square, ratio);
    return product(coarse_product<20>(cube, square, ratio), square, ratio);
}

INLINE void external_layer(double (&s)[16]) {
    UNROLL
    for (int i = 0; i < 16; i += 4) {
        const double a = s[i], b = s[i + 1], c = s[i + 2], d = s[i + 3];
        const double ab = a + b, cd = c + d, all = ab + cd, more_b = all + b, more_d = all + d;
        s[i] = more_b + ab;
        s[i + 1] = fma(c, 2.0, more_b);
        s[i + 2] = more_d + cd;
        s[i + 3] = fma(a, 2.0, more_d);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const double sum = (s[i] + s[i + 4]) + (s[i + 8] + s[i + 12]);
        UNROLL
        for (int j = i; j < 16; j += 4)
            s[j] += sum;
    }
}

// x / DIVISOR for a power of two up to 2^27, within x / DIVISOR + p / 2. The part after the point
// is multiplied by 1 − p, which makes it an integer.
template <int DIVISOR>
INLINE double divided(double x) {
    const double whole = fma(x, 1.0 / DIVISOR, ROUNDER) - ROUNDER;
    return fma(fma(x, 1.0 / DIVISOR, -whole), 1 - MODULUS, whole);
}

// The lanes that an internal round does not shrink.
constexpr u32 GROWING_LANES =
    1 << 1 | 1 << 2 | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 12 | 1 << 15;

// The lanes that grow most are the two with 2^−27, which is −15. From 22.1 p they stay below
// 2^51.01 for four rounds, after which all growing lanes are reduced. So the sum stays below 2^53,
// and the last round leaves no lane above 8.1 p.
INLINE void internal_rounds(double (&s)[16]) {
    NO_UNROLL
    for (int round = 0; round < 13; round++) {
        s[0] = sbox(s[0] + INTERNAL_DOUBLES[round]);
        const double rest = ((s[1] + s[2]) + (s[3] + s[4])) + ((s[5] + s[6]) + (s[7] + s[8])) +
                            (((s[9] + s[10]) + (s[11] + s[12])) + ((s[13] + s[14]) + s[15]));
        const double sum = reduced(rest + s[0]);
        s[0] = fma(s[0], -2.0, sum);
        s[1] += sum;
        s[2] = fma(s[2], 2.0, sum);
        s[3] = sum + divided<2>(s[3]);
        s[4] = fma(s[4], 3.0, sum);
        s[5] = fma(s[5], 4.0, sum);
        s[6] = sum - divided<2>(s[6]);
        s[7] = fma(s[7], -3.0, sum);
        s[8] = fma(s[8], -4.0, sum);
        s[9] = sum + divided<256>(s[9]);
        s[10] = sum + divided<4>(s[10]);
        s[11] = sum + divided<8>(s[11]);
        s[12] = fma(s[12], -15.0, sum);
        s[13] = sum - divided<256>(s[13]);
        s[14] = sum - divided<16>(s[14]);
        s[15] = fma(s[15], 15.0, sum);
        if (round % 4 == 3) {
            UNROLL
            for (int i = 1; i < 16; i++)
                if (GROWING_LANES >> i & 1)
                    s[i] = reduced(s[i]);
        }
    }
}

// Takes reduced lanes.
INLINE void permute(double (&s)[16]) {
    external_layer(s);
    NO_UNROLL
    for (int round = 0; round < 8; round++) {
        if (round == 4)
            internal_rounds(s);
        UNROLL
        for (int i = 0; i < 16; i++)
            s[i] = sbox(s[i] + EXTERNAL_DOUBLES[round * 16 + i]);
        external_layer(s);
    }
}

} // namespace fp64

// How `merkle_fp64.cu` moves values into and out of lanes of either kind.
template <class Lane>
INLINE Lane to_lane(Fp x);

template <>
INLINE Fp to_lane<Fp>(Fp x) {
    return x;
}

template <>
INLINE double to_lane<double>(Fp x) {
    constexpr double R_INVERSE = 225u << 22; // 2^−32 = (−15)^2 · 2^22
    return fp64::product(x.v, R_INVERSE, R_INVERSE / fp64::MODULUS);
}

INLINE Fp from_lane(Fp x) { return x; }
INLINE Fp from_lane(double x) {
    return {from_signed((u32)(i32)fp64::product(x, FP_ONE, FP_ONE / fp64::MODULUS))};
}

// A permutation's output as the next one's input.
INLINE Fp carried(Fp x) { return x; }
INLINE double carried(double x) { return fp64::reduced(x); }

INLINE void permute(double (&s)[16]) { fp64::permute(s); }
