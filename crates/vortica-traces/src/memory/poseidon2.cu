// The distinct compressions of the boundary and Merkle rows, in the order of their first use, and
// the Poseidon2 row of each. Compressions are numbered through the boundary rows and then the
// Merkle rows.

struct Compression {
    Fp inputs[16];
    u32 output; // Its first word.
};

INLINE Compression compression(const Compressions& p, u32 index) {
    const bool is_leaf = index < p.boundary_rows;
    const Columns& trace = is_leaf ? p.tree.boundary : p.tree.merkle;
    const u32* row = trace.cells + (is_leaf ? index : index - p.boundary_rows);
    const u32 first_input = is_leaf ? 3 : 15, first_output = is_leaf ? 11 : 7;
    Compression found;
    UNROLL
    for (u32 i = 0; i < 16; i++)
        found.inputs[i] = {is_leaf && i >= 8 ? 0 : row[(first_input + i) * trace.height]};
    found.output = row[first_output * trace.height];
    return found;
}

KERNEL(find_equal, Compressions, 128, 1) {
    if (thread_index() >= p.total)
        return;
    const u32 index = (u32)thread_index();
    const Compression own = compression(p, index);
    u32 slot = own.output & p.slot_mask;
    for (;; slot = (slot + 1) & p.slot_mask) {
        const u32 holder = atomicCAS(p.firsts + slot, NONE, index);
        if (holder == NONE)
            break;
        const Compression other = compression(p, holder);
        u32 difference = 0;
        UNROLL
        for (u32 i = 0; i < 16; i++)
            difference |= own.inputs[i].v ^ other.inputs[i].v;
        if (difference == 0) {
            // The least index wins, so the trace does not depend on the order of threads.
            if (index < holder)
                atomicMin(p.firsts + slot, index);
            break;
        }
    }
    atomicAdd(p.counts + slot, 1u);
    p.slots[index] = slot;
}

// Calls `visit` with the slot of each compression in this thread's group that is the first of its
// kind.
template <class Visit>
INLINE void for_distinct(const Compressions& p, Visit visit) {
    const u32 first = (u32)thread_index() * GROUP;
    for (u32 index = first; index < min(first + GROUP, p.total); index++)
        if (p.firsts[p.slots[index]] == index)
            visit(p.slots[index]);
}

KERNEL(count_distinct, Compressions, 128, 1) {
    if (thread_index() * GROUP >= p.total)
        return;
    u32 count = 0;
    for_distinct(p, [&](u32) { count++; });
    p.groups[thread_index()] = count;
}

KERNEL(list_distinct, Compressions, 128, 1) {
    if (thread_index() * GROUP >= p.total)
        return;
    u32 row = p.groups[thread_index()];
    for_distinct(p, [&](u32 slot) { p.rows[row++] = slot; });
}

// Writes the columns of each round as the permutation goes through it.
struct RoundColumns {
    RowWriter& out;
    bool has_cubes;

    INLINE void before_sbox(Fp lane, u32 constant) {
        const Fp x = {from_signed(add(lane.v, constant))};
        if (has_cubes)
            out.put(x * x * x);
    }
    INLINE void after_partial_sbox(Fp lane) { out.put(lane); }
    INLINE void after_full_round(const Fp (&state)[16]) { out.put(state); }
};

// A padding row permutes zeros, and is looked up by nobody.
KERNEL(poseidon2_rows, Compressions, 128, 1) {
    if (thread_index() >= p.trace.height)
        return;
    Compression own = {};
    u32 uses = 0;
    if (thread_index() < p.distinct) {
        const u32 slot = p.rows[thread_index()];
        own = compression(p, p.firsts[slot]);
        uses = p.counts[slot];
    }
    RowWriter out(p.trace, thread_index());
    out.put(1u); // The column `export`, which no constraint reads.
    out.put(own.inputs);
    permute(own.inputs, RoundColumns{out, p.has_cubes != 0});
    out.put(uses);
}
