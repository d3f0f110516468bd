// Reed-Solomon encoding of stacked columns, in a few passes over tiles.
//
// A thread holds 2^LOG_WORDS words, and a tile has 4 + 2 · LOG_WORDS bits. A pass does the `levels`
// levels below position bit `top`. Its tile holds the bits just below `top`, and as many of the
// lowest bits as fit. A thread has the tile's top LOG_WORDS bits, then the next LOG_WORDS, and in
// the last pass the lowest 4. Padding the message with zeros makes the top levels copy it to each
// coset, so the first pass simply reads the stack once for each.
//
// The message of a trace is an inverse DFT and then subset sums on each run of 2^l_skip cells. That
// map touches only the lowest bits, so it commutes with the levels above them, and the last pass
// applies it.
//
// Where only some tiles of the last pass are wanted, the pass before it stores no others.
//
// Until the last pass stores it, a word is any value below 2p.

constexpr int WORDS = 1 << LOG_WORDS;
constexpr u32 LOG_THREADS = 4 + LOG_WORDS, THREADS = 1 << LOG_THREADS;
constexpr u32 LOG_PASS_TILE = LOG_THREADS + LOG_WORDS;
// Large tiles serve only messages so tall that every pass has at least LOG_WORDS levels. Their
// threads have no registers left for the other cases.
constexpr bool IS_LARGE = LOG_PASS_TILE > LOG_TILE;

// Where a word of the tile lies in shared memory. This keeps all three access patterns free of bank
// conflicts.
INLINE u32 swizzled(u32 index) {
    return index ^ (index >> LOG_THREADS & 1) << 4 ^ (index >> 5 & 3) << 2;
}

// The word at `index` + `offset`, which have no bit in common. Written so that most of a constant
// offset goes into the instruction.
INLINE Fp* word_at(u32 index, u32 offset) {
    constexpr u32 BANK_BITS = 28;
    return shared_memory<Fp>() + (swizzled(index) ^ (swizzled(offset) & BANK_BITS)) +
           (swizzled(offset) & ~BANK_BITS);
}

template <int N>
struct alignas(N >= 4 ? 16 : 4 * N) Words {
    Fp at[N];
};

// x · twiddle by Shoup's method, for any x and a twiddle other than 0. It has one wide
// multiplication where Montgomery's has two, and one more that all products with this twiddle
// share.
INLINE Fp shoup_product(u32 x, Fp twiddle) {
    // With t for the twiddle's plain value, t · 2^32 = ratio · p + twiddle.v.
    const u32 ratio = twiddle.v * (0u - P_INVERSE), plain = __umulhi(ratio, P) + 1;
    return {from_below_2p(x * plain - __umulhi(x, ratio) * P)};
}

// The levels of those register bits from BIT down that lie in [from, to). Register bit 0 is
// position bit `shift`.
template <int BIT, int N>
INLINE void levels(Fp (&x)[N], const NttPass& p, u32 position, i32 shift, i32 from, i32 to) {
    if (from <= BIT && BIT < to) {
        typedef Words<(N / 2 >> BIT)> Twiddles;
        const u32 block = (p.first_position + position) >> (shift + BIT + 1);
        const Twiddles twiddles = *(const Twiddles*)(p.twiddles + block);
        UNROLL
        for (int i = 0; i < N; i++)
            if (!(i >> BIT & 1)) {
                const u32 low = from_below_2p(x[i].v);
                const Fp odd = x[i | 1 << BIT], twiddle = twiddles.at[i >> (BIT + 1)];
                const u32 high = (BIT > 1 ? shoup_product(odd.v, twiddle) : odd * twiddle).v;
                x[i].v = add(low, high);
                x[i | 1 << BIT].v = low - high + P;
            }
    }
    if constexpr (BIT > 0)
        levels<BIT - 1>(x, p, position, shift, from, to);
}

// The message of each run of 2^BITS words.
template <int BITS>
INLINE void to_message(Fp (&x)[16]) {
    UNROLL
    for (int i = 0; i < 16; i++)
        x[i] = over_power_of_2<BITS>(x[i].v);
    dft<BITS, true>(x);
    UNROLL
    for (int bit = 0; bit < BITS; bit++) {
        UNROLL
        for (int i = 0; i < 16; i++)
            if (i >> bit & 1)
                x[i] = x[i] + x[i ^ 1 << bit];
    }
}

// The same for runs of any length, on the whole tile. Thread t holds the words t + THREADS · i.
INLINE void to_message(Fp (&x)[WORDS], const NttPass& p) {
    Fp* tile = shared_memory<Fp>();
    const u32 bits = p.l_skip;
    auto for_pairs = [&](u32 bit, auto apply) {
        __syncthreads();
        NO_UNROLL
        for (u32 pair = threadIdx.x; pair < 1 << (LOG_PASS_TILE - 1); pair += THREADS) {
            const u32 low = (pair >> bit << (bit + 1)) | low_bits(pair, bit);
            apply(tile[low], tile[low | 1 << bit], low_bits(low, bits) >> (bit + 1));
        }
    };
    auto store = [&] {
        UNROLL
        for (u32 i = 0; i < WORDS; i++)
            tile[threadIdx.x + THREADS * i] = {from_below_2p(x[i].v)};
    };
    store();
    for (u32 bit = bits; bit-- > 0;)
        for_pairs(bit, [&](Fp& low, Fp& high, u32 block) {
            high = high * p.twiddles[block];
            butterfly(low, high);
        });
    __syncthreads();
    UNROLL
    for (u32 i = 0; i < WORDS; i++) {
        const u32 index = threadIdx.x + THREADS * i;
        x[i] = tile[(index >> bits << bits) | reverse_bits(0u - index, bits)] * p.inverse_run;
    }
    __syncthreads();
    store();
    for (u32 bit = 0; bit < bits; bit++)
        for_pairs(bit, [](Fp& low, Fp& high, u32) { high = high + low; });
    __syncthreads();
    UNROLL
    for (u32 i = 0; i < WORDS; i++)
        x[i] = tile[threadIdx.x + THREADS * i];
    __syncthreads();
}

// Moves from the tile's top bits to the next ones, and returns the tile index of x[0].
INLINE u32 exchange(Fp (&x)[WORDS]) {
    UNROLL
    for (u32 i = 0; i < WORDS; i++)
        *word_at(threadIdx.x, THREADS * i) = x[i];
    __syncthreads();
    const u32 index = (threadIdx.x >> 4 << LOG_THREADS) | (threadIdx.x & 15);
    UNROLL
    for (u32 i = 0; i < WORDS; i++)
        x[i] = *word_at(index, 16 * i);
    return index;
}

// The index in the stack of the message word that a codeword word starts as.
INLINE u64 source_of(const NttPass& p, u64 word) {
    const u64 column = p.first_column + (word >> p.codeword.log_stride);
    return column << p.log_message | low_bits((u32)word, p.log_message);
}

// Up to 2 · LOG_WORDS levels above those of the last pass.
KERNEL(ntt_strided, NttPass, THREADS, 1024 / THREADS) {
    // The cosets of one tile run side by side, so that the stack is read from memory once.
    const u32 log_cosets = p.codeword.log_height - p.log_message;
    const u32 log_tiles = p.log_message - LOG_PASS_TILE;
    const u32 in_column = low_bits(blockIdx.x, log_tiles + log_cosets);
    const u32 tile = low_bits(in_column, log_cosets) << log_tiles | in_column >> log_cosets;
    const u64 column = (u64)(blockIdx.x >> (log_tiles + log_cosets)) << p.codeword.log_height;

    const u32 low = p.levels > LOG_WORDS ? 4 : LOG_THREADS, shift = p.top - LOG_PASS_TILE;
    const u32 corner = (tile >> shift << p.top) | low_bits(tile, shift) << low;
    auto position_of = [&](u32 index) {
        return corner | (index >> low << (low + shift)) | low_bits(index, low);
    };

    Fp x[WORDS];
    u32 position = position_of(threadIdx.x), log_step = LOG_THREADS + shift;
    if (p.stack.segments) {
        Cursor(p.stack).load(x, source_of(p, column + position), log_step);
    } else {
        UNROLL
        for (u32 i = 0; i < WORDS; i++)
            x[i] = *nth(p.codeword.cells + column + position, i, 1u << log_step);
    }
    const i32 lowest = IS_LARGE ? 0 : LOG_WORDS - (i32)p.levels;
    levels<LOG_WORDS - 1>(x, p, position, log_step, lowest, LOG_WORDS);
    if (p.levels > LOG_WORDS) {
        position = position_of(exchange(x));
        log_step = 4 + shift;
        levels<LOG_WORDS - 1>(x, p, position, log_step, 2 * LOG_WORDS - (i32)p.levels, LOG_WORDS);
    }
    if (p.is_wanted && p.top - p.levels == LOG_PASS_TILE) {
        UNROLL
        for (u32 i = 0; i < WORDS; i++)
            if (__ldg(p.is_wanted + ((position + (i << log_step)) >> LOG_PASS_TILE)))
                *nth(p.codeword.cells + column + position, i, 1u << log_step) = x[i];
        return;
    }
    UNROLL
    for (u32 i = 0; i < WORDS; i++)
        *nth(p.codeword.cells + column + position, i, 1u << log_step) = x[i];
}

// The levels within a tile, or all if there are fewer. A tile may span several short columns.
KERNEL(ntt_last, NttPass, THREADS, 1024 / THREADS) {
    // A column's twiddles are as many as its words, so the same tile of all columns runs at once.
    const u32 log_tiles = max(p.codeword.log_stride, LOG_PASS_TILE) - LOG_PASS_TILE;
    const u32 columns = p.tiles ? (u32)p.codeword.width : gridDim.x >> log_tiles;
    const u32 tile = p.tiles ? p.tiles[blockIdx.x / columns] : blockIdx.x / columns;
    const u64 corner = (u64)(blockIdx.x % columns << log_tiles | tile) << LOG_PASS_TILE;
    Fp* cells = p.codeword.cells + corner;
    auto position_of = [&](u32 index) {
        return low_bits((u32)corner + index, p.codeword.log_stride);
    };
    const i32 count = IS_LARGE ? LOG_PASS_TILE : (i32)p.levels;

    Fp x[WORDS];
    if (!IS_LARGE && p.stack.segments) {
        UNROLL
        for (u32 i = 0; i < WORDS; i++) {
            const u64 source = source_of(p, corner + threadIdx.x + THREADS * i);
            Cursor cursor(p.stack);
            cursor.seek(source);
            x[i] = cursor.at(source);
        }
    } else {
        UNROLL
        for (u32 i = 0; i < WORDS; i++)
            x[i] = cells[threadIdx.x + THREADS * i];
    }
    if (p.l_skip > 4)
        to_message(x, p);

    levels<LOG_WORDS - 1>(x, p, position_of(threadIdx.x), LOG_THREADS, 0, count - (i32)LOG_THREADS);
    const u32 middle = exchange(x);
    levels<LOG_WORDS - 1>(x, p, position_of(middle), 4, 0, count - 4);
    UNROLL
    for (u32 i = 0; i < WORDS; i++)
        *word_at(middle, 16 * i) = x[i];
    __syncwarp();

    // The words of a warp are neighbours now, and each lane takes 16 at a time.
    const bool transposed = IS_LARGE || p.codeword.log_height >= LOG_TILE;
    NO_UNROLL
    for (u32 step = 0; step < WORDS / 16; step++) {
        const u32 run = (threadIdx.x - lane()) * (WORDS / 16) + WARP * step + lane();
        Fp y[16];
        UNROLL
        for (u32 i = 0; i < 16; i += 4) {
            const Words<4> four = *(const Words<4>*)word_at(16 * run, i);
            UNROLL
            for (u32 j = 0; j < 4; j++)
                y[i + j] = four.at[j];
        }
        if (p.l_skip == 4)
            to_message<4>(y);
        else if (p.l_skip == 3)
            to_message<3>(y);
        else if (p.l_skip == 2)
            to_message<2>(y);
        else if (p.l_skip == 1)
            to_message<1>(y);
        levels<3>(y, p, position_of(16 * run), 0, 0, count);
        Fp* out = cells + (transposed ? (run >> 8 << LOG_TILE) | (run & 255) : 16 * run);
        UNROLL
        for (u32 i = 0; i < 16; i++)
            out[transposed ? 256 * i : i] = {from_below_2p(y[i].v)};
    }
}

// twiddles[b] = root^reverse_bits(b)
KERNEL(ntt_twiddles, NttTwiddles, 256, 1) {
    if (thread_index() >> p.log_count == 0)
        p.twiddles[thread_index()] = power(p.root, reverse_bits((u32)thread_index(), p.log_count));
}
