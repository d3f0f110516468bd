// The reduction's own kernels. The rest is in poly.cu.

// The weights of each group once Z is bound: out[x] = plain · table[x] + previous · table[x − 1],
// where x − 1 wraps around within the group.
KERNEL(group_weights, GroupWeights, 256, 1) {
    if (thread_index() >= p.count)
        return;
    const WeightsJob job = *find_job(p.jobs, (u32)p.job_count, thread_index());
    const u32 x = (u32)(thread_index() - job.first);
    p.out[thread_index()] = dot(job.plain, read(p.table + x), job.previous,
                                read(p.table + low_bits(x - 1, (u32)job.variables)));
}

// Evaluates neighbouring columns of the stack, each of 2^log_rows cells:
// sums[column] = Σ_(x, z) table[x] · basis[z] · cell(column, x · 2^l_skip + z).
KERNEL(evaluate_columns, EvaluateColumns, 128, 8) {
    constexpr int ROWS = 8;
    const u32 log_strips = max(p.log_rows, LOG_WARP) - LOG_WARP - p.log_steps;
    const u64 task = thread_index() / WARP, column = task >> log_strips;
    if (column >= p.width)
        return;
    const Strip strip(low_bits((u32)task, log_strips), p.l_skip, p.log_rows, p.log_steps);
    const u64 first = p.first_cell + (column << p.log_rows);
    const u32 steps = 1u << p.log_steps;
    Cursor cursor(p.stack);
    cursor.seek(first);
    Dot<Fp> sum;
    if (steps >= ROWS) {
        const u32 log_table_step = strip.log_period - p.l_skip;
        for (u32 step = 0; step < steps; step += ROWS) {
            Fp cells[ROWS];
            cursor.load(cells, first + strip.point(step), strip.log_period);
            const Ext* weights = p.table + (strip.point(step) >> p.l_skip);
            UNROLL
            for (u32 i = 0; i < ROWS; i++)
                sum.add(read(weights + (i << log_table_step)), cells[i]);
        }
    } else {
        for (u32 step = 0; step < steps; step++)
            sum.add(read(p.table + (strip.point(step) >> p.l_skip)),
                    cursor.at(first + strip.point(step)));
    }
    const Ext value = sum.value() * read(p.basis + low_bits(strip.first, p.l_skip));
    tally_strip(p.sums, column, strip, 0, value);
}
