// weights[i] += γ · out_of_domain[i] + Σ_query coefficient · point^i
//
// A block covers 8 rows of 256 entries. For 32 queries at a time, its threads first share out the
// factors of the rows, and then each applies the power for its own column.
KERNEL(add_constraints, AddConstraints, 256, 2) {
    constexpr u32 ROWS = 8, BATCH = 256 / ROWS;
    Ext* row_factors = shared_memory<Ext>();
    const u32 first = blockIdx.x * ROWS * 256;
    Dot<Fp> sums[ROWS];
    for (u32 batch = 0; batch < p.queries; batch += BATCH) {
        __syncthreads();
        const u32 own = batch + threadIdx.x / ROWS;
        if (own < p.queries)
            row_factors[threadIdx.x] =
                p.coefficients[own] * power(p.points[own], first + threadIdx.x % ROWS * 256);
        __syncthreads();
        for (u32 query = 0; query < min(BATCH, p.queries - batch); query++) {
            const Fp column_factor = power(p.points[batch + query], threadIdx.x);
            UNROLL
            for (u32 row = 0; row < ROWS; row++)
                sums[row].add(row_factors[query * ROWS + row], column_factor);
        }
    }
    UNROLL
    for (u32 row = 0; row < ROWS; row++) {
        const u32 i = first + row * 256 + threadIdx.x;
        if (i < p.length)
            p.weights[i] = p.weights[i] + sums[row].value() + p.out_of_domain[i] * p.gamma;
    }
}
