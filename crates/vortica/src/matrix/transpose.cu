// to[column · height + row] = from[row · width + column], in squares through shared memory.

KERNEL(transpose, Transpose, 128, 1) {
    Fp* tile = shared_memory<Fp>();
    const u64 across = (p.width + WARP - 1) / WARP;
    const u64 row = blockIdx.x / across * WARP, column = blockIdx.x % across * WARP;
    for (u32 i = threadIdx.x / WARP; i < WARP; i += blockDim.x / WARP)
        if (row + i < p.rows && column + lane() < p.width)
            tile[i * (WARP + 1) + lane()] = p.from[(row + i) * p.width + column + lane()];
    __syncthreads();
    for (u32 i = threadIdx.x / WARP; i < WARP; i += blockDim.x / WARP)
        if (column + i < p.width && row + lane() < p.rows)
            p.to[(column + i) * p.height + row + lane()] = tile[lane() * (WARP + 1) + i];
}
