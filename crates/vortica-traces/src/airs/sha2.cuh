// SHA-2's compression, for words of 32 and of 64 bits, and its records.

// A function of one word is the exclusive or of three shifts of it. All are rotations, but for the
// last of those that the message schedule uses.
struct Shifts {
    u32 first, second, third;
};

struct Sha256 {
    using Word = u32;
    static constexpr u32 ROUNDS = 64, INDEX_COLUMNS = 5;
    INLINE static Shifts of_a() { return {2, 13, 22}; }
    INLINE static Shifts of_e() { return {6, 11, 25}; }
    INLINE static Shifts of_early_word() { return {7, 18, 3}; }
    INLINE static Shifts of_late_word() { return {17, 19, 10}; }
};

struct Sha512 {
    using Word = u64;
    static constexpr u32 ROUNDS = 80, INDEX_COLUMNS = 6;
    INLINE static Shifts of_a() { return {28, 34, 39}; }
    INLINE static Shifts of_e() { return {14, 18, 41}; }
    INLINE static Shifts of_early_word() { return {1, 8, 7}; }
    INLINE static Shifts of_late_word() { return {19, 61, 6}; }
};

template <class Word>
INLINE Word rotate_right(Word word, u32 bits) {
    return word >> bits | word << (8 * sizeof(Word) - bits);
}

template <class Word>
INLINE Word big_sigma(Word word, Shifts by) {
    return rotate_right(word, by.first) ^ rotate_right(word, by.second) ^
           rotate_right(word, by.third);
}

template <class Word>
INLINE Word small_sigma(Word word, Shifts by) {
    return rotate_right(word, by.first) ^ rotate_right(word, by.second) ^ word >> by.third;
}

// A record has the variant, the pc, the time, three registers with their values and the times of
// their last accesses, then the block, the old state and the new one, and then their accesses.
template <class Sha>
struct Compression {
    using Word = typename Sha::Word;
    // The words of 32 bits in one of the hash's, in a block and in a state.
    static constexpr u32 PARTS = sizeof(Word) / 4, BLOCK = 16 * PARTS, STATE = 8 * PARTS;
    const u32* record;

    INLINE const u32* block() const { return record + 12; }
    INLINE const u32* old_state() const { return block() + BLOCK; }
    INLINE const u32* new_state() const { return old_state() + STATE; }

    // The message is big-endian.
    INLINE Word message_word(u32 index) const {
        Word word = 0;
        for (u32 i = 0; i < sizeof(Word); i++)
            word = word << 8 | (block()[index * PARTS + i / 4] >> 8 * (i % 4) & 255);
        return word;
    }

    INLINE Word old_word(u32 index) const {
        Word word = 0;
        for (u32 i = 0; i < PARTS; i++)
            word |= (Word)old_state()[index * PARTS + i] << 32 * i;
        return word;
    }
};

// The row of the instruction: its number, the block, both states, a flag, and the accesses.
template <class Sha>
INLINE void sha_row(Accesses& row, u32 number) {
    const Compression<Sha> it = {row.word++};
    row.out.put(number);
    row.out.put_bytes(it.block(), it.BLOCK + 2 * it.STATE);
    row.out.put_flag(true);
    row.start();
    row.register_numbers(3);
    row.pointers(3);
    row.reads(3);
    row.word = it.new_state() + it.STATE;
    row.reads(it.BLOCK + it.STATE);
    row.writes(it.STATE);
}
