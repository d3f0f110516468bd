// Counting a trace's lookups into the tables of ranges, of pairs of bytes and of tuples.

// Most rows look up the same few values, and additions to one address take turns. So a block sums
// in a small cache in shared memory, where the first value to reach an entry keeps it. A value that
// is outside its table is not counted, which leaves the bus unbalanced.
struct Counts {
    // A key has the table in its top bits, and the index below.
    static constexpr u32 INDEX_BITS = 28, FREE = ~0u;
    static constexpr u32 RANGE = 0, BYTE_PAIRS = 1 << INDEX_BITS, TUPLES = 2 << INDEX_BITS;
    // The ranges of up to 8 bits have entries of their own. Each of their values is so frequent
    // that losing its entry to another would hold up the whole launch.
    static constexpr u32 SHORT_RANGES = 512;

    const LookupTables& tables;
    u32 *keys, *sums;

    // The whole block must call this, and later `flush`.
    INLINE Counts(const LookupTables& tables)
        : tables(tables), keys(shared_memory<u32>()), sums(keys + CACHED_COUNTS) {
        for (u32 i = threadIdx.x; i < CACHED_COUNTS; i += blockDim.x)
            keys[i] = FREE, sums[i] = 0;
        __syncthreads();
    }

    INLINE u32* counter(u32 key) const {
        u32* table = key < BYTE_PAIRS ? tables.range
                     : key < TUPLES   ? tables.byte_pairs
                                      : tables.tuples;
        return table + low_bits(key, INDEX_BITS);
    }

    INLINE void add(u32 key) {
        const u32 hash = __umulhi(key * 0x9e3779b1u, CACHED_COUNTS - SHORT_RANGES);
        const u32 entry = key < SHORT_RANGES ? key : SHORT_RANGES + hash;
        const u32 holder = atomicCAS(keys + entry, FREE, key);
        if (holder == FREE || holder == key)
            atomicAdd(sums + entry, 1u);
        else
            atomicAdd(counter(key), 1u);
    }

    // Shows that `value` has at most so many `bits`. A value that is seldom repeated would only
    // take an entry of the cache from the others.
    INLINE void range(u32 value, u32 bits, bool is_frequent = true) {
        if (bits > tables.range_bits || value >> bits)
            return;
        const u32 key = RANGE + (1u << bits) - 1 + value;
        if (is_frequent)
            add(key);
        else
            atomicAdd(counter(key), 1u);
    }

    // Shows that `value` is a timestamp, by two limbs.
    INLINE void timestamp(u32 value) {
        range(low_bits(value, tables.range_bits), tables.range_bits);
        range(value >> tables.range_bits, tables.timestamp_bits - tables.range_bits);
    }

    // Shows that both are bytes.
    INLINE void bytes(u32 first, u32 second) {
        if ((first | second) < 256)
            add(BYTE_PAIRS + 256 * first + second);
    }

    INLINE void bytes_of(u32 word) {
        bytes(word & 255, word >> 8 & 255);
        bytes(word >> 16 & 255, word >> 24);
    }

    // Shows that two pointers are within memory, by their top bytes.
    INLINE void pointers(u32 first, u32 second) { bytes(scaled_top(first), scaled_top(second)); }
    INLINE u32 scaled_top(u32 pointer) const { return pointer >> 24 << (32 - tables.pointer_bits); }

    // Shows the exclusive or of two bytes.
    INLINE void exclusive_or(u32 first, u32 second) {
        if ((first | second) < 256)
            add(BYTE_PAIRS + (1 << 16) + 256 * first + second);
    }

    // Shows that a limb of a product and its carry are within their ranges.
    INLINE void tuple(u32 limb, u32 carry) {
        if (limb < tables.tuple_sizes[0] && carry < tables.tuple_sizes[1])
            add(TUPLES + limb * tables.tuple_sizes[1] + carry);
    }

    INLINE void flush() {
        __syncthreads();
        for (u32 i = threadIdx.x; i < CACHED_COUNTS; i += blockDim.x)
            if (sums[i])
                atomicAdd(counter(keys[i]), sums[i]);
    }
};
