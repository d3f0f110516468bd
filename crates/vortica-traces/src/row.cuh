// Writing one row of a column-major trace, from left to right.

INLINE Fp to_field(u32 value) { return Fp{value} * Fp{R_SQUARED}; }
INLINE Fp signed_to_field(i32 value) { return to_field(from_signed((u32)value)); }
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
};
