// Poseidon2 of width 16 over BabyBear, as a sponge of rate 8 and as a 2-to-1 compression.
//
// The round constants come less p, so that adding one to a reduced lane gives a signed value in
// [−p, p), which the S-box takes as it is.

// a · b / R for signed |a|, |b| ≤ p. The result lies in (−p, p).
INLINE i32 signed_product(i32 a, i32 b) {
#ifdef VORTICA_EMULATED
    const i64 wide = (i64)a * b;
    return (i32)((wide + (i64)(i32)((u32)wide * (0u - P_INVERSE)) * P) >> 32);
#else
    i32 result;
    asm("{ .reg .b64 wide; .reg .b32 low, high, m; mul.wide.s32 wide, %1, %2;"
        "mov.b64 {low, high}, wide; mul.lo.u32 m, low, %3; mad.lo.cc.s32 low, m, %4, low;"
        "madc.hi.s32 %0, m, %4, high; }"
        : "=r"(result)
        : "r"(a), "r"(b), "n"(0u - P_INVERSE), "n"(P));
    return result;
#endif
}

INLINE Fp sbox(Fp lane, u32 constant) {
    const i32 x = (i32)(lane.v + constant);
    const i32 x2 = signed_product(x, x);
    return {from_signed((u32)signed_product(signed_product(x2, x), signed_product(x2, x2)))};
}

// Each four lanes times circ(2, 3, 1, 1); then each lane plus the sum of its kind in all fours.
INLINE void external_layer(Fp (&s)[16]) {
    UNROLL
    for (int i = 0; i < 16; i += 4) {
        const Fp a = s[i], b = s[i + 1], c = s[i + 2], d = s[i + 3];
        const Fp ab = a + b, cd = c + d, all = ab + cd, more_b = all + b, more_d = all + d;
        s[i] = more_b + ab;
        s[i + 1] = more_b + (c + c);
        s[i + 2] = more_d + cd;
        s[i + 3] = more_d + (a + a);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        const Fp sum = (s[i] + s[i + 4]) + (s[i + 8] + s[i + 12]);
        UNROLL
        for (int j = i; j < 16; j += 4)
            s[j] = s[j] + sum;
    }
}

// x / 2^K, from 2^−27 = −15.
template <int K> INLINE Fp halved(Fp x) {
    return {from_signed((x.v >> K) - low_bits(x.v, K) * (15u << (27 - K)))};
}

// Each lane times its entry of the diagonal, plus the sum of all lanes.
INLINE void internal_layer(Fp (&s)[16]) {
    const Fp rest = (((s[1] + s[2]) + (s[3] + s[4])) + ((s[5] + s[6]) + (s[7] + s[8]))) +
                    (((s[9] + s[10]) + (s[11] + s[12])) + ((s[13] + s[14]) + s[15]));
    const Fp sum = rest + s[0], twice5 = s[5] + s[5], twice8 = s[8] + s[8];
    s[0] = rest - s[0];
    s[1] = sum + s[1];
    s[2] = sum + (s[2] + s[2]);
    s[3] = sum + halved<1>(s[3]);
    s[4] = sum + (s[4] + s[4] + s[4]);
    s[5] = sum + (twice5 + twice5);
    s[6] = sum - halved<1>(s[6]);
    s[7] = sum - (s[7] + s[7] + s[7]);
    s[8] = sum - (twice8 + twice8);
    s[9] = sum + halved<8>(s[9]);
    s[10] = sum + halved<2>(s[10]);
    s[11] = sum + halved<3>(s[11]);
    s[12] = sum + halved<27>(s[12]);
    s[13] = sum - halved<8>(s[13]);
    s[14] = sum - halved<4>(s[14]);
    s[15] = sum - halved<27>(s[15]);
}

INLINE void permute(Fp (&s)[16]) {
    external_layer(s);
    NO_UNROLL
    for (int round = 0; round < 8; round++) {
        if (round == 4) {
            NO_UNROLL
            for (int partial = 0; partial < 13; partial++) {
                s[0] = sbox(s[0], INTERNAL_CONSTANTS[partial]);
                internal_layer(s);
            }
        }
        UNROLL
        for (int i = 0; i < 16; i++)
            s[i] = sbox(s[i], EXTERNAL_CONSTANTS[round * 16 + i]);
        external_layer(s);
    }
}

struct alignas(16) Hash {
    Fp lanes[8];
};

INLINE Hash squeeze(const Fp (&s)[16]) { return {{s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]}}; }

// The hash of `width` cells that lie `stride` apart. A partial block keeps the old lanes.
INLINE Hash hash_row(const Fp *cells, u64 stride, u32 width) {
    Fp s[16] = {};
    NO_UNROLL
    for (u32 first = 0; first < width; first += 8) {
        UNROLL
        for (int i = 0; i < 8; i++, cells += stride)
            if (first + i < width)
                s[i] = read(cells);
        permute(s);
    }
    return squeeze(s);
}

INLINE Hash compress(const Hash &left, const Hash &right) {
    Fp s[16];
    UNROLL
    for (int i = 0; i < 8; i++) {
        s[i] = left.lanes[i];
        s[i + 8] = right.lanes[i];
    }
    permute(s);
    return squeeze(s);
}

// The integer that the transcript samples after observing `witness`. `sponge` is its 16 lanes, and
// then the lane that it absorbs into next.
INLINE u32 sample_after(const u32 *sponge, u32 witness) {
    constexpr u32 R_SQUARED = (u64)FP_ONE * FP_ONE % P;
    const Fp observed = Fp{witness} * Fp{R_SQUARED};
    Fp s[16];
    UNROLL
    for (u32 i = 0; i < 16; i++)
        s[i] = i == sponge[16] ? observed : Fp{sponge[i]};
    permute(s);
    return reduce(s[7].v).v;
}
