// One kernel for each feature of the dialect. `Params` is defined in kernels.rs.

INLINE u64 position() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Rotates each block's values by one place, `count` times, in shared memory from word `offset` on.
KERNEL(rotate, Params, 1024, 1) {
    u32* ring = shared_memory<u32>() + p.offset;
    u32 value = p.values[position()];
    NO_UNROLL
    for (u32 round = 0; round < p.count; round++) {
        ring[threadIdx.x] = value;
        __syncthreads();
        value = ring[(threadIdx.x + 1) % blockDim.x];
        __syncthreads();
    }
    p.values[position()] = value;
}

// Only the `count` threads from `offset` on stay, and reverse their values.
KERNEL(reverse_some, Params, 256, 1) {
    u32 rank = threadIdx.x - p.offset;
    if (rank >= p.count) {
        return;
    }
    u32* copy = shared_memory<u32>();
    copy[rank] = p.values[position()];
    __syncthreads();
    if (rank % 2) {
        return;
    }
    __syncthreads();
    p.values[position()] = copy[p.count - 1 - rank];
}

// The sum of the warp, plus the value of lane `offset`.
KERNEL(warp_sum, Params, 256, 2) {
    u32 value = p.values[position()], sum = value;
    UNROLL
    for (u32 lanes = 16; lanes > 0; lanes /= 2) {
        sum += __shfl_xor_sync(~0u, sum, lanes);
    }
    __syncwarp();
    p.values[position()] = sum + __shfl_sync(~0u, value, p.offset);
}

// Into the words at `out`: a 64-bit sum, a count, a minimum, and the number of first exchanges.
KERNEL(gather, Params, 256, 1) {
    u32 value = p.values[position()];
    atomicAdd(reinterpret_cast<u64*>(p.out), u64(value));
    atomicAdd(p.out + 2, 1u);
    atomicMin(p.out + 3, value);
    atomicAdd(p.out + 4, u32(atomicExch(p.out + 5, 1u) == 0));
    atomicAdd(p.out + 4, u32(atomicExch(reinterpret_cast<u64*>(p.out + 6), ~0ull) == 0));
    __threadfence();
}

__constant__ u32 FACTORS[2] = {0x9e3779b9, 0x85ebca6b};

NOINLINE u32 high_product(u32 x) { return __umulhi(x, FACTORS[x % 2]); }

KERNEL(integers, Params, 256, 1) {
    u32 x = p.values[position()];
    uint4* out = reinterpret_cast<uint4*>(p.out) + 2 * position();
    out[0] = make_uint4(high_product(x), __mulhi(i32(x), -77777), __brev(x), __clz(x));
    out[1] = make_uint4(__ffs(x), __popc(x), min(x, 1u << 30), max(i32(x), -5));
}

// Sends `count` values to the host.
KERNEL(send, Params, 256, 1) {
    for (u32 index = threadIdx.x; index < p.count; index += blockDim.x) {
        p.out[index] = p.values[index];
    }
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0) {
        *p.flag = p.token;
    }
}

KERNEL(read_nested, Outer, 32, 1) {
    p.out[0] = p.inner[1].grid[2][1] + u64(p.rows[1][2]) + p.next->wide + gridDim.x;
}
