// Runs bytecode for any number of AIRs in one launch.
//
// A thread runs several lanes, which share the cost of decoding: four base-field points, or the
// three planes of one extension-field point, which share their loads too. When there is little
// work, one lane finishes sooner. Registers are in shared memory, and spills in device memory.

template <class Value, int N>
struct alignas(16) Lanes {
    Value at[N];
};

INLINE Fp add_or_subtract(Fp a, Fp b, bool subtract) { return a + Fp{subtract ? P - b.v : b.v}; }

INLINE Ext add_or_subtract(Ext a, Ext b, bool subtract) {
    UNROLL
    for (int i = 0; i < 4; i++)
        a.c[i] = add_or_subtract(a.c[i], b.c[i], subtract);
    return a;
}

INLINE void add_constant(Fp& a, u32 word) { a = a + Fp{word}; }
INLINE void add_constant(Ext& a, u32 word) { add_constant(a.c[0], word); }

INLINE Fp dot(Fp a, Fp x, Fp b, Fp y) { return reduce(product(a, x, product(b, y))); }

template <class Source, int N>
INLINE void load_variable(Lanes<typename Source::Value, N>& slot, const Machine<Source> (&m)[N],
                          u32 v) {
    UNROLL
    for (int i = 0; i < N; i++)
        slot.at[i] = m[i].variable(v);
}

// The three planes share the slope of their line.
INLINE void load_variable(Lanes<Ext, 3>& slot, const Machine<NearPairs> (&m)[3], u32 v) {
    const Ext* pair = m[1].less + (u64)v * m[1].height;
    const Ext even = read(pair), odd = read(pair + (m[1].height > 1)), slope = odd - even;
    slot = {{odd, odd + slope, even - slope}};
}

// The instructions are those of `FusedCode`.
template <class Source, bool SUMS, int N>
INLINE void interpret(const Run& p, const ProgramTask& job, const Item& item,
                      Machine<Source> (&m)[N], Ext (&results)[N]) {
    typedef Lanes<typename Source::Value, N> Slot;
    const u32 warp = threadIdx.x / WARP;
    Slot* registers = shared_memory<Slot>() + warp * p.registers * WARP + lane();
    Slot* spills = (Slot*)p.spills + thread_index() / WARP * p.spill_slots * WARP + lane();
    // An instruction's first operand, and then its result.
    Slot a = {};

#define EACH_LANE(statement)                                                                       \
    UNROLL                                                                                         \
    for (int i = 0; i < N; i++)                                                                    \
    statement

    // Branches are most of the cost of an instruction, so the common cases come first.
    auto fetch = [&](Slot& slot, u32 field, u32 index) {
        const Place place = (Place)(field & 255);
        if (place == Place::Register)
            slot = registers[index * WARP];
        if (place == Place::Variable)
            load_variable(slot, m, index);
        if (place > Place::Variable) {
            if (place == Place::Spill) {
                slot = spills[(u64)index * WARP];
            } else {
                const auto value =
                    place == Place::Constant ? m[0].constant(index) : m[0].public_value(index);
                EACH_LANE(slot.at[i] = value);
            }
        }
    };

    // The code ends with a spare instruction, so the next one's first words can always be fetched
    // early. That brings the rest of it into the cache.
    const uint4* code = (const uint4*)job.code + 2 * (u64)item.first_instruction;
    u32 next = __ldg(&code->x);
    for (u32 left = item.length; left; left--) {
        const u32 header = next;
        const uint4 instruction = __ldg(code), constants = __ldg(code + 1);
        code += 2;
        next = __ldg(&code->x);
        const u32 index = instruction.w;
        const Operation operation = (Operation)(header & 255);
        fetch(a, header >> 8, instruction.y);
        if (operation == Operation::Copy) {
            EACH_LANE(add_constant(a.at[i], constants.x));
        } else {
            Slot b = a;
            fetch(b, header >> 16, instruction.z);
            EACH_LANE(add_constant(a.at[i], constants.x));
            EACH_LANE(add_constant(b.at[i], constants.y));
            if (operation == Operation::Mul) {
                EACH_LANE(a.at[i] = a.at[i] * b.at[i]);
            } else if (operation == Operation::Combine) {
                EACH_LANE(a.at[i] = dot(a.at[i], Fp{constants.z}, b.at[i], Fp{constants.w}));
            } else {
                EACH_LANE(a.at[i] = add_or_subtract(a.at[i], b.at[i], operation == Operation::Sub));
            }
        }
        const Destination destination = (Destination)(header >> 24);
        if (destination == Destination::Register)
            registers[index * WARP] = a;
        if (destination == Destination::Spill)
            spills[(u64)index * WARP] = a;
        if constexpr (SUMS) {
            if (destination == Destination::Select)
                EACH_LANE(m[i].select(a.at[i]));
        } else if (destination == Destination::Fraction) {
            EACH_LANE(m[i].fraction(a.at[i], index));
        }
        if (destination == Destination::Term)
            EACH_LANE(m[i].term(a.at[i], index));
    }
    UNROLL
    for (int i = 0; i < N; i++)
        results[i] = m[i].result();
}

template <class Source, int LANES, int PLANES = 1, bool SUMS = true>
INLINE void run_tasks(const Run& p) {
    constexpr int N = LANES * PLANES;
    auto evaluate = [&](const ProgramTask& job, const Item& item, const Ext* weights,
                        const u32(&points)[LANES], Ext(&results)[N]) {
        auto machine = [&](u32 i) {
            return Machine<Source>(job, weights, PLANES > 1 ? i : item.plane, points[i / PLANES]);
        };
        if constexpr (N == 1) {
            Machine<Source> machines[] = {machine(0)};
            interpret<Source, SUMS>(p, job, item, machines, results);
        } else if constexpr (N == 3) {
            Machine<Source> machines[] = {machine(0), machine(1), machine(2)};
            interpret<Source, SUMS>(p, job, item, machines, results);
        } else {
            Machine<Source> machines[] = {machine(0), machine(1), machine(2), machine(3)};
            interpret<Source, SUMS>(p, job, item, machines, results);
        }
    };
    // Spills may leave room for fewer warps than tasks. Whichever warp is free takes the next.
    const u64 warps = thread_count() / WARP;
    for (u64 task = thread_index() / WARP; task < p.tasks;) {
        run_task<LANES, PLANES, SUMS>(p, task, evaluate);
        if (warps >= p.tasks)
            return;
        task = warps + __shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(&p.jobs->taken, 1u) : 0, 0);
    }
}

KERNEL(interpret_fractions, Run, 128, 4) { run_tasks<Rows, 4, 1, false>(p); }
KERNEL(interpret_rows, Run, 128, 4) { run_tasks<Rows, 4>(p); }
KERNEL(interpret_cosets, Run, 128, 4) { run_tasks<Cosets, 4>(p); }
KERNEL(interpret_near_pairs, Run, 128, 4) { run_tasks<NearPairs, 1>(p); }
KERNEL(interpret_lines, Run, 128, 3) { run_tasks<NearPairs, 1, 3>(p); }
KERNEL(interpret_far_pairs, Run, 128, 4) { run_tasks<FarPairs, 1>(p); }
