// BabyBear (p = 15 · 2^27 + 1) in Montgomery form with R = 2^32, and its extension by X^4 = 11.
//
// An `Fp` is always below p. Sums of products stay in 64 bits and are reduced once. As fractions of
// 2^64, a product is below 0.22 and a settled sum is below p · 2^32, or 0.469. So a settled sum has
// room for two more products, and an empty one for four.

constexpr u32 P = 0x78000001u;
constexpr u32 P_INVERSE = 0x88000001u; // mod 2^32
constexpr u32 NON_RESIDUE = 11;

struct Fp {
    u32 v;
};

constexpr u32 FP_ONE = (1ull << 32) % P;
constexpr u32 R_SQUARED = (u64)FP_ONE * FP_ONE % P;
constexpr u32 FP_NON_RESIDUE = (u64)NON_RESIDUE * FP_ONE % P;

// For x < 2p.
INLINE u32 from_below_2p(u32 x) { return min(x, x - P); }
// For −p ≤ x < p, in two's complement.
INLINE u32 from_signed(u32 x) { return min(x, x + P); }

// The assembler moves plain additions to the multiplier, which is the busier unit here. A
// data-centre card has a fused add-and-minimum that only the adder runs, and an opaque bound keeps
// it from being simplified.
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
__constant__ u32 NO_BOUND = ~0u;
INLINE u32 add(u32 a, u32 b) { return __viaddmin_u32(a, b, NO_BOUND); }
#else
INLINE u32 add(u32 a, u32 b) { return a + b; }
#endif

INLINE Fp operator+(Fp a, Fp b) { return {from_below_2p(add(a.v, b.v))}; }
INLINE Fp operator-(Fp a, Fp b) { return {from_signed(add(a.v, 0 - b.v))}; }

// a · b + sum. Only as a carry chain does this stay one instruction. It also hides the arithmetic
// from the optimiser of CUDA 13.0, which crashes on long chains of plain 64-bit products.
INLINE u64 multiply_add(u32 a, u32 b, u64 sum) {
#ifdef VORTICA_EMULATED
    return (u64)a * b + sum;
#else
    asm("{ .reg .u32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low;"
        "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
        : "+l"(sum)
        : "r"(a), "r"(b));
    return sum;
#endif
}

INLINE u64 product(Fp a, Fp b, u64 sum = 0) { return multiply_add(a.v, b.v, sum); }

// Brings a sum below 2p · 2^32 under p · 2^32.
INLINE u64 settle(u64 sum) { return (u64)from_below_2p((u32)(sum >> 32)) << 32 | (u32)sum; }

// sum / R, for a settled sum.
INLINE u32 reduce_below_2p(u64 sum) {
    return (u32)(multiply_add((u32)sum * (0u - P_INVERSE), P, sum) >> 32);
}
INLINE Fp reduce(u64 sum) { return {from_below_2p(reduce_below_2p(sum))}; }

INLINE Fp operator*(Fp a, Fp b) { return reduce(product(a, b)); }

// x / 2^K in two's complement, from 2^−27 = −15. It is x >> K, less something below p.
template <int K>
INLINE u32 signed_over_power_of_2(u32 x) {
    return (x >> K) - x % (1u << K) * (15u << (27 - K));
}

// For x >> K below p.
template <int K>
INLINE Fp over_power_of_2(u32 x) {
    return {from_signed(signed_over_power_of_2<K>(x))};
}

INLINE Fp power(Fp base, u32 exponent) {
    Fp result = {FP_ONE};
    for (; exponent; exponent >>= 1, base = base * base)
        if (exponent & 1)
            result = result * base;
    return result;
}

// A value congruent to low + 11 · high. It exceeds `low` by less than 0.22 · high + 2^36.
INLINE u64 wrap(u64 low, u64 high) {
    const u64 sum = multiply_add((u32)high, NON_RESIDUE, low);
    return multiply_add((u32)(high >> 32), FP_NON_RESIDUE, sum);
}

struct alignas(16) Ext {
    Fp c[4];
};

INLINE Ext lift(Fp a) { return {{a, {0}, {0}, {0}}}; }
INLINE Ext lift(Ext a) { return a; }

// An `Ext` in a parameter struct, where it is not aligned.
struct ExtArg {
    Fp c[4];
    INLINE operator Ext() const { return {{c[0], c[1], c[2], c[3]}}; }
};

INLINE Ext operator+(Ext a, Ext b) {
    return {{a.c[0] + b.c[0], a.c[1] + b.c[1], a.c[2] + b.c[2], a.c[3] + b.c[3]}};
}
INLINE Ext operator-(Ext a, Ext b) {
    return {{a.c[0] - b.c[0], a.c[1] - b.c[1], a.c[2] - b.c[2], a.c[3] - b.c[3]}};
}
INLINE Ext operator*(Ext a, Fp b) { return {{a.c[0] * b, a.c[1] * b, a.c[2] * b, a.c[3] * b}}; }

// `sum` plus the coefficient of X^K in a · b, before X^4 is replaced, over the coefficients FROM to
// TO of a.
template <int K, int FROM = 0, int TO = 3>
INLINE u64 convolution(const Ext& a, const Ext& b, u64 sum = 0) {
    UNROLL
    for (int i = FROM; i <= TO; i++)
        if (K - i >= 0 && K - i < 4)
            sum = product(a.c[i], b.c[(K - i) & 3], sum);
    return sum;
}

INLINE Ext operator*(Ext a, Ext b) {
    return {{
        reduce(wrap(convolution<0>(a, b), convolution<4>(a, b))),
        reduce(settle(wrap(convolution<1>(a, b), convolution<5>(a, b)))),
        reduce(settle(wrap(convolution<2>(a, b), convolution<6>(a, b)))),
        reduce(settle(convolution<3>(a, b))),
    }};
}

// Σ weight · value, for weights in `Ext` and values in `T`.
template <class T>
struct Dot;

template <>
struct Dot<Fp> {
    u64 c[4] = {};

    INLINE void add(Ext weight, Fp value) {
        UNROLL
        for (int i = 0; i < 4; i++)
            c[i] = settle(product(weight.c[i], value, c[i]));
    }

    INLINE Ext value() const { return {{reduce(c[0]), reduce(c[1]), reduce(c[2]), reduce(c[3])}}; }
};

template <>
struct Dot<Ext> {
    u64 c[7] = {};

    INLINE static Dot of(Ext a, Ext b) {
        return {{convolution<0>(a, b), convolution<1>(a, b), settle(convolution<2>(a, b)),
                 settle(convolution<3>(a, b)), settle(convolution<4>(a, b)), convolution<5>(a, b),
                 convolution<6>(a, b)}};
    }

    INLINE void add(Ext a, Ext b) {
        c[0] = settle(convolution<0>(a, b, c[0]));
        c[1] = settle(convolution<1>(a, b, c[1]));
        c[2] = settle(convolution<2, 2, 3>(a, b, settle(convolution<2, 0, 1>(a, b, c[2]))));
        c[3] = settle(convolution<3, 2, 3>(a, b, settle(convolution<3, 0, 1>(a, b, c[3]))));
        c[4] = settle(convolution<4, 2, 3>(a, b, settle(convolution<4, 0, 1>(a, b, c[4]))));
        c[5] = settle(convolution<5>(a, b, c[5]));
        c[6] = settle(convolution<6>(a, b, c[6]));
    }

    INLINE void add(Ext a, Fp b) {
        UNROLL
        for (int i = 0; i < 4; i++)
            c[i] = settle(product(a.c[i], b, c[i]));
    }

    INLINE Ext value() const {
        return {{reduce(settle(wrap(c[0], c[4]))), reduce(settle(wrap(c[1], c[5]))),
                 reduce(settle(wrap(c[2], c[6]))), reduce(c[3])}};
    }
};

// a · x + b · y
template <class T>
INLINE Ext dot(Ext a, Ext x, Ext b, T y) {
    Dot<Ext> sum = Dot<Ext>::of(a, x);
    sum.add(b, y);
    return sum.value();
}

INLINE Ext dot(Ext a, Fp x, Ext b, Fp y) {
    Ext sum;
    UNROLL
    for (int i = 0; i < 4; i++)
        sum.c[i] = reduce(product(a.c[i], x, product(b.c[i], y)));
    return sum;
}

// Loads from device memory that no thread of this launch writes.
#ifdef VORTICA_EMULATED
template <class T>
INLINE T read(const T* from) {
    return *from;
}
#else
INLINE Fp read(const Fp* from) { return {__ldg(&from->v)}; }
INLINE Ext read(const Ext* from) {
    const uint4 words = __ldg((const uint4*)from);
    return {{{words.x}, {words.y}, {words.z}, {words.w}}};
}
template <class T>
INLINE T* read(T* const* from) {
    return (T*)__ldg((const u64*)from);
}
#endif
