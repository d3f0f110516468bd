// The variables of a trace at one row, read where the trace lies.
//
// Rows wrap around, which gives both the rotation of the last row and the cyclic lift of a trace
// shorter than the skip domain.

struct Row {
    const TraceView& trace;
    u32 row, next;

    INLINE Row(const TraceView& trace, u32 index)
        : trace(trace), row(low_bits(index, trace.log_height)),
          next(low_bits(index + 1, trace.log_height)) {}

    INLINE Fp cell(u32, u32 column) const { return read(read(trace.columns + column) + row); }
    INLINE Fp next_cell(u32, u32 column) const { return read(read(trace.columns + column) + next); }

    // is_first_row, is_transition or is_last_row
    INLINE Fp selector(u32, u32 index) const {
        return {(index == 0 ? row == 0 : (next == 0) == (index == 2)) ? FP_ONE : 0};
    }

    INLINE Fp variable(u32 v) const {
        if (v >= trace.first_selector)
            return selector(v, v - trace.first_selector);
        const bool rotated = v >= trace.width;
        return read(read(trace.columns + (rotated ? v - trace.width : v)) + (rotated ? next : row));
    }
};

// Where a variable's value at a point of one coset lies. Points come in tiles of 128, so that a
// generated kernel reaches every variable at a constant offset.
constexpr u32 LOG_COSET_TILE = 7;

INLINE u64 coset_offset(const TraceView& trace, u32 variable, u32 point) {
    const u64 tile = (u64)(point >> LOG_COSET_TILE) * (trace.first_selector + 3) + variable;
    return tile << LOG_COSET_TILE | low_bits(point, LOG_COSET_TILE);
}
