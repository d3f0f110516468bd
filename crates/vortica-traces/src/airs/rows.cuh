// Giving the rows of a trace to the threads of a grid.

// Calls `make` with each of this thread's rows, a writer at its first column, and the block's
// counts. A block has several rows for each thread, over which its cache of counts pays off.
template <class Make>
INLINE void for_each_row(const Rows& p, Make make) {
    Counts counts(p.tables);
    u64 row = (u64)blockIdx.x * blockDim.x * p.rows_per_thread + threadIdx.x;
    NO_UNROLL
    for (u32 i = 0; i < p.rows_per_thread && row < p.trace.height; i++, row += blockDim.x) {
        RowWriter out(p.trace, row);
        make((u32)row, out, counts);
    }
    counts.flush();
}

// For an AIR that has one row for each record, and then rows of zeros. It calls `make` with the
// accesses of each record, at its first word.
template <class Make>
INLINE void for_each_record(const Rows& p, Make make) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts& counts) {
        if (row >= p.record_count)
            return out.put_zeros(p.width);
        Accesses accesses = {out, counts, p.records + (u64)row * p.record_words};
        make(accesses, row);
    });
}

// A kernel for such an AIR, whose `body` has the accesses `row` and the row's `number`.
#define ROW_KERNEL(name, ...)                                                                      \
    KERNEL(name, Rows, 128, 1) {                                                                   \
        for_each_record(p, [&](Accesses& row, u32 number) { __VA_ARGS__; });                       \
    }
