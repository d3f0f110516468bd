// The leaves of `merkle.cu`, hashed by half the warps in integers and by the others in doubles.

// The work of `hash_leaves` around a single call of the permutation. With one for rows and one for
// pairs, in each kind of lane, the code would not fit the instruction cache. With RESUMES, the
// codeword is only the last block of the rows, and `sponge.cu` has absorbed the others.
template <class Lane, bool RESUMES = false>
INLINE void hash_leaf(const HashLeaves& p, u32 leaf) {
    const Codeword& codeword = p.codeword;
    const u32 width = RESUMES ? 8 : codeword.width;
    Hash* waiting = shared_memory<Hash>() + threadIdx.x; // Their lanes are packed.
    Lane s[16] = {};
    u32 row = 0, column = 0, level = 0;
    NO_UNROLL
    for (;;) {
        if (column < width) {
            const u32 position = leaf << p.log_leaf_rows | reverse_bits(row, p.log_leaf_rows);
            const Fp* cells = row_of(codeword, position) + column * column_stride(codeword);
            if (RESUMES) {
                const u64 place = cells - codeword.cells, stride = 1ull << codeword.log_height;
                UNROLL
                for (u32 i = 0; i < 8; i++, cells += column_stride(codeword)) {
                    const u64 lane = place + i * stride;
                    s[i] = to_lane<Lane>(read(i < codeword.width ? cells : p.sponges.rate + lane));
                    s[i + 8] = to_lane<Lane>(read(p.sponges.capacity + lane));
                }
            } else {
                UNROLL
                for (int i = 0; i < 8; i++, cells += column_stride(codeword))
                    if (column + i < width)
                        s[i] = to_lane<Lane>(read(cells));
            }
            column += 8;
        } else {
            const Hash left = waiting[level++ * blockDim.x];
            UNROLL
            for (int i = 0; i < 8; i++) {
                s[i + 8] = s[i];
                unpack(s[i], left.lanes[i].v);
            }
        }
        rounds(s);
        const ExternalLayer<Lane> last(s);
        auto finish = [&](Lane* half) {
            last.apply_to_half(half);
            UNROLL
            for (int i = 0; i < 8; i++)
                half[i] = carried(half[i]);
        };
        if (column + 8 > width) // Otherwise the next block overwrites all of the rate.
            finish(s);
        if (column < width)
            finish(s + 8);
        if (column < width || row >> level & 1)
            continue;
        if (level == p.log_leaf_rows)
            break;

        Hash node;
        UNROLL
        for (int i = 0; i < 8; i++) {
            node.lanes[i].v = pack(s[i]);
            s[i] = s[i + 8] = Lane{};
        }
        waiting[level * blockDim.x] = node;
        row++, column = level = 0;
    }
    Hash root;
    UNROLL
    for (int i = 0; i < 8; i++)
        root.lanes[i] = from_lane(s[i]);
    ((Hash*)p.leaves)[reverse_bits(p.first_leaf + leaf, p.log_leaves)] = root;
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
