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

// x / DIVISOR as an integer, within x / DIVISOR + p / 2. The divisor is a power of two, and the
// quotient has at most 27 bits after the point. Those are multiplied by 1 − p.
template <int DIVISOR>
INLINE double divided(double x) {
    const double whole = fma(x, 1.0 / DIVISOR, ROUNDER) - ROUNDER;
    return fma(fma(x, 1.0 / DIVISOR, -whole), 1 - MODULUS, whole);
}

INLINE double integer(double x) { return divided<1>(x); }

// The internal rounds work on single lanes and on the means of pairs, as in `poseidon2.cuh`. Since
// 2 has an inverse, a value may have bits after the point. The values are of two kinds, and each
// kind is summed apart:
//
//   Those with a whole factor grow. From 22.1 p, or from reduced lanes for the factor −15, they
//   stay below 2^49.6 until they are reduced after rounds 4, 8 and 12. The means have at most one
//   bit after the point. Lane 1 needs no reducing: it ends within 28.7 p, and the others within 8.1
//   p.
//
//   Those with a fraction for a factor shrink, and gain bits after the point. Their sum is within
//   36 p, and has at most 16 such bits, 53 in all. The single lanes become integers again after the
//   same rounds, with at most 20 such bits by then, and the mean with 2^−16 in every round.

INLINE void update_singles(double sum, double& first, double (&singles)[5]) {
    first = fma(first, -2.0, sum);
    singles[0] += sum;
    singles[1] = fma(singles[1], 2.0, sum);
    singles[2] = fma(singles[2], 1.0 / 4, sum);
    singles[3] = fma(singles[3], 1.0 / 8, sum);
    singles[4] = fma(singles[4], -1.0 / 16, sum);
}

// A round after the first. It turns the means before `means` into those after them.
INLINE void internal_round(int round, double& first, double (&singles)[5], const double (&means)[5],
                           double (&before)[5]) {
    const double shrinking = fma(means[0] + means[3], 2.0, singles[2] + singles[3] + singles[4]);
    const double growing = fma(means[1] + means[2] + means[4], 2.0, singles[0] + singles[1]);
    first = sbox(first + INTERNAL_DOUBLES[round]);
    const double sum = reduced(growing + integer(shrinking) + first);
    update_singles(sum, first, singles);
    before[0] = fma(before[0], 1.0 / 4, sum);
    before[1] = fma(before[1], 9.0, sum);
    before[2] = fma(before[2], 16.0, sum);
    before[3] = sum + divided<65536>(before[3]);
    before[4] = fma(before[4], 225.0, sum);
}

INLINE void internal_rounds(double (&s)[16]) {
    const double a[] = {s[3], s[4], s[5], s[9], reduced(s[12])};
    const double b[] = {s[6], s[7], s[8], s[13], reduced(s[15])};
    const double d[] = {1.0 / 2, 3, 4, 1.0 / 256, -15};
    double singles[] = {s[1], s[2], s[10], s[11], s[14]}, even[5], odd[5];
    double total = s[0] = sbox(s[0] + INTERNAL_DOUBLES[0]);
    UNROLL
    for (int i = 0; i < 5; i++) {
        total += (a[i] + b[i]) + singles[i];
        even[i] = (a[i] + b[i]) / 2;
    }
    const double sum = reduced(total);
    update_singles(sum, s[0], singles);
    UNROLL
    for (int i = 0; i < 5; i++)
        odd[i] = fma(a[i] - b[i], d[i] / 2, sum);
    NO_UNROLL
    for (int round = 1; round < 13; round += 2) {
        internal_round(round, s[0], singles, odd, even);
        internal_round(round + 1, s[0], singles, even, odd);
        if (round % 4 == 3) {
            UNROLL
            for (int i = 1; i < 5; i++) {
                singles[i] = i == 1 ? reduced(singles[i]) : integer(singles[i]);
                if (i != 3)
                    even[i] = reduced(even[i]), odd[i] = reduced(odd[i]);
            }
        }
    }

    auto separate = [](double& plus, double& minus, double mean, double factor, double before) {
        plus = fma(before, factor, mean), minus = fma(before, -factor, mean);
    };
    separate(s[3], s[6], odd[0], d[0], even[0]);
    separate(s[4], s[7], odd[1], d[1], even[1]);
    separate(s[5], s[8], odd[2], d[2], even[2]);
    separate(s[9], s[13], odd[3], 1, divided<256>(even[3]));
    separate(s[12], s[15], odd[4], d[4], even[4]);
    s[3] = integer(s[3]), s[6] = integer(s[6]);
    s[1] = singles[0], s[2] = singles[1], s[10] = singles[2], s[11] = singles[3];
    s[14] = singles[4];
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

// A carried lane in 32 bits, and back.
INLINE u32 pack(Fp x) { return x.v; }
INLINE u32 pack(double x) { return (i32)x; }
INLINE void unpack(Fp& lane, u32 word) { lane.v = word; }
INLINE void unpack(double& lane, u32 word) { lane = (i32)word; }

// All of the permutation but its last external layer, from reduced lanes.
INLINE void rounds(double (&s)[16]) {
    NO_UNROLL
    for (int round = 0; round < 8; round++) {
        external_layer(s);
        if (round == 4)
            fp64::internal_rounds(s);
        UNROLL
        for (int i = 0; i < 16; i++)
            s[i] = fp64::sbox(s[i] + EXTERNAL_DOUBLES[round * 16 + i]);
    }
}
