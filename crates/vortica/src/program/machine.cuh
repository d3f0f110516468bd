// The machine that runs a chunk at one point, and the loop that runs it over a warp's points.
// The interpreter and the generated kernels share all of it.

// The rows of the trace.
struct Rows : Row {
    typedef Fp Value;

    INLINE Rows(const ProgramTask& job, u32, u32 point) : Row(job.trace, point) {}
};

// A source that stores selectors and rotations as columns like any other.
template <class Columns>
struct Dense : Columns {
    typedef typename Columns::Value Value;

    INLINE Dense(const ProgramTask& job, u32 plane, u32 point) : Columns(job, plane, point) {}
    INLINE Value cell(u32 v, u32) const { return this->variable(v); }
    INLINE Value next_cell(u32 v, u32) const { return this->variable(v); }
    INLINE Value selector(u32 v, u32) const { return this->variable(v); }
};

// Each run of rows, extended to the coset g^plane of the skip domain.
struct CosetColumns {
    typedef Fp Value;
    const Fp* first;

    INLINE CosetColumns(const ProgramTask& job, u32 plane, u32 point)
        : first(job.data + (plane - 1) * job.stride + coset_offset(job.trace, 0, point)) {}
    INLINE Fp variable(u32 v) const { return read(first + ((u64)v << LOG_COSET_TILE)); }
};

// Folded columns, on the line through rows 2 · point and 2 · point + 1, at X = 1, 2 or −1 for the
// planes 0, 1 and 2. Each of those is twice one row less another.
struct NearColumns {
    typedef Ext Value;
    const Ext *twice, *less;
    u32 height;

    INLINE NearColumns(const ProgramTask& job, u32 plane, u32 point) : height((u32)job.stride) {
        const Ext *even = (const Ext*)job.data + 2 * point, *odd = even + (height > 1);
        twice = plane == 2 ? even : odd;
        less = plane == 1 ? even : odd;
    }
    INLINE Ext variable(u32 v) const {
        const Ext value = read(twice + (u64)v * height);
        return value + (value - read(less + (u64)v * height));
    }
};

// The same at X = plane + 1, for any degree.
struct FarColumns {
    typedef Ext Value;
    const Ext *even, *odd;
    u32 height;
    Fp x, complement;

    INLINE FarColumns(const ProgramTask& job, u32 plane, u32 point)
        : even((const Ext*)job.data + 2 * point), odd(even + (job.stride > 1)),
          height((u32)job.stride), x{(u32)((u64)(plane + 1) * FP_ONE % P)},
          complement(Fp{FP_ONE} - x) {}
    INLINE Ext variable(u32 v) const {
        return dot(read(even + (u64)v * height), complement, read(odd + (u64)v * height), x);
    }
};

typedef Dense<CosetColumns> Cosets;
typedef Dense<NearColumns> NearPairs;
typedef Dense<FarColumns> FarPairs;

INLINE void assign(Fp& to, Fp value) { to = value; }
INLINE void assign(Ext& to, Fp value) { to = lift(value); }

template <class Source>
struct Machine : Source {
    typedef typename Source::Value Value;
    const ProgramTask& job;
    const Ext* weights;
    u32 point;
    Dot<Value> sum;
    Ext total = {};

    INLINE Machine(const ProgramTask& job, const Ext* weights, u32 plane, u32 point)
        : Source(job, plane, point), job(job), weights(weights), point(point) {}

    INLINE Value constant(u32 word) const {
        Value value;
        assign(value, Fp{word});
        return value;
    }
    INLINE Value public_value(u32 index) const {
        return constant(read(job.trace.publics + index).v);
    }
    INLINE Value scale(Value value, u32 word) const { return value * Fp{word}; }

    INLINE void term(Value value, u32 index) { sum.add(read(weights + index), value); }

    INLINE void select(Value selector) {
        total = total + sum.value() * selector;
        sum = {};
    }

    INLINE void fraction(Fp count, u32 interaction) {
        const u64 leaf = multiply_add(interaction, (u32)job.stride, point);
        job.p[leaf] = job.scale.v == FP_ONE ? count : count * job.scale;
        if (job.q)
            job.q[leaf] = sum.value() + read(job.weights + interaction);
        sum = {};
    }

    INLINE Ext result() const { return total + sum.value(); }
};

// One warp's task: one item of a job, on one strip of its points, LANES points at a time; or
// one point at a time, of PLANES neighbouring items that differ only in their plane.
// `evaluate(job, item, weights, points, results)` runs the item's chunk. With SUMS,
//
//   sums[item.slot][z] += Σ_x table[x] · result(x, z),   z being the low `kept` bits of a point.
template <int LANES, int PLANES, bool SUMS, class Evaluate>
INLINE void run_task(const Run& p, u64 task, Evaluate evaluate) {
    const ProgramTask job = *find_job(p.jobs, p.job_count, task);
    // The warps of a block run the same code, and neighbouring blocks read the same points.
    const u32 log_strips = max(job.log_points, LOG_WARP) - LOG_WARP - job.log_steps;
    const u32 log_group = min(log_strips, 2u), index = (u32)(task - job.first);
    const u32 group = index >> log_group;
    const Item item = job.items[group % job.item_count * PLANES];
    const Strip strip(group / job.item_count << log_group | low_bits(index, log_group), p.kept,
                      job.log_points, job.log_steps);
    const Ext* weights = item.uses_powers ? p.powers : job.weights;

    const u32 steps = 1u << job.log_steps;
    Ext sums[PLANES] = {};
    NO_UNROLL
    for (u32 step = 0; step < steps; step += LANES) {
        u32 points[LANES];
        Ext results[LANES * PLANES];
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            points[i] = strip.point(min(step + i, steps - 1));
        evaluate(job, item, weights, points, results);
        UNROLL
        for (u32 i = 0; i < LANES * PLANES; i++)
            if (SUMS && i / PLANES < steps) {
                const u32 x = job.first_run + (points[i / PLANES] >> p.kept);
                const Ext weight = read(p.table + ((u64)x << p.log_table_stride));
                sums[i % PLANES] = sums[i % PLANES] + weight * results[i];
            }
    }
    UNROLL
    for (u32 i = 0; i < PLANES; i++)
        if (SUMS)
            tally_strip(job.sums, (u64)(item.slot + i) << p.kept, strip, p.kept, sums[i]);
}
