// The distinct states that other traces look up, in the order of their first use, and the Poseidon2
// row of each. Lookups are numbered through one list after the other.

constexpr u32 NONE = ~0u;

struct Lookup {
    Fp inputs[16];
    u32 bus;
};

INLINE Lookup lookup(const Permutations& p, u32 index) {
    const Inputs* list = p.lists;
    for (; index >= list->rows; list++)
        index -= list->rows;
    const u32* cells = list->cells + index * list->row_stride;
    Lookup found;
    UNROLL
    for (u32 i = 0; i < 16; i++)
        found.inputs[i] = {i < list->lanes ? cells[i * list->lane_stride] : 0};
    found.bus = list->bus;
    return found;
}

// A guest chooses its memory, and could make a simpler hash collide.
INLINE u32 hash_of(Lookup own) {
    permute(own.inputs);
    return own.inputs[0].v;
}

KERNEL(find_equal, Permutations, 128, 1) {
    if (thread_index() >= p.total)
        return;
    const u32 index = (u32)thread_index();
    const Lookup own = lookup(p, index);
    u32 slot = hash_of(own) & p.slot_mask;
    for (;; slot = (slot + 1) & p.slot_mask) {
        const u32 holder = atomicCAS(p.firsts + slot, NONE, index);
        if (holder == NONE)
            break;
        const Lookup other = lookup(p, holder);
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
    atomicAdd(p.counts + slot * p.buses + own.bus, 1u);
    p.slots[index] = slot;
}

// Calls `visit` with the slot of each lookup in this thread's group that is the first of its
// kind.
template <class Visit>
INLINE void for_distinct(const Permutations& p, Visit visit) {
    const u32 first = (u32)thread_index() * GROUP;
    for (u32 index = first; index < min(first + GROUP, p.total); index++)
        if (p.firsts[p.slots[index]] == index)
            visit(p.slots[index]);
}

KERNEL(count_distinct, Permutations, 128, 1) {
    if (thread_index() * GROUP >= p.total)
        return;
    u32 count = 0;
    for_distinct(p, [&](u32) { count++; });
    p.groups[thread_index()] = count;
}

KERNEL(list_distinct, Permutations, 128, 1) {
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
KERNEL(poseidon2_rows, Permutations, 128, 1) {
    if (thread_index() >= p.trace.height)
        return;
    const bool is_used = thread_index() < p.distinct;
    const u32 slot = is_used ? p.rows[thread_index()] : 0;
    Lookup own = is_used ? lookup(p, p.firsts[slot]) : Lookup{};
    RowWriter out(p.trace, thread_index());
    out.put(1u); // The column `export`, which no constraint reads.
    out.put(own.inputs);
    permute(own.inputs, RoundColumns{out, p.has_cubes != 0});
    for (u32 bus = 0; bus < p.buses; bus++)
        out.put(is_used ? p.counts[slot * p.buses + bus] : 0);
}
