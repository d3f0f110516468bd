// The Merkle tree of guest memory, and the boundary and Merkle rows of its touched nodes.
//
// leaf = compress(8 cells, 0) and node = compress(left, right). Rows come in pairs: an even row has
// the initial state and direction 1, and the next has the final state and direction −1.

INLINE Fp direction(u32 row) { return signed_to_field(row % 2 ? -1 : 1); }

// The row of the node at `position` among those of its `height`.
INLINE void put_merkle_row(const TreeTraces& tree, u32 row, u32 height, u64 position,
                           const Hash& node, const Hash& left, const Hash& right, bool left_touched,
                           bool right_touched) {
    const u32 address_bits = tree.address_height - min(height, tree.address_height);
    RowWriter out(tree.merkle, row);
    out.put(direction(row));
    out.put(u32(height > tree.address_height));
    out.put(height);
    out.put(invert(to_field(height)));
    out.put(u32(height == tree.overall_height));
    out.put(u32(position >> address_bits));
    out.put(low_bits((u32)position, address_bits));
    out.put(node.lanes);
    out.put(left.lanes);
    out.put(right.lanes);
    // A final row takes an untouched child from the initial tree.
    out.put(u32(row % 2 && !left_touched));
    out.put(u32(row % 2 && !right_touched));
}

INLINE Hash leaf_cells(const PageJob& job, const u32* page, u32 leaf) {
    Hash cells;
    UNROLL
    for (u32 i = 0; i < 8; i++) {
        const u32 byte = (8 * leaf + i) * job.cell_bytes;
        const u32 value = page[byte / 4] >> byte % 4 * 8 & ~0u >> (32 - 8 * job.cell_bytes);
        cells.lanes[i] = job.montgomery ? Fp{value} : to_field(value);
    }
    return cells;
}

INLINE bool is_touched(const TouchedPage& page, u32 node) {
    return page.nodes[node / 32] >> node % 32 & 1;
}

// The touched nodes with numbers below `node`.
INLINE u32 touched_before(const TouchedPage& page, u32 node) {
    u32 count = __popc(low_bits(page.nodes[node / 32], node % 32));
    for (u32 word = 0; word < node / 32; word++)
        count += __popc(page.nodes[word]);
    return count;
}

// One block hashes one version of a page. Shared memory holds its nodes, the children of n at 2n
// and 2n + 1.
KERNEL(hash_pages, HashPages, 256, 1) {
    const PageJob job = p.jobs[blockIdx.x];
    Hash* nodes = shared_memory<Hash>();
    for (u32 height = 0; height <= job.height; height++) {
        const u32 count = 1u << (job.height - height);
        for (u32 i = threadIdx.x; i < count; i += blockDim.x) {
            const u32 number = count + i;
            const u32* page = p.words + ((u64)job.slot << (PAGE_HEIGHT + 1));
            const Hash left = height ? nodes[2 * number] : leaf_cells(job, page, i);
            const Hash right = height ? nodes[2 * number + 1] : Hash{};
            const Hash node = nodes[number] = compress(left, right);
            if (job.touched == NONE || !is_touched(p.touched[job.touched], number))
                continue;

            const TouchedPage& touched = p.touched[job.touched];
            const u32 pair = touched.first_pair[height] + touched_before(touched, number) -
                             touched_before(touched, count);
            const u32 row = 2 * pair + job.is_final;
            const u64 position = job.position * count + i;
            if (height) {
                put_merkle_row(p.tree, row, height, position, node, left, right,
                               is_touched(touched, 2 * number),
                               is_touched(touched, 2 * number + 1));
                continue;
            }
            RowWriter out(p.tree.boundary, row);
            out.put(direction(row));
            out.put(u32(position >> p.tree.address_height) + 1);
            out.put(low_bits((u32)position, p.tree.address_height));
            out.put(left.lanes);
            out.put(node.lanes);
            for (u32 half = 0; half < 2; half++)
                out.put(job.is_final ? p.timestamps[pair][half] : 0);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0)
        ((Hash*)p.tree.digests)[job.digest] = nodes[1];
}

// One block hashes all nodes above the pages. They are few, so a launch for each height would take
// longer.
KERNEL(hash_top, HashTop, 256, 1) {
    Hash* digests = (Hash*)p.tree.digests;
    for (u32 height = 1; height <= p.tree.overall_height; height++) {
        for (u32 i = p.ends[height - 1] + threadIdx.x; i < p.ends[height]; i += blockDim.x) {
            const TopNode node = p.nodes[i];
            const Hash left = digests[node.children[0]], right = digests[node.children[1]];
            const Hash own = digests[node.digest] = compress(left, right);
            if (node.row != NONE)
                put_merkle_row(p.tree, node.row, height, node.position, own, left, right,
                               node.touched[0], node.touched[1]);
        }
        __syncthreads();
    }
}
