// Arithmetic modulo any odd m < R = 2^(32 N), in Montgomery form.

template <u32 N>
struct Integer {
    u32 words[N];

    INLINE static Integer load(const u32* from) {
        Integer value;
        UNROLL
        for (u32 i = 0; i < N; i++)
            value.words[i] = from[i];
        return value;
    }

    INLINE bool is_zero() const {
        u32 any = 0;
        UNROLL
        for (u32 i = 0; i < N; i++)
            any |= words[i];
        return any == 0;
    }

    // Adds `other` if `enabled`, and returns the carry.
    INLINE u32 add(const Integer& other, bool enabled = true) {
        u64 sum = 0;
        UNROLL
        for (u32 i = 0; i < N; i++)
            words[i] = (u32)(sum = (sum >> 32) + words[i] + (enabled ? other.words[i] : 0));
        return sum >> 32;
    }

    // Subtracts `other`, and returns the borrow.
    INLINE bool subtract(const Integer& other) {
        i64 difference = 0;
        UNROLL
        for (u32 i = 0; i < N; i++)
            words[i] = (u32)(difference = (difference >> 32) + words[i] - other.words[i]);
        return difference < 0;
    }

    INLINE void halve(u32 top_bit) {
        UNROLL
        for (u32 i = 0; i < N; i++)
            words[i] = words[i] >> 1 | (i + 1 < N ? words[(i + 1) % N] : top_bit) << 31;
    }
};

template <u32 N>
struct Residues {
    using Value = Integer<N>;
    Value m;
    u32 negated_inverse; // −1 / m, modulo 2^32

    // For carry · R + value < 2m.
    INLINE Value from_below_2m(Value value, u32 carry) const {
        const bool borrow = value.subtract(m);
        value.add(m, borrow && !carry);
        return value;
    }

    INLINE Value sum(Value a, const Value& b) const {
        const u32 carry = a.add(b);
        return from_below_2m(a, carry);
    }

    INLINE Value difference(Value a, const Value& b) const {
        const bool borrow = a.subtract(b);
        a.add(m, borrow);
        return a;
    }

    // a · b / R, for any a and b < m. Each word of a is added in, and one word is divided out.
    INLINE Value product(const Value& a, const Value& b) const {
        Value total = {};
        u32 top = 0;
        UNROLL
        for (u32 i = 0; i < N; i++) {
            u64 sum = 0, reduced = 0;
            const u32 multiple = (total.words[0] + a.words[i] * b.words[0]) * negated_inverse;
            UNROLL
            for (u32 j = 0; j < N; j++) {
                sum = multiply_add(a.words[i], b.words[j], (sum >> 32) + total.words[j]);
                reduced = multiply_add(multiple, m.words[j], (reduced >> 32) + (u32)sum);
                if (j > 0)
                    total.words[(j + N - 1) % N] = (u32)reduced;
            }
            const u64 high = (sum >> 32) + (reduced >> 32) + top;
            total.words[N - 1] = (u32)high;
            top = high >> 32;
        }
        return from_below_2m(total, top);
    }

    // a / b, not in Montgomery form, or 0 if b is 0. The binary Euclidean algorithm needs no prime
    // m. It keeps x · b = u · a and y · b = v · a, and ends with u = 0 and v = 1.
    INLINE Value quotient(const Value& a, const Value& b) const {
        Value u = b, v = m, x = a, y = {};
        while (!u.is_zero()) {
            if (u.words[0] & 1) {
                Value smaller = u;
                if (smaller.subtract(v)) {
                    const Value old_u = u, old_x = x;
                    u = v, x = y, v = old_u, y = old_x;
                }
                u.subtract(v);
                x = difference(x, y);
            }
            u.halve(0);
            const u32 carry = x.add(m, x.words[0] & 1);
            x.halve(carry);
        }
        return y;
    }
};
