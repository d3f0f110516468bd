// The program's frequencies, the connector, phantom instructions and the three lookup tables.

// The record is how often the instruction was executed.
ROW_KERNEL(program, row.out.put(row.word[0]))

// The record has the pc, three operands and the time.
INLINE void phantom_row(Accesses& row) {
    for (u32 i = 0; i < 5; i++)
        row.out.put(row.word[i]);
    row.out.put_flag(true);
}
ROW_KERNEL(phantom, phantom_row(row))

// The segment's start, and then its end. Each record has the pc, the time, whether the guest has
// exited, and its exit code.
INLINE void connector_row(Accesses& row, bool is_start) {
    for (u32 i = 0; i < 4; i++)
        row.out.put(row.word[i]);
    row.out.put(low_bits(row.word[1], row.counts.tables.range_bits));
    row.out.put_flag(is_start);
    row.counts.timestamp(row.word[1]);
}
ROW_KERNEL(connector, connector_row(row, number == 0))

// Every value of 0 bits, then of 1 bit, and so on. The last row starts a length that has no counts.
KERNEL(range_table, Rows, 128, 1) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts&) {
        const u32 bits = 31 - __clz(row + 1);
        out.put(row + 1 - (1 << bits));
        out.put(bits);
        out.put(1u << bits);
        out.put(p.tables.range[row]);
    });
}

KERNEL(byte_pair_table, Rows, 128, 1) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts&) {
        out.put_bits(row >> 8, 8);
        out.put_bits(row, 8);
        out.put(p.tables.byte_pairs[row]);
        out.put(p.tables.byte_pairs[(1 << 16) + row]);
    });
}

KERNEL(tuple_table, Rows, 128, 1) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts&) {
        out.put(row / p.tables.tuple_sizes[1]);
        out.put(row % p.tables.tuple_sizes[1]);
        out.put(p.tables.tuples[row]);
    });
}
