// Writing one row of a column-major trace, from left to right.

INLINE Fp to_field(u32 value) { return Fp{value} * Fp{R_SQUARED}; }
INLINE Fp signed_to_field(i32 value) { return to_field(from_signed((u32)value)); }
INLINE u32 from_field(Fp value) { return (value * Fp{1}).v; }
INLINE Fp invert(Fp value) { return power(value, P - 2); }

struct RowWriter {
    Fp* cell;
    u64 height;

    INLINE RowWriter(const Columns& trace, u64 row)
        : cell((Fp*)trace.cells + row), height(trace.height) {}

    INLINE void skip(u32 columns) { cell += columns * height; }
    INLINE void put(Fp value) {
        *cell = value;
        skip(1);
    }
    INLINE void put(u32 value) { put(to_field(value)); }
    INLINE void put_flag(bool is_set) { put(Fp{is_set ? FP_ONE : 0}); }
    INLINE void put_signed(i32 value) { put(signed_to_field(value)); }

    template <u64 N>
    INLINE void put(const Fp (&values)[N]) {
        UNROLL
        for (u32 i = 0; i < N; i++)
            put(values[i]);
    }

    // Four columns, lowest byte first.
    INLINE void put_bytes(u32 word) {
        for (u32 shift = 0; shift < 32; shift += 8)
            put(word >> shift & 255);
    }

    INLINE void put_bytes(const u32* words, u32 count) {
        for (u32 i = 0; i < count; i++)
            put_bytes(words[i]);
    }

    // So many columns, of which only the one at `index` is 1. If that is past them, none is.
    INLINE void put_one_hot(u32 index, u32 columns) {
        for (u32 i = 0; i < columns; i++)
            put_flag(i == index);
    }

    INLINE void put_zeros(u32 columns) { put_one_hot(columns, columns); }

    // A column for each bit, lowest first.
    template <class Word>
    INLINE void put_bits(Word word, u32 bits = 8 * sizeof(Word)) {
        NO_UNROLL
        for (u32 i = 0; i < bits; i += 4, word >>= 4)
            for (u32 bit = 0; bit < 4; bit++)
                put_flag(word >> bit & 1);
    }

    // A column for each 16 bits, lowest first.
    template <class Word>
    INLINE void put_halfwords(Word word) {
        for (u32 shift = 0; shift < 8 * sizeof(Word); shift += 16)
            put(u32(word >> shift & 0xffff));
    }
};
