// Hashing the rows that WHIR opens, and the traces that show it: one row for each chunk of an
// opened row, and one for each compression on a Merkle path.

struct alignas(16) State {
    Fp lanes[16];
};

// The state of the sponge with chunk number `at` absorbed, given the one `before` it.
INLINE State absorb(const OpenedRows& p, u64 at, const Chunk& chunk, State before) {
    const Hash values = ((const Hash*)p.values)[at];
    UNROLL
    for (u32 i = 0; i < 16; i++)
        if (i < 8 && i < chunk.length)
            before.lanes[i] = values.lanes[i % 8];
        else if (chunk.index == 0)
            before.lanes[i] = {0};
    return before;
}

// A sponge is serial, so one thread takes a whole row, and leaves what the trace needs.
KERNEL(hash_rows, OpenedRows, 128, 1) {
    if (thread_index() >= p.count)
        return;
    State state = {};
    Ext sum = {}, remainder = {};
    NO_UNROLL
    for (u32 index = 0; index < p.chunk_count; index++) {
        const Chunk chunk = p.chunks[index];
        const u64 at = thread_index() * p.chunk_count + index;
        state = absorb(p, at, chunk, state);
        const Ext* powers = (const Ext*)p.powers + 2 * chunk.first_column;
        UNROLL
        for (u32 i = 0; i < 8; i++)
            if (i < chunk.length) {
                sum = sum + powers[2 * i] * state.lanes[i];
                remainder = remainder + powers[2 * i + 1] * state.lanes[i];
            }
        permute(state.lanes);
        ((State*)p.states)[at] = state;
        ((Ext*)p.sums)[at] = sum;
    }
    ((Ext*)p.remainders)[thread_index()] = remainder;
}

KERNEL(opened_rows, RowsTrace, 128, 1) {
    const OpenedRows& rows = p.rows;
    const u64 at = thread_index();
    const u32 row = at / rows.chunk_count, index = at % rows.chunk_count;
    if (row >= rows.count)
        return;
    const Chunk chunk = rows.chunks[index];
    const Ext *sums = (const Ext*)rows.sums, *powers = (const Ext*)rows.powers;
    const State* states = (const State*)rows.states;
    RowWriter out(p.trace, p.first_row + at);
    // What all chunks of a row share stands in the same columns of the trace of remainders.
    auto copy = [&](u32 first, u32 columns) {
        const u32* cells = p.remainders.cells + p.first_short_row + row;
        for (u32 column = first; column < first + columns; column++)
            out.put(Fp{cells[column * p.remainders.height]});
    };

    copy(0, 2); // The proof and the query.
    out.put(chunk.commitment);
    out.put(u32(row % p.cosets));
    out.put(chunk.index);
    out.put_flag(at == 0);
    out.put_flag(index == 0 && row % p.cosets == 0);
    out.put_flag(chunk.index == 0);
    out.put_flag(index == 0);
    for (u32 i = 0; i < 8; i++)
        out.put_flag(i < chunk.length);
    out.put((index == 0 ? Ext{} : sums[at - 1]).c);
    out.put(sums[at].c);
    // The powers of the even columns and of the last. None is beyond the chunk's end.
    for (u32 i = 0; i <= 8; i += 2)
        out.put(powers[2 * (chunk.first_column + min(i, chunk.length - 1))].c);
    copy(45, 4); // The challenge.
    out.put(absorb(rows, at, chunk, states[at - (at > 0)]).lanes);
    out.put(states[at].lanes);
    copy(81, 8); // The coset's twiddle, and the query's point, value and sample.
}

// One thread follows one path. It first joins the cosets' hashes, level by level, and finds the
// inputs of each level in the trace. The last row shows the root as both of its inputs.
KERNEL(merkle_paths, PathsTrace, 128, 1) {
    if (thread_index() >= p.count)
        return;
    constexpr u32 OUTPUT_COLUMN = 29;
    const Path path = p.paths[thread_index()];
    const u32* leaves = (path.round == 0 ? p.first_states : p.later_states) + path.first_leaf;
    const u32 first_row = p.first_row + path.first_row, joins = p.cosets - 1;
    // The cosets' hashes come first, and then the output of each row.
    auto node = [&](u32 number) {
        const bool is_leaf = number < p.cosets;
        const u32* cells = is_leaf ? leaves + number * path.leaf_stride
                                   : p.trace.cells + OUTPUT_COLUMN * p.trace.height + first_row +
                                         number - p.cosets;
        Hash found;
        UNROLL
        for (u32 i = 0; i < 8; i++)
            found.lanes[i] = {cells[is_leaf ? i : i * p.trace.height]};
        return found;
    };

    u32 leaf_levels = 0;
    while (p.cosets >> leaf_levels > 1)
        leaf_levels++;
    u32 height = 0, place = 0, position = path.sample;
    NO_UNROLL
    for (u32 row = 0; row <= joins + path.siblings; row++) {
        const bool is_join = row < joins, is_last = row == joins + path.siblings;
        const bool is_right = !is_join && position % 2;
        const Hash own = node(is_join ? 2 * row : p.cosets + row - 1);
        const Hash other = is_join ? node(2 * row + 1)
                           : is_last
                               ? own
                               : ((const Hash*)(p.siblings + path.first_sibling))[row - joins];
        const Hash left = is_right ? other : own, right = is_right ? own : other;
        position >>= !is_join;

        RowWriter out(p.trace, first_row + row);
        out.put(p.proof);
        out.put_flag(true);
        out.put_flag(is_last);
        out.put_flag(is_join);
        out.put_flag(row + 1 == joins);
        out.put(place);
        out.put(path.sample);
        out.put(position);
        out.put(leaf_levels + path.siblings + 1);
        out.put(height);
        out.put(left.lanes);
        out.put(right.lanes);
        out.put(is_join ? 2u : u32(is_right));
        out.put(path.round);
        out.put(path.commitment);
        out.put(compress(left, right).lanes);

        if (!is_join || ++place == p.cosets >> (height + 1))
            height++, place = 0;
    }
}
