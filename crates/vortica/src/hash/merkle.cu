// Merkle trees over a codeword, and grinding, for whichever hash precedes this file.

// One thread hashes the 2^log_leaf_rows rows of a leaf, and the subtree over them. In the
// codeword's bit-reversed order those rows are neighbours, so only the leaf's own place is
// permuted.
KERNEL(hash_leaves, HashLeaves, 128, 1) {
    const Codeword& codeword = p.codeword;
    const u32 log_leaves = codeword.log_height - p.log_leaf_rows;
    if (thread_index() >> log_leaves)
        return;
    const u32 leaf = (u32)thread_index();
    // The left siblings that wait for their right ones, one for each level.
    Hash* waiting = shared_memory<Hash>() + threadIdx.x;
    Hash node;
    for (u32 row = 0; row >> p.log_leaf_rows == 0; row++) {
        const u32 position = leaf << p.log_leaf_rows | reverse_bits(row, p.log_leaf_rows);
        node = hash_row(row_of(codeword, position), column_stride(codeword), codeword.width);
        u32 level = 0;
        for (; row >> level & 1; level++)
            node = compress(waiting[level * blockDim.x], node);
        if (level < p.log_leaf_rows)
            waiting[level * blockDim.x] = node;
    }
    ((Hash*)p.leaves)[reverse_bits(leaf, log_leaves)] = node;
}

// The next levels of a tree, each stored right after its children. A block hashes the subtree over
// its own nodes, so it has no more levels than lead from its threads to one node.
KERNEL(hash_levels, HashLevels, 128, 1) {
    Hash* children = (Hash*)p.children;
    NO_UNROLL
    for (u32 level = 0; level < p.levels; level++) {
        const u64 parents = p.parents >> level;
        const u32 own = blockDim.x >> level, i = blockIdx.x * own + threadIdx.x;
        if (level > 0)
            __syncthreads();
        if (threadIdx.x < own && i < parents)
            children[2 * parents + i] = compress(children[2 * i], children[2 * i + 1]);
        children += 2 * parents;
    }
}

// state[0] = the least witness after which the transcript samples a multiple of 2^bits. Warps draw
// their candidates in order from state[1], so that none lags behind. One stops only once its own
// are past the best so far, so every smaller one gets tried.
KERNEL(grind, Grind, 128, 1) {
    for (;;) {
        u32 first = 0;
        if (lane() == 0) {
            first = atomicAdd(p.state + 1, WARP);
            first = first > *(volatile u32*)p.state ? P : first;
        }
        first = __shfl_sync(ALL_LANES, first, 0);
        if (first >= P)
            return;
        const u32 witness = min(first + lane(), P - 1);
        if (low_bits(sample_after(p.sponge, witness), p.bits) == 0)
            atomicMin(p.state, witness);
    }
}
