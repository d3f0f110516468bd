// How threads find their work, and how they add up their results.

constexpr u32 WARP = 32;
constexpr u32 LOG_WARP = 5;
constexpr u32 ALL_LANES = 0xffffffffu;

INLINE u32 lane() { return threadIdx.x % WARP; }
INLINE u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }
INLINE u64 thread_count() { return (u64)gridDim.x * blockDim.x; }
INLINE u32 low_bits(u32 value, u32 bits) { return value & ((1u << bits) - 1); }
INLINE u32 reverse_bits(u32 value, u32 bits) { return bits ? __brev(value) >> (32 - bits) : 0; }

// The last of `count` jobs whose `first` is at most `index`.
template <class Task>
INLINE const Task* find_job(const Task* jobs, u32 count, u64 index) {
    while (count > 1) {
        const u32 half = count / 2;
        if (jobs[half].first <= index)
            jobs += half;
        count -= half;
    }
    return jobs;
}

// The points that one warp visits when 2^log_points are summed by their low `kept` bits. A lane
// stays on one value of those bits, and takes 2^log_steps points.
struct Strip {
    u32 first, log_period, log_points;

    INLINE Strip(u32 index, u32 kept, u32 log_points, u32 log_steps)
        : log_period(max(kept, LOG_WARP)), log_points(log_points) {
        const u32 log_slices = log_period - LOG_WARP;
        first = (index >> log_slices << log_steps << log_period) +
                low_bits(index, log_slices) * WARP + lane();
    }

    // False for the spare lanes when there are fewer points than lanes.
    INLINE bool active() const { return first >> log_points == 0; }
    INLINE u32 point(u32 step) const { return low_bits(first + (step << log_period), log_points); }
};

// Sums over the lanes that agree in their low `kept` bits. The whole warp must call it.
INLINE Ext warp_sum(Ext value, u32 kept = 0) {
    UNROLL
    for (u32 bit = 0; bit < LOG_WARP; bit++)
        if (bit >= kept) {
            UNROLL
            for (int i = 0; i < 4; i++)
                value.c[i] = value.c[i] + Fp{__shfl_xor_sync(ALL_LANES, value.c[i].v, 1 << bit)};
        }
    return value;
}

// A tally is four integer sums, which `deliver` reduces. Integer addition is associative, so the
// result does not depend on the order in which warps arrive. Additions to one cache line take
// turns, so blocks spread over several copies.
INLINE u64* tally_words(const Sums& sums, u64 index) {
    return (u64*)(sums.first + (u64)(blockIdx.x & (sums.copies - 1)) * sums.stride + index);
}

// Adds each lane's value to the tally `first` + the low `kept` bits of its points.
INLINE void tally_strip(const Sums& sums, u64 first, const Strip& strip, u32 kept, Ext value) {
    value = warp_sum(strip.active() ? value : Ext{}, kept);
    u64* words = tally_words(sums, first + low_bits(strip.first - lane(), kept));
    // Lanes take neighbouring words, so that one addition covers whole sectors.
    const u32 count = 4u << min(kept, LOG_WARP);
    for (u32 word = lane(); word - lane() < count; word += WARP) {
        u32 own = 0;
        UNROLL
        for (u32 i = 0; i < 4; i++) {
            const u32 coefficient = __shfl_sync(ALL_LANES, value.c[i].v, word / 4);
            own = word % 4 == i ? coefficient : own;
        }
        if (word < count)
            atomicAdd(words + word, (u64)own);
    }
}

// Adds the block's sum of `values[i]` to tally i. It takes N values of shared memory a warp.
template <int N>
INLINE void tally_block(const Sums& sums, const Ext (&values)[N]) {
    Ext* partial = shared_memory<Ext>();
    __syncthreads();
    UNROLL
    for (int i = 0; i < N; i++) {
        const Ext sum = warp_sum(values[i]);
        if (lane() == 0)
            partial[threadIdx.x / WARP * N + i] = sum;
    }
    __syncthreads();
    if (threadIdx.x < 4 * N) {
        u64 sum = 0;
        for (u32 warp = 0; warp < blockDim.x / WARP; warp++)
            sum += partial[warp * N + threadIdx.x / 4].c[threadIdx.x % 4].v;
        atomicAdd(tally_words(sums, 0) + threadIdx.x, sum);
    }
}

// Tells the host that its readback is complete, once every thread of the launch has called this.
INLINE void signal_completion(const Completion& to) {
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    if (gridDim.x > 1) {
        if (atomicAdd(to.arrivals, 1u) != gridDim.x - 1)
            return;
        atomicExch(to.arrivals, 0u);
        __threadfence_system();
    }
    *(volatile u32*)to.flag = (u32)to.token;
}

// Does what `deliver` does for a few tallies with one copy, in whichever block calls this last.
INLINE void deliver_when_last(const Sums& sums, u32 count, Ext* readback, const Completion& to) {
    __threadfence();
    __syncthreads();
    if (threadIdx.x >= WARP)
        return;
    if (__shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(to.arrivals, 1u) : 0, 0) != gridDim.x - 1)
        return;
    __threadfence();
    for (u32 word = lane(); word < 4 * count; word += WARP)
        ((Fp*)readback)[word] = {(u32)(atomicExch((u64*)sums.first + word, (u64)0) % P)};
    __threadfence_system();
    __syncwarp();
    if (lane() == 0) {
        atomicExch(to.arrivals, 0u);
        *(volatile u32*)to.flag = (u32)to.token;
    }
}
