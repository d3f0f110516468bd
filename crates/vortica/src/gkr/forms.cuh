// The leaves as the kernels find them: stored, or computed from linear forms in columns.

// Cells of one column. They are loaded as one vector, which an `Ext` is too.
typedef Ext Four;

// Neighbouring leaves of one interaction, which one warp takes.
struct LeafTask {
    const LeafJob* job;
    // The first of them among all leaves. If they are computed, also their interaction and row.
    u32 first, interaction = 0, row = 0;

    // The interactions of the same rows follow each other, so that they find their columns in the
    // cache.
    INLINE LeafTask(const LeafTables& leaves, u32 index) : first(index << leaves.log_task) {
        job = find_job(leaves.jobs, leaves.job_count, first);
        if (job->forms) {
            const u32 within = index - ((u32)job->first >> leaves.log_task);
            interaction = within % job->interactions;
            row = within / job->interactions << leaves.log_task;
            first = (u32)job->first + interaction * job->rows + row;
        }
    }
};

// One interaction: q = bias + Σ_term weight · cell, and p = factor · cell + offset. Where q has
// many terms, the first pass stores its coordinates as four columns, and the others read those.
struct Form {
    // The terms whose loads go out before the first product waits for one.
    static constexpr u32 BATCH = 4;
    const LeafTables& tables;
    const LeafForm& form;
    u32 rows;

    INLINE Form(const LeafTables& tables, const LeafTask& task)
        : tables(tables), form(task.job->forms[task.interaction]), rows(task.job->rows) {}

    INLINE Dot<Fp> bias() const {
        Dot<Fp> sum;
        UNROLL
        for (int k = 0; k < 4; k++)
            sum.c[k] = (u64)read(form.bias.c + k).v << 32;
        return sum;
    }

    INLINE Fp numerator(Fp cell) const {
        return reduce(product(read(&form.factor), cell)) + read(&form.offset);
    }

    // The leaves of the four rows whose cells `load` takes from a column.
    template <bool IS_FIRST_PASS = false, class Load>
    INLINE void four(Fraction<Fp> (&leaves)[4], Load load) const {
        const Fp *count = read(&form.count), *stored = read(&form.stored);
        const Four counts = count ? load(count) : Four{};
        if (!IS_FIRST_PASS && stored) {
            UNROLL
            for (u32 k = 0; k < 4; k++) {
                const Four coordinates = load(stored + k * rows);
                UNROLL
                for (int i = 0; i < 4; i++)
                    leaves[i].q.c[k] = coordinates.c[i];
            }
        } else {
            denominators(leaves, load);
        }
        UNROLL
        for (int i = 0; i < 4; i++)
            leaves[i].p = numerator(counts.c[i]);
    }

    template <class Load>
    INLINE void denominators(Fraction<Fp> (&leaves)[4], Load load) const {
        Dot<Fp> sums[4];
        sums[0] = sums[1] = sums[2] = sums[3] = bias();
        const u32 end = __ldg(&form.end_term);
        NO_UNROLL
        for (u32 term = __ldg(&form.first_term); term < end; term += BATCH) {
            Four cells[BATCH];
            UNROLL
            for (u32 j = 0; j < BATCH; j++)
                if (term + j < end)
                    cells[j] = load(read(tables.columns + term + j));
            UNROLL
            for (u32 j = 0; j < BATCH; j++) {
                if (term + j >= end)
                    break;
                const Ext weight = read(tables.weights + term + j);
                UNROLL
                for (int i = 0; i < 4; i++)
                    sums[i].add(weight, cells[j].c[i]);
            }
        }
        UNROLL
        for (int i = 0; i < 4; i++)
            leaves[i].q = sums[i].value();
    }

    // The leaves of the four rows from `row` on.
    template <bool IS_FIRST_PASS = false>
    INLINE void four_from(Fraction<Fp> (&leaves)[4], u32 row) const {
        four<IS_FIRST_PASS>(leaves,
                            [&](const Fp* column) { return read((const Four*)(column + row)); });
        Fp* stored = read(&form.stored);
        if (IS_FIRST_PASS && stored) {
            UNROLL
            for (u32 k = 0; k < 4; k++)
                *(Four*)(stored + k * rows + row) = {
                    {leaves[0].q.c[k], leaves[1].q.c[k], leaves[2].q.c[k], leaves[3].q.c[k]}};
        }
    }

    // The two children that the eight rows from `row` on are bound to. Each term has a weight for
    // each corner, so that no leaf is ever formed.
    INLINE void bound_pair(Fraction<Ext> (&children)[2], const Binding& binding, u32 row) const {
        auto load = [&](Four(&cells)[2], const Fp* column) {
            cells[0] = read((const Four*)(column + row));
            cells[1] = read((const Four*)(column + row) + 1);
        };
        auto cell = [](const Four(&cells)[2], int corner, int side) {
            return cells[corner / 2].c[corner % 2 * 2 + side];
        };
        Four counts[2] = {};
        if (const Fp* count = read(&form.count))
            load(counts, count);
        const Fp* stored = read(&form.stored);
        Dot<Fp> sums[2];
        if (!stored)
            sums[0] = sums[1] = bias();
        // The stored coordinates are terms too, whose weights come first in the tables.
        const u32 end = stored ? 4 : __ldg(&form.end_term);
        NO_UNROLL
        for (u32 term = stored ? 0 : __ldg(&form.first_term); term < end; term += BATCH) {
            Four cells[BATCH][2];
            UNROLL
            for (u32 j = 0; j < BATCH; j++)
                if (term + j < end)
                    load(cells[j], stored ? stored + j * rows : read(tables.columns + term + j));
            UNROLL
            for (u32 j = 0; j < BATCH; j++) {
                if (term + j >= end)
                    break;
                UNROLL
                for (int corner = 0; corner < 4; corner += 2) {
                    const Ext* weights = tables.bound_weights + 4 * (term + j) + corner;
                    const Ext a = read(weights), b = read(weights + 1);
                    UNROLL
                    for (int i = 0; i < 8; i++) {
                        u64& sum = sums[i / 4].c[i % 4];
                        sum = product(a.c[i % 4], cell(cells[j], corner, i / 4), sum);
                        sum = settle(product(b.c[i % 4], cell(cells[j], corner + 1, i / 4), sum));
                    }
                }
            }
        }
        UNROLL
        for (int side = 0; side < 2; side++) {
            Bound<Fp> p;
            UNROLL
            for (int corner = 0; corner < 4; corner++)
                p.add(binding, corner, numerator(cell(counts, corner, side)));
            children[side] = {p.value(), sums[side].value()};
        }
    }

    // The child that the sums of the four pairs at `row`, `row` + 4, … are bound to.
    INLINE Fraction<Ext> bound_sums(const Binding& binding, u32 row) const {
        Bound<Ext> p, q;
        UNROLL
        for (int half = 0; half < 2; half++) {
            Fraction<Fp> leaves[4];
            four(leaves, [&](const Fp* column) {
                const uint2* pairs = (const uint2*)(column + row + 8 * half);
                const uint2 a = __ldg(pairs), b = __ldg(pairs + 2);
                return Four{{{a.x}, {a.y}, {b.x}, {b.y}}};
            });
            UNROLL
            for (int i = 0; i < 2; i++) {
                const Fraction<Ext> sum = leaves[2 * i] + leaves[2 * i + 1];
                p.add(binding, 2 * half + i, sum.p);
                q.add(binding, 2 * half + i, sum.q);
            }
        }
        return {p.value(), q.value()};
    }
};
