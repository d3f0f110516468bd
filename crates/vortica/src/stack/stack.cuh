// Reads the stacked matrix in place. Its columns, end to end, are a list of segments.

// A reader for indices that never decrease.
struct Cursor {
    const Segment *next, *last;
    const Fp* cells = nullptr;
    u64 first = 0, end = 0;
    u32 log_spread = 0, log_step = 0;

    INLINE Cursor(const StackView& stack) : next(stack.segments), last(next + stack.count - 1) {}

    INLINE void seek(u64 index) {
        if (index < end)
            return;
        const Segment* segment = find_job(next, (u32)(last - next) + 1, index);
        next = segment + 1;
        cells = segment->cells;
        first = segment->first;
        end = segment == last ? ~0ull : next->first;
        log_spread = segment->log_spread;
        log_step = segment->log_step;
    }

    // The cell at an index within the segment that `seek` found.
    INLINE Fp at(u64 index) const {
        const u64 offset = index - first;
        if (!cells || low_bits((u32)offset, log_spread))
            return {0};
        return read(cells + (offset >> log_spread << log_step));
    }

    // values[i] = the cell at index + (i << log_stride), for i below `count`
    template <int N>
    INLINE void load(Fp (&values)[N], u64 index, u32 log_stride, u32 count = N) {
        seek(index);
        if (count >= N && cells && (log_spread | log_step) == 0 &&
            index + ((u64)(N - 1) << log_stride) < end) {
            const Fp* from = cells + (index - first);
            UNROLL
            for (int i = 0; i < N; i++, from += 1u << log_stride)
                values[i] = read(from);
        } else {
            UNROLL
            for (u32 i = 0; i < N && i < count; i++, index += 1u << log_stride) {
                seek(index);
                values[i] = at(index);
            }
        }
    }
};
