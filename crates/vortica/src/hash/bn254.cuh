// Poseidon2 over BN254: of width 3 as a sponge, which takes eight BabyBear values in each of two
// lanes, and of width 2 as the compression.

__constant__ Fr SPONGE_CONSTANTS[] = {SPONGE_WORDS};
__constant__ Fr COMPRESSION_CONSTANTS[] = {COMPRESSION_WORDS};

// `constants` has one element for each S-box, in order.
template <int WIDTH, int FULL_ROUNDS, int PARTIAL_ROUNDS>
INLINE void permute(Fr (&s)[WIDTH], const Fr* constants) {
    // Round −1 is the first linear layer alone.
    NO_UNROLL
    for (int round = -1; round < FULL_ROUNDS + PARTIAL_ROUNDS; round++) {
        const bool partial = (u32)(round - FULL_ROUNDS / 2) < PARTIAL_ROUNDS;
        // The lanes rotate through one copy of the S-box, which keeps the code in the cache.
        NO_UNROLL
        for (int left = round < 0 ? 0 : WIDTH; left > 0; left--) {
            const Fr x = s[0] + *constants++;
            const Fr fifth = square(square(x)) * x;
            if (partial) {
                s[0] = fifth;
                break;
            }
            UNROLL
            for (int i = 1; i < WIDTH; i++)
                s[i - 1] = s[i];
            s[WIDTH - 1] = fifth;
        }
        // Each lane gains the sum of all. In a partial round the last is doubled first.
        Fr sum = s[0];
        UNROLL
        for (int i = 1; i < WIDTH; i++)
            sum = sum + s[i];
        if (partial)
            s[WIDTH - 1] = s[WIDTH - 1] + s[WIDTH - 1];
        UNROLL
        for (int i = 0; i < WIDTH; i++)
            s[i] = s[i] + sum;
    }
}

INLINE void permute(Fr (&s)[3]) { permute<3, 8, 56>(s, SPONGE_CONSTANTS); }

// In Montgomery form, and below 2q.
using Hash = Fr;

// Puts a 31-bit `value` into the empty digit `place` of an integer in base 2^31.
INLINE void put_digit(Fr& integer, u32 place, u32 value) {
    const u64 shifted = (u64)value << 31 * place % 32;
    UNROLL
    for (u32 i = 0; i < 8; i++)
        integer.w[i] |= i == 31 * place / 32       ? (u32)shifted
                        : i == 31 * place / 32 + 1 ? (u32)(shifted >> 32)
                                                   : 0;
}

// The element whose digits are the first `count` cells, or eight if there are more.
INLINE Fr pack(const Fp* cells, u64 stride, u32 count) {
    Fr integer = {};
    UNROLL
    for (u32 i = 0; i < 8; i++)
        if (i < count)
            put_digit(integer, i, reduce(read(cells + i * stride).v).v);
    return from_integer(integer);
}

// The hash of `width` cells that lie `stride` apart. A lane that gets no cell keeps its old value.
INLINE Hash hash_row(const Fp* cells, u64 stride, u32 width) {
    Fr s[3] = {};
    NO_UNROLL
    for (u32 first = 0; first < width; first += 8) {
        const Fr packed = pack(cells + first * stride, stride, width - first);
        if (first & 8)
            s[1] = packed;
        else
            s[0] = packed;
        if (first & 8 || width - first <= 8)
            permute(s);
    }
    return s[0];
}

INLINE Hash compress(const Hash& left, const Hash& right) {
    Fr s[2] = {left, right};
    permute<2, 6, 50>(s, COMPRESSION_CONSTANTS);
    return s[0];
}

// The integer that the transcript samples after observing `witness`. `sponge` is its three lanes as
// integers, then the lane that it is filling, and how many digits that has so far.
INLINE u32 sample_after(const u32* sponge, u32 witness) {
    Fr s[3];
    UNROLL
    for (u32 lane = 0; lane < 3; lane++) {
        UNROLL
        for (int i = 0; i < 8; i++)
            s[lane].w[i] = sponge[8 * lane + i];
        put_digit(s[lane], sponge[25], lane == sponge[24] ? witness : 0);
        s[lane] = from_integer(s[lane]);
    }
    permute(s);
    const Fr squeezed = to_integer(s[1]);
    u64 remainder = 0;
    UNROLL
    for (int i = 7; i >= 0; i--)
        remainder = (remainder << 32 | squeezed.w[i]) % P;
    return (u32)remainder;
}
