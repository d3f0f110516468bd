// Hashes a codeword some columns at a time, so that it need not be whole in memory. A thread takes
// one row, so its block is short, and soon makes way for another proof's kernel.
//
// Between launches each row's sponge lies in eight columns for its capacity. Of its rate, only the
// lanes that the next block does not overwrite are stored.

template <class Lane>
INLINE void absorb_row(const Absorb& p, u32 row) {
    Fp *rate = p.sponges.rate + row, *capacity = p.sponges.capacity + row;
    const u64 stride = 1ull << p.log_rows;
    Lane s[16] = {};
    if (p.resumes) {
        UNROLL
        for (int i = 0; i < 8; i++)
            s[i + 8] = to_lane<Lane>(capacity[i * stride]);
    }
    const Fp* cells = p.cells + row;
    NO_UNROLL
    for (u32 left = p.blocks;;) {
        UNROLL
        for (int i = 0; i < 8; i++, cells += p.stride)
            s[i] = to_lane<Lane>(*cells);
        rounds(s);
        const ExternalLayer<Lane> last(s);
        last.apply_to_half(s + 8);
        if (--left == 0) {
            if (p.next_width < 8)
                last.apply_to_half(s);
            break;
        }
        UNROLL
        for (int i = 8; i < 16; i++)
            s[i] = carried(s[i]);
    }
    UNROLL
    for (u32 i = 0; i < 8; i++) {
        capacity[i * stride] = from_lane(carried(s[i + 8]));
        if (i >= p.next_width)
            rate[i * stride] = from_lane(carried(s[i]));
    }
}

// Absorbs whole blocks of `cells`, which may lie where the rate is stored.
KERNEL(absorb_columns, Absorb, 128, 6) {
    if (p.has_doubles && uses_doubles())
        absorb_row<double>(p, (u32)thread_index());
    else
        absorb_row<Fp>(p, (u32)thread_index());
}

// The leaves, from the sponges with their last blocks.
KERNEL(hash_leaves_of_sponges, HashLeaves, 128, 6) {
    if (thread_index() >> (p.codeword.log_height - p.log_leaf_rows))
        return;
    if (p.has_doubles && uses_doubles())
        hash_leaf<double, true>(p, (u32)thread_index());
    else
        hash_leaf<Fp, true>(p, (u32)thread_index());
}
