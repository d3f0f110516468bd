// Reed-Solomon encoding of stacked columns, in up to three passes of 4096-word tiles.
//
// A pass does the `levels` levels below position bit `top`. A tile holds the 4, 8 or 12 bits below
// `top`, and as many of the lowest bits as fit. A thread holds 16 words, for tile bits 8-11, then
// 4-7, then 0-3. Padding the message with zeros makes the top levels copy it to each coset, so
// the first pass simply reads the stack once for each.
//
// The message of a trace is an inverse DFT and then subset sums on each run of 2^l_skip cells. That
// map touches only the lowest bits, so it commutes with the levels above them, and the last pass
// applies it.

// Padding keeps all three access patterns free of bank conflicts.
INLINE u32 padded(u32 index) { return index + (index >> 5) * 4 + (index >> 8) * 16; }

template <int N>
struct alignas(N >= 4 ? 16 : 4 * N) Words {
    Fp at[N];
};

// The level of register bit BIT, where register bit 0 is position bit `shift`.
template <int BIT>
INLINE void level(Fp (&x)[16], const Fp* twiddles, u32 position, u32 shift) {
    const Words<(8 >> BIT)> words =
        *(const Words<(8 >> BIT)>*)(twiddles + (position >> (shift + BIT + 1)));
    butterflies<BIT>(x, words.at);
}

// The levels of those register bits that lie in [from, to), from the top down.
INLINE void levels(Fp (&x)[16], const NttPass& p, u32 position, i32 shift, i32 from, i32 to) {
    if (from <= 3 && 3 < to)
        level<3>(x, p.twiddles, position, shift);
    if (from <= 2 && 2 < to)
        level<2>(x, p.twiddles, position, shift);
    if (from <= 1 && 1 < to)
        level<1>(x, p.twiddles, position, shift);
    if (from <= 0 && 0 < to)
        level<0>(x, p.twiddles, position, shift);
}

INLINE void to_message16(Fp (&x)[16], Fp inverse_run) {
    dft16<true>(x);
    UNROLL
    for (int bit = 1; bit < 16; bit *= 2) {
        UNROLL
        for (int i = 0; i < 16; i++)
            if (i & bit)
                x[i] = x[i] + x[i ^ bit];
    }
    UNROLL
    for (int i = 0; i < 16; i++)
        x[i] = x[i] * inverse_run;
}

// The same for runs of any length, on the whole tile. Thread t holds the words t + 256 i.
INLINE void to_message(Fp (&x)[16], Fp* tile, const NttPass& p) {
    const u32 bits = p.l_skip;
    auto for_pairs = [&](u32 bit, auto apply) {
        __syncthreads();
        for (u32 pair = threadIdx.x; pair < 1 << (LOG_TILE - 1); pair += 256) {
            const u32 low = (pair >> bit << (bit + 1)) | low_bits(pair, bit);
            apply(tile[low], tile[low | 1 << bit], low_bits(low, bits) >> (bit + 1));
        }
    };
    auto store = [&] {
        UNROLL
        for (u32 i = 0; i < 16; i++)
            tile[threadIdx.x + 256 * i] = x[i];
    };
    store();
    for (u32 bit = bits; bit-- > 0;)
        for_pairs(bit, [&](Fp& low, Fp& high, u32 block) {
            high = high * p.twiddles[block];
            butterfly(low, high);
        });
    __syncthreads();
    UNROLL
    for (u32 i = 0; i < 16; i++) {
        const u32 index = threadIdx.x + 256 * i;
        x[i] = tile[(index >> bits << bits) | reverse_bits(0u - index, bits)] * p.inverse_run;
    }
    __syncthreads();
    store();
    for (u32 bit = 0; bit < bits; bit++)
        for_pairs(bit, [](Fp& low, Fp& high, u32) { high = high + low; });
    __syncthreads();
    UNROLL
    for (u32 i = 0; i < 16; i++)
        x[i] = tile[threadIdx.x + 256 * i];
    __syncthreads();
}

// Moves from tile bits 8-11 to bits 4-7, and returns the tile index of x[0].
INLINE u32 exchange(Fp (&x)[16], Fp* tile) {
    UNROLL
    for (u32 i = 0; i < 16; i++)
        tile[padded(threadIdx.x) + padded(256 * i)] = x[i];
    __syncthreads();
    const u32 index = (threadIdx.x >> 4 << 8) | (threadIdx.x & 15);
    UNROLL
    for (u32 i = 0; i < 16; i++)
        x[i] = tile[padded(index) + padded(16 * i)];
    return index;
}

// The index in the stack of the message word that a codeword word starts as.
INLINE u64 source_of(const NttPass& p, u64 word) {
    const u64 column = p.first_column + (word >> p.codeword.log_stride);
    return column << p.log_message | low_bits((u32)word, p.log_message);
}

// Up to 8 levels above the lowest 12.
KERNEL(ntt_strided, NttPass, 256, 4) {
    // The cosets of one tile run side by side, so that the stack is read from memory once.
    const u32 log_cosets = p.codeword.log_height - p.log_message;
    const u32 log_tiles = p.log_message - LOG_TILE;
    const u32 in_column = low_bits(blockIdx.x, log_tiles + log_cosets);
    const u32 tile = low_bits(in_column, log_cosets) << log_tiles | in_column >> log_cosets;
    const u64 column = (u64)(blockIdx.x >> (log_tiles + log_cosets)) << p.codeword.log_height;

    const u32 low = p.levels > 4 ? 4 : 8, shift = p.top - LOG_TILE;
    const u32 corner = (tile >> shift << p.top) | low_bits(tile, shift) << low;
    auto position_of = [&](u32 index) {
        return corner | (index >> low << (low + shift)) | low_bits(index, low);
    };

    Fp x[16];
    u32 position = position_of(threadIdx.x), log_step = 8 + shift;
    if (p.stack.segments) {
        Cursor(p.stack).load(x, source_of(p, column + position), log_step);
    } else {
        UNROLL
        for (u32 i = 0; i < 16; i++)
            x[i] = (p.codeword.cells + column)[position + (i << log_step)];
    }
    levels(x, p, position, log_step, 4 - (i32)p.levels, 4);
    if (p.levels > 4) {
        const u32 index = exchange(x, shared_memory<Fp>());
        position = position_of(index);
        log_step = 4 + shift;
        levels(x, p, position, log_step, 8 - (i32)p.levels, 4);
    }
    UNROLL
    for (u32 i = 0; i < 16; i++)
        (p.codeword.cells + column)[position + (i << log_step)] = x[i];
}

// The lowest 12 levels, or all if there are fewer. A tile may span several short columns.
KERNEL(ntt_last, NttPass, 256, 4) {
    Fp* tile = shared_memory<Fp>();
    const u64 corner = (u64)blockIdx.x << LOG_TILE;
    Fp* cells = p.codeword.cells + corner;
    auto position_of = [&](u32 index) {
        return low_bits((u32)corner + index, p.codeword.log_stride);
    };
    const i32 count = (i32)p.levels;

    Fp x[16];
    if (p.stack.segments) {
        UNROLL
        for (u32 i = 0; i < 16; i++) {
            const u64 source = source_of(p, corner + threadIdx.x + 256 * i);
            Cursor cursor(p.stack);
            cursor.seek(source);
            x[i] = cursor.at(source);
        }
    } else {
        UNROLL
        for (u32 i = 0; i < 16; i++)
            x[i] = cells[threadIdx.x + 256 * i];
    }
    if (p.l_skip != 0 && p.l_skip != 4)
        to_message(x, tile, p);

    levels(x, p, position_of(threadIdx.x), 8, 0, count - 8);
    const u32 middle = exchange(x, tile);
    levels(x, p, position_of(middle), 4, 0, count - 4);
    UNROLL
    for (u32 i = 0; i < 16; i++)
        tile[padded(middle) + padded(16 * i)] = x[i];
    __syncwarp();
    const Words<16> run = *(const Words<16>*)(tile + padded(16 * threadIdx.x));
    UNROLL
    for (u32 i = 0; i < 16; i++)
        x[i] = run.at[i];
    if (p.l_skip == 4)
        to_message16(x, p.inverse_run);
    levels(x, p, position_of(16 * threadIdx.x), 0, 0, count);

    const bool transposed = p.codeword.log_height >= LOG_TILE;
    UNROLL
    for (u32 i = 0; i < 16; i++)
        cells[transposed ? threadIdx.x + 256 * i : 16 * threadIdx.x + i] = x[i];
}

// twiddles[b] = root^reverse_bits(b)
KERNEL(ntt_twiddles, NttTwiddles, 256, 1) {
    if (thread_index() >> p.log_count == 0)
        p.twiddles[thread_index()] = power(p.root, reverse_bits((u32)thread_index(), p.log_count));
}
