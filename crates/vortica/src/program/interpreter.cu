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

template <class Source, bool SUMS, int N>
INLINE void interpret(const Run& p, const ProgramTask& job, const Item& item,
                      Machine<Source> (&m)[N], Ext (&results)[N]) {
    typedef Lanes<typename Source::Value, N> Slot;
    const u32 warp = threadIdx.x / WARP;
    Slot* registers = shared_memory<Slot>() + warp * p.registers * WARP + lane();
    Slot* spills = (Slot*)p.spills + thread_index() / WARP * p.spill_slots * WARP + lane();
    Slot previous = {};

#define EACH_LANE(statement)                                                                       \
    UNROLL                                                                                         \
    for (int i = 0; i < N; i++)                                                                    \
    statement

    // Branches are most of the cost of an instruction, so the common cases come first.
    auto fetch = [&](u32 field, u32 index) {
        const Place place = (Place)(field & 255);
        Slot slot = previous;
        if (place == Place::Register)
            slot = registers[index * WARP];
        if (place == Place::Variable)
            EACH_LANE(slot.at[i] = m[i].variable(index));
        if (place > Place::Variable) {
            if (place == Place::Spill) {
                slot = spills[(u64)index * WARP];
            } else {
                const auto value =
                    place == Place::Constant ? m[0].constant(index) : m[0].public_value(index);
                EACH_LANE(slot.at[i] = value);
            }
        }
        return slot;
    };

    // The code ends with a spare instruction, so the next one can always be fetched early.
    const uint4* code = (const uint4*)job.code + item.first_instruction;
    uint4 next = __ldg(code);
    for (u32 left = item.length; left; left--) {
        const uint4 instruction = next;
        next = __ldg(++code);
        const u32 header = instruction.x, immediate = instruction.z;
        const Slot a = fetch(header >> 8, instruction.y), b = fetch(header >> 16, immediate);
        const Opcode opcode = (Opcode)(header & 255);
        if (opcode <= Opcode::Sub) {
            EACH_LANE(previous.at[i] = add_or_subtract(a.at[i], b.at[i], opcode == Opcode::Sub));
        } else if (opcode == Opcode::Mul) {
            EACH_LANE(previous.at[i] = a.at[i] * b.at[i]);
        } else if (opcode == Opcode::Scale) {
            EACH_LANE(previous.at[i] = m[i].scale(a.at[i], immediate));
        } else if (opcode == Opcode::Term) {
            EACH_LANE(m[i].term(a.at[i], immediate));
        } else if constexpr (SUMS) {
            EACH_LANE(m[i].select(a.at[i]));
        } else {
            EACH_LANE(m[i].fraction(a.at[i], immediate));
        }
        if ((Place)(header >> 24) == Place::Register)
            registers[instruction.w * WARP] = previous;
        if ((Place)(header >> 24) == Place::Spill)
            spills[(u64)instruction.w * WARP] = previous;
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
