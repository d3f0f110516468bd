// weights[i] += γ · out_of_domain[i] + Σ_query coefficient · point^i
//
// A block covers 8 rows of 256 entries. For 32 queries at a time, its threads first share out the
// factors of the rows, and the powers for either hexadecimal digit of a column. Then each applies
// the power for its own column.
KERNEL(add_constraints, AddConstraints, 256, 2) {
    constexpr u32 ROWS = 8, BATCH = 256 / ROWS;
    Ext* row_factors = shared_memory<Ext>();
    Fp* digit_powers = (Fp*)(row_factors + 256);
    const u32 first = blockIdx.x * ROWS * 256;
    Dot<Fp> sums[ROWS];
    for (u32 batch = 0; batch < p.queries; batch += BATCH) {
        __syncthreads();
        const u32 own = batch + threadIdx.x / ROWS;
        if (own < p.queries) {
            const Fp point = p.points[own];
            row_factors[threadIdx.x] =
                p.coefficients[own] * power(point, first + threadIdx.x % ROWS * 256);
            // A query has 16 powers for the low digit and 16 for the high, four from each thread.
            const Fp base = threadIdx.x % ROWS < 4 ? point : power(point, 16);
            Fp next = power(base, threadIdx.x % 4 * 4);
            UNROLL
            for (u32 i = 0; i < 4; i++, next = next * base)
                digit_powers[4 * threadIdx.x + i] = next;
        }
        __syncthreads();
        for (u32 query = 0; query < min(BATCH, p.queries - batch); query++) {
            const Fp* powers = digit_powers + 32 * query;
            const Fp column_factor = powers[threadIdx.x % 16] * powers[16 + threadIdx.x / 16];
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
