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
template <class Job> INLINE const Job *find_job(const Job *jobs, u32 count, u64 index) {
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

// Adds to a tally: four integer sums, which `deliver` reduces. Integer addition is associative, so
// the result does not depend on the order in which warps arrive.
INLINE void tally(Tally *to, Ext value) {
    UNROLL
    for (int i = 0; i < 4; i++)
        atomicAdd(&to->c[i], (u64)value.c[i].v);
}

// Adds each lane's value to `tallies[the low kept bits of its points]`.
INLINE void tally_strip(Tally *tallies, const Strip &strip, u32 kept, Ext value) {
    value = warp_sum(strip.active() ? value : Ext{}, kept);
    if (kept >= LOG_WARP || lane() >> kept == 0)
        tally(tallies + low_bits(strip.first, kept), value);
}

// Adds the block's sum of `values[i]` to `tallies[i]`. It takes N values of shared memory a warp.
template <int N> INLINE void tally_block(Tally *tallies, const Ext (&values)[N]) {
    Ext *partial = shared_memory<Ext>();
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
        atomicAdd(&tallies[threadIdx.x / 4].c[threadIdx.x % 4], sum);
    }
}

// Tells the host that its mail is complete, once every thread of the launch has called this.
INLINE void post(const Post &to) {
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
    *(volatile u32 *)to.flag = (u32)to.token;
}
