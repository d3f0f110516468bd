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

INLINE Fp plus_twice(Fp a, Fp b) { return a + (b + b); }
INLINE double plus_twice(double a, double b) { return fma(b, 2.0, a); }

// The external layer adds to each lane the sum of its kind in all fours, and then multiplies each
// four by circ(2, 3, 1, 1). Either half of the state can be left out.
template <class Lane>
struct ExternalLayer {
    Lane sums[4];

    INLINE ExternalLayer(const Lane (&s)[16]) {
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] = (s[i] + s[i + 4]) + (s[i + 8] + s[i + 12]);
    }

    INLINE void apply_to_half(Lane* half) const {
        UNROLL
        for (int i = 0; i < 8; i += 4) {
            Lane* s = half + i;
            const Lane a = s[0] + sums[0], b = s[1] + sums[1];
            const Lane c = s[2] + sums[2], d = s[3] + sums[3];
            const Lane ab = a + b, cd = c + d, all = ab + cd, more_b = all + b, more_d = all + d;
            s[0] = more_b + ab;
            s[1] = plus_twice(more_b, c);
            s[2] = more_d + cd;
            s[3] = plus_twice(more_d, a);
        }
    }
};

template <class Lane>
INLINE void external_layer(Lane (&s)[16]) {
    const ExternalLayer<Lane> layer(s);
    layer.apply_to_half(s);
    layer.apply_to_half(s + 8);
}

// An internal round takes each lane to the sum of all lanes, plus the lane times its entry of the
// diagonal. Ten lanes come in pairs (a, b) with the entries d and −d:
//
//   lanes   1  2  10   11   14      (3, 6)  (4, 7)  (5, 8)  (9, 13)  (12, 15)
//   d       1  2  1/4  1/8  −1/16   1/2     3       4       1/256    −15
//
// The sum needs only a pair's mean. With m_r for that before round r,
//
//   m_1 = sum_0 + d (a − b) / 2,    m_(r + 1) = sum_r + d² m_(r − 1),
//
// and the lanes end as m_13 ± d m_12. So a pair takes the work of one lane.

// In the internal rounds a lane is any u32 of the right residue, and is corrected only as far as
// its next step needs. Multiplications and additions run on different units, so the lanes are
// shared out between the two.

// The sum of all lanes, in the forms that the lanes add.
struct LaneSum {
    u64 times_r; // below 2^60 + 2^35
    u32 reduced; // in [0, p)
    u32 raised;  // in [2^28, p + 2^28)

    // For a total below 2^36.
    INLINE LaneSum(u64 total) {
        times_r = multiply_add((u32)total, FP_ONE, multiply_add((u32)(total >> 32), R_SQUARED, 0));
        reduced = reduce(times_r).v;
        raised = from_signed(reduced - (1u << 28)) + (1u << 28);
    }

    // sum + x · HALVES / 2, below 2p, by one Montgomery product.
    template <int HALVES>
    INLINE u32 plus_halves(u32 x) const {
        constexpr u32 FACTOR = (u64)(HALVES + (i64)P) * (FP_ONE / 2) % P;
        static_assert(FACTOR < P / 2);
        return reduce_below_2p(multiply_add(x, FACTOR, times_r));
    }

    // sum + x / 2^K. For K < 4 it is below 2p, and x must be too. Otherwise x is any u32: x >> K is
    // below 2^28, which is the room between 2p and 2^32.
    template <int K>
    INLINE u32 plus_fraction(u32 x) const {
        return K < 4 ? reduced + over_power_of_2<K>(x).v
                     : reduced + P + signed_over_power_of_2<K>(x);
    }

    // sum − x / 16, for any u32.
    INLINE u32 minus_sixteenth(u32 x) const { return raised - signed_over_power_of_2<4>(x); }
};

// The lanes that have no pair. The last is any u32, and the others are below 2p.
INLINE void update_singles(const LaneSum& sum, Fp& first, u32 (&singles)[5]) {
    const Fp doubled = {from_below_2p(singles[1])};
    first = Fp{sum.reduced} - (first + first);
    singles[0] = sum.reduced + from_below_2p(singles[0]);
    singles[1] = sum.reduced + (doubled + doubled).v;
    singles[2] = sum.plus_fraction<2>(singles[2]);
    singles[3] = sum.plus_fraction<3>(singles[3]);
    singles[4] = sum.minus_sixteenth(singles[4]);
}

// An internal layer after the first. It turns the means before `means` into those after them. The
// fourth mean is any u32, and the others are below 2p.
INLINE void internal_layer(Fp& first, u32 (&singles)[5], const u32 (&means)[5], u32 (&before)[5]) {
    u64 of_singles = 0, of_means = 0;
    UNROLL
    for (int i = 0; i < 5; i++)
        of_singles += singles[i], of_means += means[i];
    const LaneSum sum(of_singles + 2 * of_means + first.v);
    update_singles(sum, first, singles);
    before[0] = sum.plus_fraction<2>(before[0]);
    before[1] = sum.plus_halves<2 * 9>(before[1]);
    before[2] = sum.plus_halves<2 * 16>(before[2]);
    before[3] = sum.plus_fraction<16>(before[3]);
    before[4] = sum.plus_halves<2 * -225>(2 * P - before[4]);
}

// What `permute` shows of its rounds, for a kernel that makes their trace.
struct NoObserver {
    INLINE void before_sbox(Fp, u32) {}
    INLINE void after_partial_sbox(Fp) {}
    INLINE void after_full_round(const Fp (&)[16]) {}
};

template <class Observer = NoObserver>
INLINE void internal_rounds(Fp (&s)[16], Observer observer = {}) {
    auto partial_sbox = [&](int round) {
        observer.before_sbox(s[0], INTERNAL_CONSTANTS[round]);
        s[0] = sbox(s[0], INTERNAL_CONSTANTS[round]);
        observer.after_partial_sbox(s[0]);
    };
    const Fp a[] = {s[3], s[4], s[5], s[9], s[12]}, b[] = {s[6], s[7], s[8], s[13], s[15]};
    u32 singles[] = {s[1].v, s[2].v, s[10].v, s[11].v, s[14].v}, even[5];
    partial_sbox(0);
    u64 total = s[0].v;
    UNROLL
    for (int i = 0; i < 5; i++) {
        total += (u64)(a[i].v + b[i].v) + singles[i];
        even[i] = over_power_of_2<1>(a[i].v + b[i].v).v;
    }
    const LaneSum sum(total);
    update_singles(sum, s[0], singles);
    auto difference = [&](int i) { return a[i].v - b[i].v + P; };
    u32 odd[] = {sum.plus_fraction<2>(difference(0)), sum.plus_halves<3>(difference(1)),
                 sum.plus_halves<4>(difference(2)), sum.plus_fraction<9>(difference(3)),
                 sum.plus_halves<-15>(difference(4))};
    NO_UNROLL
    for (int round = 1; round < 13; round += 2) {
        partial_sbox(round);
        internal_layer(s[0], singles, odd, even);
        partial_sbox(round + 1);
        internal_layer(s[0], singles, even, odd);
    }

    auto reduced = [](u32 x) { return Fp{from_below_2p(x)}; };
    auto separate = [&](Fp& plus, Fp& minus, u32 mean, Fp offset) {
        plus = reduced(mean) + offset, minus = reduced(mean) - offset;
    };
    separate(s[3], s[6], odd[0], over_power_of_2<1>(even[0]));
    separate(s[4], s[7], odd[1], Fp{even[1]} * Fp{3 * FP_ONE});
    separate(s[5], s[8], odd[2], Fp{even[2]} * Fp{4 * FP_ONE});
    separate(s[9], s[13], from_below_2p(odd[3]), over_power_of_2<8>(even[3]));
    separate(s[12], s[15], odd[4], over_power_of_2<27>(even[4]));
    s[1] = reduced(singles[0]), s[2] = reduced(singles[1]), s[10] = reduced(singles[2]);
    s[11] = reduced(singles[3]), s[14] = reduced(from_below_2p(singles[4]));
}

// All of the permutation but its last external layer.
template <class Observer = NoObserver>
INLINE void rounds(Fp (&s)[16], Observer observer = {}) {
    NO_UNROLL
    for (int round = 0; round < 8; round++) {
        external_layer(s);
        if (round > 0)
            observer.after_full_round(s);
        if (round == 4)
            internal_rounds(s, observer);
        UNROLL
        for (int i = 0; i < 16; i++) {
            observer.before_sbox(s[i], EXTERNAL_CONSTANTS[round * 16 + i]);
            s[i] = sbox(s[i], EXTERNAL_CONSTANTS[round * 16 + i]);
        }
    }
}

template <class Observer = NoObserver>
INLINE void permute(Fp (&s)[16], Observer observer = {}) {
    rounds(s, observer);
    external_layer(s);
    observer.after_full_round(s);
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
        rounds(s);
        const ExternalLayer<Fp> last(s);
        if (first + 16 > width) // Otherwise the next block overwrites all of the rate.
            last.apply_to_half(s);
        if (first + 8 < width)
            last.apply_to_half(s + 8);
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
