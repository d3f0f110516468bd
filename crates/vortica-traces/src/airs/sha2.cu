// The rounds of SHA-2. A block has a row for every four rounds, and then a row for its digest. Rows
// of padding fill the trace, and there is always one.
//
// Some constraints hold between all neighbouring rows, whatever their kinds, and have free columns
// to make that so. One kernel writes what follows from the hash. A second solves for the rest, in
// the field, from the cells of the neighbours.

// Where the columns are. A digest row has its two states in place of the message words' bits.
template <class Sha>
struct Layout {
    static constexpr u32 BITS = 8 * sizeof(typename Sha::Word), LIMBS = BITS / 16;
    static constexpr u32 ROUND_ROWS = Sha::ROUNDS / 4, BLOCK_ROWS = ROUND_ROWS + 1;
    static constexpr u32 VARIABLES = 5 + Sha::INDEX_COLUMNS;
    static constexpr u32 HELPERS = VARIABLES + 8 * BITS + 8 * LIMBS;
    static constexpr u32 MESSAGE = HELPERS + 15 * LIMBS, MESSAGE_CARRIES = MESSAGE + 4 * BITS;

    // The place of a row in its block. Padding has the place after the digest's.
    INLINE static u32 place(const Rows& p, u32 row) {
        return row / BLOCK_ROWS < p.record_count ? row % BLOCK_ROWS : BLOCK_ROWS;
    }
};

template <class Word>
INLINE u32 halfword(Word word, u32 index) {
    return word >> 16 * index & 0xffff;
}

// The variables a and e after each of the four rounds of the row before, and of this row. The
// message words go back 16 rounds further.
template <class Sha>
struct Window {
    using Word = typename Sha::Word;
    Word a[8], e[8], w[20];

    // Makes a block's old state the variables of this row.
    INLINE void load(const Compression<Sha>& block) {
        UNROLL
        for (u32 i = 0; i < 4; i++)
            a[7 - i] = block.old_word(i), e[7 - i] = block.old_word(4 + i);
    }

    INLINE void slide() {
        UNROLL
        for (u32 i = 0; i < 4; i++)
            a[i] = a[i + 4], e[i] = e[i + 4];
        UNROLL
        for (u32 i = 0; i < 16; i++)
            w[i] = w[i + 4];
    }

    // The terms that the row's round `i` adds up. Both sums have the first three.
    INLINE void terms(u32 i, Word (&terms)[6]) const {
        terms[0] = e[i];
        terms[1] = big_sigma(e[i + 3], Sha::of_e());
        terms[2] = (e[i + 3] & e[i + 2]) ^ (~e[i + 3] & e[i + 1]);
        terms[3] = big_sigma(a[i + 3], Sha::of_a());
        terms[4] = (a[i + 3] & a[i + 2]) ^ (a[i + 3] & a[i + 1]) ^ (a[i + 2] & a[i + 1]);
        terms[5] = a[i];
    }

    INLINE void schedule_terms(u32 i, Word (&terms)[4]) const {
        terms[0] = w[i];
        terms[1] = small_sigma(w[i + 1], Sha::of_early_word());
        terms[2] = w[i + 9];
        terms[3] = small_sigma(w[i + 14], Sha::of_late_word());
    }

    // Does the rounds of the row at `place`.
    INLINE void advance(const Compression<Sha>& block, const u64* constants, u32 place) {
        slide();
        UNROLL
        for (u32 i = 0; i < 4; i++) {
            Word s[4], t[6];
            schedule_terms(i, s);
            w[16 + i] = place < 4 ? block.message_word(4 * place + i) : s[0] + s[1] + s[2] + s[3];
            terms(i, t);
            const Word shared = t[0] + t[1] + t[2] + w[16 + i] + (Word)constants[4 * place + i];
            a[4 + i] = shared + t[3] + t[4];
            e[4 + i] = shared + t[5];
        }
    }
};

// The carries of the sums that give a and e, by limbs of 16 bits. Outside the rounds the sums are
// not the variables, so the carries are the field elements that make up for that.
template <class Sha>
INLINE void put_variable_carries(RowWriter& out, Counts& counts, const Window<Sha>& window,
                                 const u64* constants, bool is_round) {
    constexpr u32 LIMBS = Layout<Sha>::LIMBS;
    RowWriter of_e = out;
    of_e.skip(4 * LIMBS);
    const Fp over_limb = to_field(P - (P >> 16));
    UNROLL
    for (u32 i = 0; i < 4; i++) {
        typename Sha::Word t[6];
        window.terms(i, t);
        u32 a_carry = 0, e_carry = 0;
        Fp a_cell = {0}, e_cell = {0};
        for (u32 j = 0; j < LIMBS; j++) {
            u32 shared = halfword(t[0], j) + halfword(t[1], j) + halfword(t[2], j);
            if (is_round)
                shared += halfword(window.w[16 + i], j) + halfword(constants[i], j);
            const u32 a_sum = shared + halfword(t[3], j) + halfword(t[4], j);
            const u32 e_sum = shared + halfword(t[5], j);
            a_cell = (a_cell + signed_to_field(a_sum - halfword(window.a[4 + i], j))) * over_limb;
            e_cell = (e_cell + signed_to_field(e_sum - halfword(window.e[4 + i], j))) * over_limb;
            out.put(a_cell);
            of_e.put(e_cell);
            a_carry = (a_carry + a_sum) >> 16;
            e_carry = (e_carry + e_sum) >> 16;
            if (is_round)
                counts.bytes(a_carry, e_carry);
        }
    }
    out.skip(4 * LIMBS);
}

// The carries of the sums that give the message words, in two bits each.
template <class Sha>
INLINE void put_message_carries(RowWriter& out, const Window<Sha>& window, bool is_sum) {
    UNROLL
    for (u32 i = 0; i < 4; i++) {
        typename Sha::Word s[4];
        window.schedule_terms(i, s);
        for (u32 j = 0, carry = 0; j < Layout<Sha>::LIMBS; j++) {
            for (const auto term : s)
                carry += halfword(term, j);
            carry >>= 16;
            out.put_flag(is_sum && carry % 2);
            out.put_flag(is_sum && carry / 2);
        }
    }
}

// Writes all of a row but its helpers. `constants` has those of the rounds, and then for each place
// the columns that encode it, in two bits each.
template <class Sha>
INLINE void sha_rounds_row(const Rows& p, u32 row, RowWriter& out, Counts& counts) {
    using L = Layout<Sha>;
    const u32 place = L::place(p, row), number = min(row / L::BLOCK_ROWS, p.record_count);
    const bool is_round = place < L::ROUND_ROWS, is_digest = place == L::ROUND_ROWS;
    auto compression = [&](u32 number) {
        return Compression<Sha>{p.records + number % p.record_count * p.record_words};
    };
    const Compression<Sha> block = compression(number);

    // A digest row hands on the next block's old state, and the last one hands the first block's
    // through the padding.
    Window<Sha> window = {};
    window.load(block);
    NO_UNROLL
    for (u32 i = 0; i <= place && i < L::ROUND_ROWS && place < L::BLOCK_ROWS; i++)
        window.advance(block, p.constants, i);
    if (!is_round) {
        window.slide();
        window.load(compression(number + is_digest));
    }

    out.put(place < L::BLOCK_ROWS ? number : 0);
    out.put_flag(is_round);
    out.put_flag(place < 4);
    out.put_flag(is_digest);
    for (u32 i = 0; i < Sha::INDEX_COLUMNS; i++)
        out.put(u32(p.constants[Sha::ROUNDS + place] >> 2 * i & 3));
    out.put(number + 1);
    UNROLL
    for (u32 i = 0; i < 8; i++)
        out.put_bits(i < 4 ? window.a[4 + i] : window.e[i]);
    put_variable_carries(out, counts, window, p.constants + 4 * place, is_round);

    out.skip(L::MESSAGE - L::HELPERS);
    if (is_digest) {
        out.put_bytes(block.new_state(), block.STATE);
        for (u32 i = 0; i < block.STATE; i++) {
            out.put_halfwords(block.old_state()[i]);
            counts.bytes_of(block.new_state()[i]);
        }
        out.put_zeros(4 * L::BITS - 6 * block.STATE);
    } else {
        UNROLL
        for (u32 i = 0; i < 4; i++)
            out.put_bits(is_round ? window.w[16 + i] : 0);
    }
    put_message_carries(out, window, is_round && place >= 4);
}

// The cells of the message words of a row, and of the next row as words 4 to 7.
template <class Sha>
struct MessageCells {
    using L = Layout<Sha>;
    const Columns& trace;
    u64 row;

    INLINE Fp cell(u32 column, u32 rows_on) const {
        return {trace.cells[column * trace.height + ((row + rows_on) & (trace.height - 1))]};
    }
    INLINE Fp bit(u32 word, u32 index) const {
        return cell(L::MESSAGE + word % 4 * L::BITS + index % L::BITS, word / 4);
    }

    template <class Bit>
    INLINE static Fp compose(u32 limb, Bit bit) {
        Fp sum = {0};
        NO_UNROLL
        for (u32 i = 16; i-- > 0;)
            sum = sum + sum + bit(16 * limb + i);
        return sum;
    }
    INLINE Fp limb(u32 word, u32 limb) const {
        return compose(limb, [&](u32 index) { return bit(word, index); });
    }
    // A limb of `small_sigma`, by the polynomial that the AIR has for an exclusive or.
    INLINE Fp sigma_limb(u32 word, u32 limb, Shifts by) const {
        auto either = [](Fp x, Fp y) { return x + y - (x + x) * y; };
        return compose(limb, [&](u32 index) {
            const Fp two = either(bit(word, index + by.first), bit(word, index + by.second));
            return index + by.third < L::BITS ? either(two, bit(word, index + by.third)) : two;
        });
    }
    // The part of a later message word that `word` and the one after it give.
    INLINE Fp early_sum(u32 word, u32 index) const {
        return limb(word, index) + sigma_limb(word + 1, index, Sha::of_early_word());
    }
};

// The helpers carry terms of the message schedule from row to row: three words of the row before,
// and the early sums of one, two and three rows before. The last are whatever makes the next row's
// words their sums.
template <class Sha>
INLINE void sha_helpers_row(const Rows& p, u32 row, RowWriter& out) {
    using L = Layout<Sha>;
    const u32 place = L::place(p, row);
    const MessageCells<Sha> own = {p.trace, row}, before = {p.trace, (u64)row - 1},
                            earlier = {p.trace, (u64)row - 2};
    const bool follows_round = place > 0 && place <= L::ROUND_ROWS;
    auto carried = [&](u32 i, u32 j) { return follows_round ? before.limb(i + 1, j) : Fp{0}; };
    auto put_limbs = [&](u32 words, auto limb) {
        NO_UNROLL
        for (u32 i = 0; i < words * L::LIMBS; i++)
            out.put(limb(i / L::LIMBS, i % L::LIMBS));
    };
    out.skip(L::HELPERS);
    put_limbs(3, carried);
    put_limbs(4, [&](u32 i, u32 j) { return before.early_sum(i, j); });
    put_limbs(4, [&](u32 i, u32 j) {
        return place >= 2 && place <= L::ROUND_ROWS ? earlier.early_sum(i, j) : Fp{0};
    });
    put_limbs(4, [&](u32 i, u32 j) {
        auto carry = [&](u32 limb) {
            const u32 column = L::MESSAGE_CARRIES + 2 * (i * L::LIMBS + limb);
            return own.cell(column, 1) + own.cell(column + 1, 1) + own.cell(column + 1, 1);
        };
        const Fp others = own.sigma_limb(i + 2, j, Sha::of_late_word()) +
                          (i < 3 ? carried(i, j) : own.limb(0, j)) + (j > 0 ? carry(j - 1) : Fp{0});
        return own.limb(i + 4, j) + carry(j) * to_field(1 << 16) - others;
    });
}

#define SHA_KERNELS(name, Sha)                                                                     \
    ROW_KERNEL(name, sha_row<Sha>(row, number))                                                    \
    KERNEL(name##_rounds, Rows, 128, 1) {                                                          \
        for_each_row(p, [&](u32 row, RowWriter& out, Counts& counts) {                             \
            sha_rounds_row<Sha>(p, row, out, counts);                                              \
        });                                                                                        \
    }                                                                                              \
    KERNEL(name##_helpers, Rows, 128, 1) {                                                         \
        for_each_row(                                                                              \
            p, [&](u32 row, RowWriter& out, Counts&) { sha_helpers_row<Sha>(p, row, out); });      \
    }

SHA_KERNELS(sha256, Sha256)
SHA_KERNELS(sha512, Sha512)
