// The scalar field of BN254, of order q < 0.19 · R, in Montgomery form with R = 2^256.
//
// An `Fr` is below 2q. A product of two is then below 1.76 q, and needs no correction.

struct alignas(16) Fr {
    u32 w[8];
};

INLINE Fr fr_order() {
    return {{0xf0000001, 0x43e1f593, 0x79b97091, 0x2833e848, 0x8181585d, 0xb85045b6, 0xe131a029,
             0x30644e72}};
}
INLINE Fr fr_r_less_order() {
    return {{0x0fffffff, 0xbc1e0a6c, 0x86468f6e, 0xd7cc17b7, 0x7e7ea7a2, 0x47afba49, 0x1ece5fd6,
             0xcf9bb18d}};
}
INLINE Fr fr_r_less_twice_order() {
    return {{0x1ffffffe, 0x783c14d8, 0x0c8d1edd, 0xaf982f6f, 0xfcfd4f45, 0x8f5f7492, 0x3d9cbfac,
             0x9f37631a}};
}
INLINE Fr fr_r_squared() {
    return {{0xae216da7, 0x1bb8e645, 0xe35c59e3, 0x53fe3ab1, 0x53bb8085, 0x8c49833d, 0x7f4e44a5,
             0x0216d0b1}};
}
constexpr u32 FR_NEGATIVE_INVERSE = 0xefffffff; // −1 / q, mod 2^32

// Each carry chain is one statement, so that nothing is scheduled into it, and copies its inputs
// before it writes a word that might share their register.

// x += y. Returns the carry.
INLINE u32 add_words(Fr& x, const Fr& y) {
#ifdef VORTICA_EMULATED
    u64 sum = 0;
    for (int i = 0; i < 8; i++)
        x.w[i] = (u32)(sum = (sum >> 32) + x.w[i] + y.w[i]);
    return (u32)(sum >> 32);
#else
    u32 carry;
    asm("{ .reg .u32 y<8>; mov.u32 y0, %9; mov.u32 y1, %10; mov.u32 y2, %11; mov.u32 y3, %12;"
        "mov.u32 y4, %13; mov.u32 y5, %14; mov.u32 y6, %15; mov.u32 y7, %16;"
        "add.cc.u32 %0, %0, y0; addc.cc.u32 %1, %1, y1; addc.cc.u32 %2, %2, y2;"
        "addc.cc.u32 %3, %3, y3; addc.cc.u32 %4, %4, y4; addc.cc.u32 %5, %5, y5;"
        "addc.cc.u32 %6, %6, y6; addc.cc.u32 %7, %7, y7; addc.u32 %8, 0, 0; }"
        : "+r"(x.w[0]), "+r"(x.w[1]), "+r"(x.w[2]), "+r"(x.w[3]), "+r"(x.w[4]), "+r"(x.w[5]),
          "+r"(x.w[6]), "+r"(x.w[7]), "=r"(carry)
        : "r"(y.w[0]), "r"(y.w[1]), "r"(y.w[2]), "r"(y.w[3]), "r"(y.w[4]), "r"(y.w[5]), "r"(y.w[6]),
          "r"(y.w[7]));
    return carry;
#endif
}

// x[0..8] += Σ a[2j] · b · 2^(64 j) over FIRST ≤ j < 4. The products do not overlap, so each is one
// instruction. With FOLD, the carry out of `left + right` comes in at the bottom.
template <int FIRST, bool FOLD = false>
INLINE void add_row(u32* x, const u32* a, u32 b, u32 left = 0, u32 right = 0) {
#ifdef VORTICA_EMULATED
    u64 sum = FOLD ? (u64)left + right : 0;
    for (int j = 2 * FIRST; j < 8; j += 2) {
        const u64 wide = (u64)a[j] * b;
        x[j] = (u32)(sum = (sum >> 32) + x[j] + (u32)wide);
        x[j + 1] = (u32)(sum = (sum >> 32) + x[j + 1] + (wide >> 32));
    }
    x[8] += (u32)(sum >> 32);
#else
    // clang-format off
#define PAIR(mad, low, high, limb) \
    mad ".lo.cc.u32 " low ", " limb ", b, " low "; madc.hi.cc.u32 " high ", " limb ", b, " high ";"
#define FROM_3(mad) PAIR(mad, "%6", "%7", "a3") "addc.u32 %8, %8, 0; }"
#define FROM_2(mad) PAIR(mad, "%4", "%5", "a2") FROM_3("madc")
#define FROM_1(mad) PAIR(mad, "%2", "%3", "a1") FROM_2("madc")
#define FROM_0(mad) PAIR(mad, "%0", "%1", "a0") FROM_1("madc")
#define CHAIN(text) \
    asm("{ .reg .u32 a<4>, b, low; mov.u32 a0, %9; mov.u32 a1, %10; mov.u32 a2, %11;" \
        "mov.u32 a3, %12; mov.u32 b, %13;" text \
        : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3]), "+r"(x[4]), "+r"(x[5]), "+r"(x[6]), \
          "+r"(x[7]), "+r"(x[8]) \
        : "r"(a[0]), "r"(a[2]), "r"(a[4]), "r"(a[6]), "r"(b), "r"(left), "r"(right))
    if constexpr (FOLD) CHAIN("add.cc.u32 low, %14, %15;" FROM_0("madc"));
    else if constexpr (FIRST == 0) CHAIN(FROM_0("mad"));
    else if constexpr (FIRST == 1) CHAIN(FROM_1("mad"));
    else if constexpr (FIRST == 2) CHAIN(FROM_2("mad"));
    else if constexpr (FIRST == 3) CHAIN(FROM_3("mad"));
    // clang-format on
#endif
}

// A product in progress: the sum of two numbers, one for the rows that start at an even word and
// one for the others. A register then always pairs with the same neighbour.
struct FrProduct {
    u32 halves[2][17] = {};

    // Adds (the words of `a` from FIRST on) · b at word I, and the multiple of q that clears word
    // I.
    template <int I, int FIRST>
    INLINE void step(const Fr& a, u32 b) {
        u32 *aligned = halves[I & 1] + I, *shifted = halves[~I & 1] + I + 1;
        add_row<(FIRST + 1) / 2>(aligned, a.w, b);
        add_row<FIRST / 2>(shifted, a.w + 1, b);
        const Fr q = fr_order();
        const u32 low = aligned[0] + shifted[-1], multiple = low * FR_NEGATIVE_INVERSE;
        add_row<0, true>(shifted, q.w + 1, multiple, aligned[0], shifted[-1]);
        aligned[0] = low;
        add_row<0>(aligned, q.w, multiple);
    }

    template <int I = 0>
    INLINE Fr multiply(const Fr& a, const Fr& b) {
        step<I, 0>(a, b.w[I]);
        if constexpr (I < 7)
            return multiply<I + 1>(a, b);
        return upper_half();
    }

    // Word I meets itself once and the higher words twice, which takes 36 products for 64.
    template <int I = 0>
    INLINE Fr square(const Fr& a, Fr twice) {
        twice.w[I] = a.w[I];
        if constexpr (I < 7)
            twice.w[I + 1] &= ~1u;
        step<I, I>(twice, a.w[I]);
        if constexpr (I < 7)
            return square<I + 1>(a, twice);
        return upper_half();
    }

    INLINE Fr upper_half() const {
        Fr even, odd;
        UNROLL
        for (int i = 0; i < 8; i++) {
            even.w[i] = halves[0][8 + i];
            odd.w[i] = halves[1][8 + i];
        }
        add_words(even, odd);
        return even;
    }
};

INLINE Fr operator*(const Fr& a, const Fr& b) { return FrProduct().multiply(a, b); }

INLINE Fr square(const Fr& a) {
    Fr twice = a;
    add_words(twice, a);
    return FrProduct().square(a, twice);
}

// x − bound if that is not negative, and otherwise x. `complement` is R − bound.
INLINE Fr fold_below(const Fr& x, const Fr& complement) {
    Fr less = x;
    const bool reached = add_words(less, complement);
    UNROLL
    for (int i = 0; i < 8; i++)
        less.w[i] = reached ? less.w[i] : x.w[i];
    return less;
}

INLINE Fr operator+(Fr a, const Fr& b) {
    add_words(a, b);
    return fold_below(a, fr_r_less_twice_order());
}

// Between an element and the integer below q that it stands for.
INLINE Fr from_integer(const Fr& integer) { return integer * fr_r_squared(); }
INLINE Fr to_integer(const Fr& x) { return fold_below(x * Fr{{1}}, fr_r_less_order()); }
