// The lookups of a row, and the columns that show an instruction's accesses to memory.

using u8 = unsigned char;

// Counts range checks. Most rows look up the same few values, and additions to one address take
// turns, so a block sums in a small table in shared memory, where the first value to reach an entry
// keeps it.
struct RangeCounts {
    static constexpr u32 FREE = ~0u;
    u32 *indices, *sums, *all;
    u32 max_bits;

    // The whole block must call this, and later `flush`.
    INLINE RangeCounts(const ModularRows& p)
        : indices(shared_memory<u32>()), sums(indices + CACHED_COUNTS), all(p.range_counts),
          max_bits(p.range_bits) {
        for (u32 i = threadIdx.x; i < CACHED_COUNTS; i += blockDim.x)
            indices[i] = FREE, sums[i] = 0;
        __syncthreads();
    }

    // A value out of range is not counted, which leaves the bus unbalanced.
    INLINE void add(u32 value, u32 bits, bool is_frequent = true) {
        if (bits > max_bits || value >> bits)
            return;
        const u32 index = (1u << bits) - 1 + value;
        if (is_frequent) {
            // Values of up to 9 bits take the lower half, so the rest go to the upper.
            const u32 half = CACHED_COUNTS / 2;
            const u32 entry = index < half ? index : half + (index * 0x9e3779b1u >> 16) % half;
            const u32 holder = atomicCAS(indices + entry, FREE, index);
            if (holder == FREE || holder == index) {
                atomicAdd(sums + entry, 1u);
                return;
            }
        }
        atomicAdd(all + index, 1u);
    }

    INLINE void flush() {
        __syncthreads();
        for (u32 i = threadIdx.x; i < CACHED_COUNTS; i += blockDim.x)
            if (sums[i])
                atomicAdd(all + indices[i], sums[i]);
    }
};

INLINE void count_byte_pair(const ModularRows& p, u32 first, u32 second) {
    if ((first | second) < 256)
        atomicAdd(p.byte_pair_counts + 256 * first + second, 1u);
}

// Reads the words of a record from left to right, and writes the columns of each.
struct Accesses {
    const ModularRows& p;
    RowWriter& out;
    RangeCounts& counts;
    const u32* word;
    u32 time;

    INLINE void start() {
        out.put(*word++); // The pc.
        out.put(time = *word++);
    }

    INLINE void register_numbers(u32 count) {
        for (u32 i = 0; i < count; i++)
            out.put(*word++);
    }

    // The top bytes of the pointers are range-checked in pairs. One that is left over pairs with
    // itself.
    INLINE void pointers(u32 count) {
        auto top = [&](u32 i) { return word[min(i, count - 1)] >> 24 << (32 - p.pointer_bits); };
        for (u32 i = 0; i < count; i += 2)
            count_byte_pair(p, top(i), top(i + 1));
        for (u32 i = 0; i < count; i++)
            out.put_bytes(*word++);
    }

    // An access shows the time of the one before, and the gap to it in two limbs.
    INLINE void reads(u32 count) {
        for (u32 i = 0; i < count; i++) {
            const u32 previous = *word++, gap = time++ - previous - 1;
            out.put(previous);
            out.put(low_bits(gap, p.range_bits));
            out.put(gap >> p.range_bits);
            counts.add(low_bits(gap, p.range_bits), p.range_bits);
            counts.add(gap >> p.range_bits, p.timestamp_bits - p.range_bits);
        }
    }

    // A write also shows the value that it replaces.
    INLINE void writes(u32 count) {
        for (u32 i = 0; i < count; i++) {
            reads(1);
            out.put_bytes(*word++);
        }
    }
};
