// The columns that show an instruction's accesses to memory.

using u8 = unsigned char;

// In a record, the register of an access that is left out.
constexpr u32 NO_REGISTER = ~0u;

// Reads the words of a record from left to right, and writes the columns of each. Every access
// happens at the next time.
struct Accesses {
    RowWriter& out;
    Counts& counts;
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

    // The pointers are checked in pairs. One that is left over pairs with itself.
    INLINE void pointers(u32 count) {
        for (u32 i = 0; i < count; i += 2)
            counts.pointers(word[i], word[min(i + 1, count - 1)]);
        for (u32 i = 0; i < count; i++)
            out.put_bytes(*word++);
    }

    // An access shows the time of the one before, and the gap to it in two limbs. One that is left
    // out has zeros there, and still takes its time.
    INLINE void read(u32 previous, bool happens = true) {
        const u32 gap = happens ? time - previous - 1 : 0, bits = counts.tables.range_bits;
        time++;
        out.put(happens ? previous : 0);
        out.put(low_bits(gap, bits));
        out.put(gap >> bits);
        if (happens)
            counts.timestamp(gap);
    }

    // A write also shows the value that it replaces.
    INLINE void write(u32 previous, u32 old, bool happens = true) {
        read(previous, happens);
        out.put_bytes(happens ? old : 0);
    }

    INLINE void reads(u32 count) {
        for (u32 i = 0; i < count; i++)
            read(*word++);
    }

    INLINE void writes(u32 count) {
        for (u32 i = 0; i < count; i++, word += 2)
            write(word[0], word[1]);
    }

    // All that an instruction does whose registers point to so many `operands` and to one result,
    // each of so many `words`.
    INLINE void on_the_heap(u32 operands, u32 words) {
        start();
        register_numbers(operands + 1);
        pointers(operands + 1);
        reads(operands + 1 + operands * words);
        writes(words);
    }
};
