// Butterflies on 16 values in registers.
//
// The transform reduces a polynomial down a tree of moduli: block b of any level holds a remainder
// mod X^2m − t_b², and splits into the remainders mod X^m − t_b and X^m + t_b. The twiddle t_b is a
// root of unity to the power reverse_bits(b), the same on every level. So coefficients go in in
// natural order, evaluations come out in bit-reversed order, and a coset is just a later block.

INLINE void butterfly(Fp& low, Fp& high) {
    const Fp sum = low + high;
    high = low - high;
    low = sum;
}

// The level that pairs x[i] with x[i + 2^BIT]. With FIRST_IS_ONE, twiddles[0] is taken to be 1.
template <int BIT, bool FIRST_IS_ONE = false>
INLINE void butterflies(Fp (&x)[16], const Fp* twiddles) {
    UNROLL
    for (int i = 0; i < 16; i++)
        if (!(i >> BIT & 1)) {
            Fp& high = x[i | 1 << BIT];
            if (!FIRST_IS_ONE || i >> (BIT + 1))
                high = high * twiddles[i >> (BIT + 1)];
            butterfly(x[i], high);
        }
}

INLINE int reverse4(int i) { return (i & 1) << 3 | (i & 2) << 1 | (i & 4) >> 1 | (i & 8) >> 3; }

// The DFT of size 16, in natural order. With INVERSE it is 16 times the inverse.
template <bool INVERSE>
INLINE void dft16(Fp (&x)[16]) {
    butterflies<3, true>(x, FIRST_TWIDDLES);
    butterflies<2, true>(x, FIRST_TWIDDLES);
    butterflies<1, true>(x, FIRST_TWIDDLES);
    butterflies<0, true>(x, FIRST_TWIDDLES);
    Fp natural[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        natural[i] = x[reverse4(INVERSE ? -i & 15 : i)];
    UNROLL
    for (int i = 0; i < 16; i++)
        x[i] = natural[i];
}
