// The cores of the AIRs that compute on integers of N words: 1 for RV32IM, and 8 for 256 bits. A
// core's record starts with its two operands, and its columns hold numbers as limbs of one byte.

template <u32 N>
struct Integer {
    static constexpr u32 LIMBS = 4 * N;
    u32 words[N];

    INLINE explicit Integer(const u32* from) {
        for (u32 i = 0; i < N; i++)
            words[i] = from[i];
    }
    INLINE u32 operator[](u32 limb) const {
        return words[N == 1 ? 0 : limb / 4] >> 8 * (limb % 4) & 255;
    }
    INLINE u32 top() const { return words[N - 1] >> 24; }
    INLINE bool is_negative() const { return top() >= 128; }
    // A limb of the number with its sign extended, if it `is_signed`.
    INLINE u32 extended(u32 limb, bool is_signed) const {
        return limb < LIMBS ? (*this)[limb] : is_signed && is_negative() ? 255 : 0;
    }
    INLINE void put(RowWriter& out) const { out.put_bytes(words, N); }
};

// The highest limb in which two numbers differ, or LIMBS if they are equal.
template <u32 N>
INLINE u32 highest_difference(const Integer<N>& x, const Integer<N>& y) {
    u32 found = 4 * N;
    for (u32 i = 0; i < 4 * N; i++)
        if (x[i] != y[i])
            found = i;
    return found;
}

// Goes through so many `limbs` of x y + z, lowest first, and gives `visit` each with its carry.
template <class X, class Y, class Z, class Visit>
INLINE void multiply(u32 limbs, X x, Y y, Z z, Visit visit) {
    for (u32 i = 0, carry = 0; i < limbs; i++) {
        u32 sum = carry + z(i);
        for (u32 k = 0; k <= i; k++)
            sum += x(k) * y(i - k);
        carry = sum >> 8;
        visit(i, sum & 255, carry);
    }
}

// The result, the operands, and a flag for each of add, sub, xor, or and and.
template <u32 N>
INLINE void alu_core(Accesses& row) {
    const Integer<N> b(row.word), c(row.word + N);
    const u32 opcode = row.word[2 * N];
    const bool is_sub = opcode == 1, is_bitwise = opcode >= 2;
    for (u32 i = 0, carry = is_sub; i < b.LIMBS; i++) {
        const u32 sum = b[i] + (is_sub ? 255 - c[i] : c[i]) + carry;
        const u32 a = !is_bitwise   ? sum & 255
                      : opcode == 2 ? b[i] ^ c[i]
                      : opcode == 3 ? b[i] | c[i]
                                    : b[i] & c[i];
        carry = sum >> 8;
        row.out.put(a);
        // A sum's limb is shown to be a byte by its exclusive or with itself.
        row.counts.exclusive_or(is_bitwise ? b[i] : a, is_bitwise ? c[i] : a);
    }
    b.put(row.out);
    c.put(row.out);
    row.out.put_one_hot(opcode, 5);
}

// Whether x < y, as shown by the highest limb in which they differ. A signed top limb is from -128
// to 127.
template <u32 N>
struct Comparison {
    i32 x_top, y_top, difference;
    u32 limb;

    INLINE Comparison(const Integer<N>& x, const Integer<N>& y, bool is_signed, Counts& counts)
        : x_top(is_signed ? (signed char)x.top() : (i32)x.top()),
          y_top(is_signed ? (signed char)y.top() : (i32)y.top()), limb(highest_difference(x, y)) {
        difference = limb >= x.LIMBS - 1 ? y_top - x_top : (i32)y[limb] - (i32)x[limb];
        counts.bytes(x_top + 128 * is_signed, y_top + 128 * is_signed);
        if (difference != 0)
            counts.bytes(distance() - 1, 0);
    }
    INLINE bool is_less() const { return difference > 0; }
    INLINE u32 distance() const { return is_less() ? difference : -difference; }
    INLINE void put_tops(RowWriter& out) const {
        out.put_signed(x_top);
        out.put_signed(y_top);
    }
    INLINE void put_difference(RowWriter& out) const {
        out.put_one_hot(limb, 4 * N);
        out.put(distance());
    }
};

// The operands, the result, a flag for each of slt and sltu, and the comparison.
template <u32 N>
INLINE void less_than_core(Accesses& row) {
    const Integer<N> b(row.word), c(row.word + N);
    const u32 opcode = row.word[2 * N];
    const Comparison<N> comparison(b, c, opcode == 0, row.counts);
    b.put(row.out);
    c.put(row.out);
    row.out.put_flag(comparison.is_less());
    row.out.put_one_hot(opcode, 2);
    comparison.put_tops(row.out);
    comparison.put_difference(row.out);
}

// The operands, whether it is taken, the offset, a flag for each of blt, bltu, bge and bgeu, and
// the comparison around its result.
template <u32 N>
INLINE void branch_less_core(Accesses& row) {
    const Integer<N> a(row.word), b(row.word + N);
    const u32 offset = row.word[2 * N], opcode = row.word[2 * N + 1];
    const Comparison<N> comparison(a, b, opcode % 2 == 0, row.counts);
    a.put(row.out);
    b.put(row.out);
    row.out.put_flag(comparison.is_less() == (opcode < 2));
    row.out.put(offset);
    row.out.put_one_hot(opcode, 4);
    comparison.put_tops(row.out);
    row.out.put_flag(comparison.is_less());
    comparison.put_difference(row.out);
}

// The operands, whether it is taken, the offset, a flag for each of beq and bne, and the inverse of
// the difference at the lowest limb that has one.
template <u32 N>
INLINE void branch_equal_core(Accesses& row) {
    const Integer<N> a(row.word), b(row.word + N);
    const u32 offset = row.word[2 * N], opcode = row.word[2 * N + 1];
    u32 limb = 0;
    while (limb < a.LIMBS && a[limb] == b[limb])
        limb++;
    const bool is_equal = limb == a.LIMBS;
    const Fp inverse = is_equal ? Fp{0} : invert(signed_to_field(a[limb] - b[limb]));
    a.put(row.out);
    b.put(row.out);
    row.out.put_flag(is_equal == (opcode == 0));
    row.out.put(offset);
    row.out.put_one_hot(opcode, 2);
    for (u32 i = 0; i < a.LIMBS; i++)
        row.out.put(i == limb ? inverse : Fp{0});
}

// The result, the operands, a flag for each of sll, srl and sra, the power of two for either
// direction, the sign, the distance in bits and in limbs, and the bits that leave each limb.
template <u32 N>
INLINE void shift_core(Accesses& row) {
    const Integer<N> b(row.word), c(row.word + N);
    const u32 opcode = row.word[2 * N], distance = c[0] % (32 * N);
    const u32 limbs = distance / 8, bits = distance % 8;
    const bool is_left = opcode == 0, is_signed = opcode == 2;
    auto result = [&](u32 i) {
        // An index below zero wraps, and so gives a limb of the extension.
        auto limb = [&](u32 index) { return b.extended(index, is_signed); };
        return 255 & (is_left ? (limb(i - limbs) << 8 | limb(i - limbs - 1)) >> (8 - bits)
                              : (limb(i + limbs + 1) << 8 | limb(i + limbs)) >> bits);
    };
    for (u32 i = 0; i < b.LIMBS; i += 2) {
        row.out.put(result(i));
        row.out.put(result(i + 1));
        row.counts.bytes(result(i), result(i + 1));
    }
    b.put(row.out);
    c.put(row.out);
    row.out.put_one_hot(opcode, 3);
    row.out.put(u32(is_left) << bits);
    row.out.put(u32(!is_left) << bits);
    row.out.put_flag(is_signed && b.is_negative());
    row.out.put_one_hot(bits, 8);
    row.out.put_one_hot(limbs, b.LIMBS);
    for (u32 i = 0; i < b.LIMBS; i++) {
        const u32 carry = is_left ? b[i] >> (8 - bits) : low_bits(b[i], bits);
        row.out.put(carry);
        row.counts.range(carry, bits);
    }
    // The bits of c's lowest limb above the distance are ignored.
    row.counts.range(c[0] / (32 * N), N == 1 ? 3 : 0);
    if (is_signed)
        row.counts.exclusive_or(b.top(), 128);
}

// The low half of the product, the operands, and a flag.
template <u32 N>
INLINE void multiply_core(Accesses& row) {
    const Integer<N> b(row.word), c(row.word + N);
    multiply(
        b.LIMBS, [&](u32 i) { return b[i]; }, [&](u32 i) { return c[i]; }, [](u32) { return 0u; },
        [&](u32, u32 limb, u32 carry) {
            row.out.put(limb);
            row.counts.tuple(limb, carry);
        });
    b.put(row.out);
    c.put(row.out);
    row.out.put_flag(true);
}
