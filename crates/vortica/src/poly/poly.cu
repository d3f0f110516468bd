// The linear algebra that several stages share.

// out[i] = scale · Π factors[b] over the bits b of i, for the low `bits` factors. The table of the
// next `high_bits` factors follows it, unscaled. In the first table, a thread takes all values of
// the bits from `thread_bits` on, at one product each.
KERNEL(monomials, Monomials, 256, 1) {
    const bool high = thread_index() >> p.thread_bits;
    const u32 index = (u32)thread_index() - (high << p.thread_bits);
    if (high && (p.high_bits == 0 || index >> p.high_bits))
        return;
    Ext value = high ? lift(Fp{FP_ONE}) : p.scale;
    for (u32 rest = index; rest; rest &= rest - 1)
        value = value * p.factors[(high ? p.bits : 0) + __ffs(rest) - 1];
    Ext* out = p.out + (high << p.bits) + index;
    *out = value;
    if (high || p.thread_bits == p.bits)
        return;
    Ext values[1 << LOG_THREAD_MONOMIALS] = {value};
    UNROLL
    for (int bit = 0; bit < LOG_THREAD_MONOMIALS; bit++) {
        UNROLL
        for (u32 i = 1 << bit; i < 2 << bit; i++) {
            values[i] = values[i - (1 << bit)] * p.factors[p.thread_bits + bit];
            out[i << p.thread_bits] = values[i];
        }
    }
}

template <int N>
struct Count {
    static constexpr int VALUE = N;
};

// Combines columns of the stack into one, and contracts it with a table over all but the low `kept`
// bits of the row. With i = x · 2^kept + z:
//
//   out[i]            = Σ_column coefficients[column] · cell(column, i)
//   sums[z]           = Σ_x table[x] · out[i]
//   sums[2^kept + z]  = Σ_x table[x − 1] · out[i], if the job rotates
KERNEL(combine, Combine, 128, 4) {
    constexpr int ROWS = 4;
    const u64 task = thread_index() / WARP;
    if (task >= p.tasks)
        return;
    const CombineJob job = *find_job(p.jobs, p.job_count, task);
    const Strip strip((u32)(task - job.first), p.kept, job.log_rows, job.log_steps);
    const u32 steps = 1u << job.log_steps;
    Ext plain = {}, rotated = {};
    for (u32 step = 0; step < steps; step += ROWS) {
        Dot<Fp> sums[ROWS];
        Cursor cursor(p.stack);
        for (u32 column = 0; column < job.width;) {
            const u64 index = job.first_cell + strip.point(step) + ((u64)column << job.log_rows);
            const u64 span = (u64)(ROWS - 1) << strip.log_period;
            const Fp* cells = steps < ROWS ? nullptr : cursor.contiguous(index, span);
            // The columns whose rows lie in this segment.
            u32 left = cells ? (u32)min((cursor.end - 1 - index - span >> job.log_rows) + 1,
                                        (u64)job.width - column)
                             : 0;
            auto add_columns = [&](auto count) {
                // All the loads go out before the first product waits for one.
                Fp values[decltype(count)::VALUE][ROWS];
                UNROLL
                for (int j = 0; j < decltype(count)::VALUE; j++, cells += 1u << job.log_rows) {
                    UNROLL
                    for (int i = 0; i < ROWS; i++)
                        values[j][i] = read(nth(cells, i, 1u << strip.log_period));
                }
                UNROLL
                for (int j = 0; j < decltype(count)::VALUE; j += 2, column += 2, left -= 2) {
                    const Ext a = read(job.coefficients + column);
                    const Ext b = read(job.coefficients + column + 1);
                    UNROLL
                    for (int i = 0; i < ROWS; i++) {
                        UNROLL
                        for (int k = 0; k < 4; k++)
                            sums[i].c[k] =
                                settle(product(a.c[k], values[j][i],
                                               product(b.c[k], values[j + 1][i], sums[i].c[k])));
                    }
                }
            };
            if (left >= 2) {
                NO_UNROLL
                while (left >= 4)
                    add_columns(Count<4>{});
                if (left >= 2)
                    add_columns(Count<2>{});
                continue;
            }
            Fp values[ROWS];
            cursor.load(values, index, strip.log_period, steps);
            const Ext coefficient = read(job.coefficients + column++);
            UNROLL
            for (int i = 0; i < ROWS; i++)
                sums[i].add(coefficient, values[i]);
        }
        UNROLL
        for (u32 i = 0; i < ROWS; i++)
            if (i < steps && strip.active()) {
                const u32 row = strip.point(step + i), x = row >> p.kept;
                const Ext value = sums[i].value();
                job.out[row] = value;
                plain = plain + read(p.table + x) * value;
                if (job.rotates)
                    rotated =
                        rotated + read(p.table + low_bits(x - 1, job.log_rows - p.kept)) * value;
            }
    }
    tally_strip(job.sums, 0, strip, p.kept, plain);
    if (job.rotates)
        tally_strip(job.sums, 1u << p.kept, strip, p.kept, rotated);
}

// Maps each run of 2^log_run values to 2^log_results values, by a matrix stored row by row.
KERNEL(map_runs, MapRuns, 256, 1) {
    const u64 index = thread_index();
    if (index >= p.count)
        return;
    const Ext* run = p.from + (index >> p.log_results << p.log_run);
    const Ext* row = p.matrix + ((u64)low_bits((u32)index, p.log_results) << p.log_run);
    Dot<Ext> sum;
#pragma unroll 4
    for (u32 i = 0; i < 1u << p.log_run; i++)
        sum.add(read(row + i), read(run + i));
    p.to[index] = sum.value();
}

// One round of a sumcheck of Σ a · b. First each vector is folded, if it has a `to`:
// to[i] = weights[0] · from[2i] + weights[1] · from[2i + 1]. Then, over the first `pairs` pairs,
// sums[2u + v] = Σ_y a[2y + u] · b[2y + v].
KERNEL(inner_product, InnerProduct, 128, 4) {
    auto entry = [](const Folding& vector, u64 i) {
        if (!vector.to)
            return read(vector.from + i);
        const Ext value = dot(vector.weights[0], read(vector.from + 2 * i), vector.weights[1],
                              read(vector.from + 2 * i + 1));
        vector.to[i] = value;
        return value;
    };
    Ext sums[4] = {};
    for (u64 y = thread_index(); 2 * y < p.length; y += thread_count()) {
        const Ext a0 = entry(p.a, 2 * y), b0 = entry(p.b, 2 * y);
        if (2 * y + 1 == p.length)
            break;
        const Ext a1 = entry(p.a, 2 * y + 1), b1 = entry(p.b, 2 * y + 1);
        if (y < p.pairs) {
            sums[0] = sums[0] + a0 * b0;
            sums[1] = sums[1] + a0 * b1;
            sums[2] = sums[2] + a1 * b0;
            sums[3] = sums[3] + a1 * b1;
        }
    }
    if (p.pairs)
        tally_block(p.sums, sums);
}
