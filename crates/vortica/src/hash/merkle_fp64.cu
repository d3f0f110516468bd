// The leaves of `merkle.cu`, hashed by half the warps in integers and by the others in doubles.

// The work of `hash_leaves` around a single call of the permutation. With one for rows and one for
// pairs, in each kind of lane, the code would not fit the instruction cache.
template <class Lane>
INLINE void hash_leaf(const HashLeaves& p, u32 leaf) {
    const Codeword& codeword = p.codeword;
    const u32 width = codeword.width;
    Hash* waiting = shared_memory<Hash>() + threadIdx.x;
    Lane s[16] = {};
    u32 row = 0, column = 0, level = 0;
    NO_UNROLL
    for (;;) {
        if (column < width) {
            const u32 position = leaf << p.log_leaf_rows | reverse_bits(row, p.log_leaf_rows);
            const Fp* cells = row_of(codeword, position) + column * column_stride(codeword);
            UNROLL
            for (int i = 0; i < 8; i++, cells += column_stride(codeword)) {
                s[i] = column + i < width ? to_lane<Lane>(read(cells)) : carried(s[i]);
                s[i + 8] = carried(s[i + 8]);
            }
            column += 8;
        } else {
            const Hash left = waiting[level++ * blockDim.x];
            UNROLL
            for (int i = 0; i < 8; i++) {
                s[i + 8] = carried(s[i]);
                s[i] = to_lane<Lane>(left.lanes[i]);
            }
        }
        permute(s);
        if (column < width || row >> level & 1)
            continue;

        Hash node;
        UNROLL
        for (int i = 0; i < 8; i++) {
            node.lanes[i] = from_lane(s[i]);
            s[i] = s[i + 8] = Lane{};
        }
        if (level == p.log_leaf_rows) {
            ((Hash*)p.leaves)[reverse_bits(leaf, codeword.log_height - level)] = node;
            return;
        }
        waiting[level * blockDim.x] = node;
        row++, column = level = 0;
    }
}

// The warps of a multiprocessor take its four schedulers in turn. Choosing by that slot, and not by
// the block, keeps both kinds on each scheduler as blocks come and go. Either gives the same
// digest.
INLINE bool uses_doubles() {
#ifdef VORTICA_EMULATED
    return blockIdx.x % 2;
#else
    u32 slot;
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
    return slot / 4 % 2 == 0;
#endif
}

// The codeword has at least one column.
KERNEL(hash_leaves_with_fp64, HashLeaves, 128, 6) {
    if (thread_index() >> (p.codeword.log_height - p.log_leaf_rows))
        return;
    if (uses_doubles())
        hash_leaf<double>(p, (u32)thread_index());
    else
        hash_leaf<Fp>(p, (u32)thread_index());
}
