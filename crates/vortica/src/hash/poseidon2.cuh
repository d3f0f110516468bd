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
    const i32 x = (i32)add(lane.v, constant);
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

// In the internal rounds a lane is any u32 of the right residue, and is corrected only as far as
// its next step needs. Multiplications and additions run on different units, so the lanes are
// shared out between the two.

// The sum of all lanes, in the forms that the lanes add.
struct LaneSum {
    u64 times_r; // below 2^60 + 2^35
    u32 reduced; // in [0, p)
    u32 raised;  // in [2^28, p + 2^28)

    INLINE LaneSum(u64 total) {
        times_r = multiply_add((u32)total, FP_ONE, multiply_add((u32)(total >> 32), R_SQUARED, 0));
        reduced = reduce(times_r).v;
        raised = from_signed(reduced - (1u << 28)) + (1u << 28);
    }

    // sum + C · x by one Montgomery product. For these small C, x < 2p gives a result below 2p.
    template <int C>
    INLINE u32 plus_multiple(u32 x) const {
        return reduce_below_2p(multiply_add(x, (u32)((u64)(C + (i64)P) * FP_ONE % P), times_r));
    }

    // sum ± x / 2^K, from 2^−27 = −15. The quotient is x >> K, less something below p.
    template <int K, bool NEGATE>
    INLINE u32 plus_fraction(u32 x) const {
        const u32 quotient = (x >> K) - low_bits(x, K) * (15u << (27 - K));
        if (K < 4) // Then x >> K is below p for x < 2p, and so is the result below 2p.
            return NEGATE ? reduced + P - from_signed(quotient) : reduced + from_signed(quotient);
        // Otherwise x >> K is below 2^28, which is the room between 2p and 2^32.
        return NEGATE ? raised - quotient : reduced + P + quotient;
    }
};

// Each lane times its entry of the diagonal, plus the sum of all lanes. Lane 0 stays reduced.
INLINE void internal_layer(Fp& first, u32 (&s)[16]) {
    u64 total = 0;
    UNROLL
    for (int i = 1; i < 16; i++)
        total += s[i];
    const LaneSum sum(total + first.v);
    auto reduced = [&](int i) { return Fp{from_below_2p(s[i])}; };
    const Fp twice5 = reduced(5) + reduced(5);
    first = Fp{sum.reduced} - (first + first);
    s[1] = sum.reduced + reduced(1).v;
    s[2] = sum.reduced + (reduced(2) + reduced(2)).v;
    s[3] = sum.plus_fraction<1, false>(s[3]);
    s[4] = sum.reduced + (reduced(4) + reduced(4) + reduced(4)).v;
    s[5] = sum.reduced + (twice5 + twice5).v;
    s[6] = sum.plus_fraction<1, true>(s[6]);
    s[7] = sum.plus_multiple<-3>(s[7]);
    s[8] = sum.plus_multiple<-4>(s[8]);
    s[9] = sum.plus_fraction<8, false>(s[9]);
    s[10] = sum.plus_fraction<2, false>(s[10]);
    s[11] = sum.plus_fraction<3, false>(s[11]);
    s[12] = sum.plus_fraction<27, false>(s[12]);
    s[13] = sum.plus_fraction<8, true>(s[13]);
    s[14] = sum.plus_fraction<4, true>(s[14]);
    s[15] = sum.plus_fraction<27, true>(s[15]);
}

// What `permute` shows of its rounds, for a kernel that makes their trace.
struct NoObserver {
    INLINE void before_sbox(Fp, u32) {}
    INLINE void after_partial_sbox(Fp) {}
    INLINE void after_full_round(const Fp (&)[16]) {}
};

template <class Observer>
INLINE void internal_rounds(Fp (&s)[16], Observer& observer) {
    u32 loose[16];
    UNROLL
    for (int i = 1; i < 16; i++)
        loose[i] = s[i].v;
    NO_UNROLL
    for (int round = 0; round < 13; round++) {
        observer.before_sbox(s[0], INTERNAL_CONSTANTS[round]);
        s[0] = sbox(s[0], INTERNAL_CONSTANTS[round]);
        observer.after_partial_sbox(s[0]);
        internal_layer(s[0], loose);
    }
    UNROLL
    for (int i = 1; i < 16; i++)
        s[i].v = from_below_2p(i == 9 || i >= 12 ? from_below_2p(loose[i]) : loose[i]);
}

template <class Observer = NoObserver>
INLINE void permute(Fp (&s)[16], Observer observer = {}) {
    external_layer(s);
    NO_UNROLL
    for (int round = 0; round < 8; round++) {
        if (round == 4)
            internal_rounds(s, observer);
        UNROLL
        for (int i = 0; i < 16; i++) {
            observer.before_sbox(s[i], EXTERNAL_CONSTANTS[round * 16 + i]);
            s[i] = sbox(s[i], EXTERNAL_CONSTANTS[round * 16 + i]);
        }
        external_layer(s);
        observer.after_full_round(s);
    }
}

struct alignas(16) Hash {
    Fp lanes[8];
};

INLINE Hash squeeze(const Fp (&s)[16]) {
    return {{s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]}};
}

// The hash of `width` cells that lie `stride` apart. A partial block keeps the old lanes.
INLINE Hash hash_row(const Fp* cells, u64 stride, u32 width) {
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

INLINE Hash compress(const Hash& left, const Hash& right) {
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
INLINE u32 sample_after(const u32* sponge, u32 witness) {
    const Fp observed = Fp{witness} * Fp{R_SQUARED};
    Fp s[16];
    UNROLL
    for (u32 i = 0; i < 16; i++)
        s[i] = i == sponge[16] ? observed : Fp{sponge[i]};
    permute(s);
    return reduce(s[7].v).v;
}
