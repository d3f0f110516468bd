// Gathers what the verifier needs to check queries against a Merkle root.

// rows[query][t][first_column + column] = the codeword's row indices[query] + t · leaves
KERNEL(open_rows, OpenRows, 256, 1) {
    const u64 column = thread_index() % p.codeword.width, row = thread_index() / p.codeword.width;
    const u64 query = row >> p.log_leaf_rows;
    if (query >= p.queries)
        return;
    const u32 leaf = reverse_bits(p.indices[query], p.codeword.log_height - p.log_leaf_rows);
    const u32 position = leaf << p.log_leaf_rows | reverse_bits((u32)row, p.log_leaf_rows);
    p.rows[row * p.total_width + p.first_column + column] =
        row_of(p.codeword, position)[column * column_stride(p.codeword)];
}

// paths[query][level] = the sibling, on that level, of the leaf's ancestor
KERNEL(open_paths, OpenPaths, 256, 1) {
    const u64 query = thread_index() / p.log_leaves, level = thread_index() % p.log_leaves;
    if (query >= p.queries)
        return;
    const u64 first = (2ull << p.log_leaves) - (2ull << p.log_leaves >> level);
    p.paths[thread_index()] = p.nodes[first + (p.indices[query] >> level ^ 1)];
}
