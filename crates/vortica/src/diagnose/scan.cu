// Runs an AIR's expressions on every row, one row a thread, with its values in global memory.
//
// It shares nothing with the constraint compiler, so it also tells a wrong witness from a wrong
// prover.

INLINE u64 stir(u64 hash, u32 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ull;
    return hash ^ hash >> 32;
}

// Counts a message if its hash starts with one of the prefixes. While bits are left it goes to the
// bucket of its next bits, weighted so that two messages do not cancel. Then its place is noted.
INLINE void count_message(const Scan& p, u64 hash, Fp count, Spot spot) {
    const Sieve& sieve = p.sieve;
    for (u32 k = 0; k < sieve.prefix_count; k++) {
        if ((hash & ((1ull << sieve.known_bits) - 1)) != sieve.prefixes[k])
            continue;
        const u32 weight = sieve.next_bits ? (u32)(stir(hash, 1) >> 35) | 1u << 29 : 1;
        const u32 term = (count * Fp{weight}).v;
        const u32 bucket = low_bits((u32)(hash >> sieve.known_bits), sieve.next_bits);
        atomicAdd(sieve.buckets + ((u64)k << sieve.next_bits) + bucket, (u64)term);
        if (sieve.next_bits == 0) {
            const u32 side = 2 * k + (term > P / 2);
            const u32 index = atomicAdd(sieve.spot_counts + side, 1u);
            if (index < SPOTS)
                sieve.spots[side * SPOTS + index] = spot;
        }
    }
}

KERNEL(scan, Scan, 256, 1) {
    if (thread_index() >= p.threads)
        return;
    Fp* values = p.values + thread_index();
    const u64 stride = p.threads;
    for (u64 row = thread_index(); row < p.height; row += stride) {
        const u64 next = (row + 1) & (p.height - 1);
        u64 hash = 0;
        for (u32 i = 0; i < p.step_count; i++) {
            const Step step = p.steps[i];
            Fp& to = values[step.slot * stride];
            switch (step.op) {
            case CELL:
                to = p.parts[step.a][step.b * p.height + row];
                break;
            case NEXT_CELL:
                to = p.parts[step.a][step.b * p.height + next];
                break;
            case CONSTANT:
                to = Fp{step.a};
                break;
            case ON_FIRST_ROW:
                to = Fp{row == 0 ? step.a : step.b};
                break;
            case ON_LAST_ROW:
                to = Fp{next == 0 ? step.a : step.b};
                break;
            case ADD:
                to = values[step.a * stride] + values[step.b * stride];
                break;
            case SUBTRACT:
                to = values[step.a * stride] - values[step.b * stride];
                break;
            case MULTIPLY:
                to = values[step.a * stride] * values[step.b * stride];
                break;
            case NEGATE:
                to = Fp{0} - values[step.a * stride];
                break;
            case EXPECT_ZERO:
                if (to.v != 0) {
                    atomicMin(p.first_rows + step.a, (u32)row);
                    atomicAdd(p.row_counts + step.a, 1u);
                }
                break;
            case BEGIN_MESSAGE:
                hash = stir(~0ull, step.a);
                break;
            case FIELD:
                hash = stir(hash, to.v);
                break;
            case END_MESSAGE:
                if (to.v != 0)
                    count_message(p, hash, to, Spot{p.trace, (u32)row, step.a});
                break;
            }
        }
    }
}
