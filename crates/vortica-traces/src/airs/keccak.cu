// Keccak: the instruction that permutes a state, the rounds of that permutation, and the
// instruction that absorbs. Lane (x, y) of a state is number x + 5 y.

constexpr u32 ROUNDS = 24, LANES = 25, STATE_WORDS = 2 * LANES, RATE_WORDS = 34;
// In a permutation's record, the pc, the time, the register with its value and the time of its last
// access, and such a time for each word of the state come before the state.
constexpr u32 STATE_AT = 5 + STATE_WORDS;

INLINE u64 rotate_left(u64 lane, u32 bits) {
    return bits ? lane << bits | lane >> (64 - bits) : lane;
}

struct State {
    u64 lanes[LANES];
    // The state of the register from which the standard draws the rounds' constants.
    u32 generator = 1;

    // Without any `words`, it is the state of zeros.
    INLINE explicit State(const u32* words) {
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            lanes[i] = words ? (u64)words[2 * i + 1] << 32 | words[2 * i] : 0;
    }

    INLINE void parities(u64 (&sums)[5]) const {
        UNROLL
        for (u32 x = 0; x < 5; x++)
            sums[x] = lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20];
    }

    INLINE void theta() {
        u64 sums[5];
        parities(sums);
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            lanes[i] ^= sums[(i + 4) % 5] ^ rotate_left(sums[(i + 1) % 5], 1);
    }

    // Lane (x, y) moves to (y, 2 x + 3 y). The t-th lane on the way from (1, 0) turns by the sum of
    // 1 to t + 1. Each lane is then mixed with the next two of its row.
    INLINE void rho_pi_chi() {
        u64 moved[LANES];
        moved[0] = lanes[0];
        u32 x = 1, y = 0;
        UNROLL
        for (u32 t = 0; t < LANES - 1; t++) {
            const u32 from = x + 5 * y, next_y = (2 * x + 3 * y) % 5;
            x = y, y = next_y;
            moved[x + 5 * y] = rotate_left(lanes[from], (t + 1) * (t + 2) / 2 % 64);
        }
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            lanes[i] =
                moved[i] ^ (~moved[i / 5 * 5 + (i + 1) % 5] & moved[i / 5 * 5 + (i + 2) % 5]);
    }

    INLINE void iota() {
        UNROLL
        for (u32 j = 0; j < 7; j++) {
            lanes[0] ^= u64(generator & 1) << ((1 << j) - 1);
            generator = (generator << 1 ^ (generator >> 7) * 0x71) & 255;
        }
    }

    INLINE void advance(u32 rounds) {
        NO_UNROLL
        for (u32 i = 0; i < rounds; i++) {
            theta();
            rho_pi_chi();
            iota();
        }
    }

    INLINE void put_halfwords(RowWriter& out) const {
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            out.put_halfwords(lanes[i]);
    }

    INLINE void put_parities(RowWriter& out) const {
        u64 sums[5];
        parities(sums);
        UNROLL
        for (u32 x = 0; x < 5; x++)
            out.put_bits(sums[x]);
    }
};

// The pc, a flag, the time, the register and its value, the state before and after, and the
// accesses.
INLINE void keccak_row(Accesses& row) {
    const u32* it = row.word;
    State state(it + STATE_AT);
    state.advance(ROUNDS);
    u32 after[STATE_WORDS];
    UNROLL
    for (u32 i = 0; i < STATE_WORDS; i++)
        after[i] = u32(state.lanes[i / 2] >> 32 * (i % 2));

    row.out.put(it[0]);
    row.out.put_flag(true);
    row.out.put(row.time = it[1]);
    row.word += 2;
    row.register_numbers(1);
    row.pointers(1);
    row.out.put_bytes(it + STATE_AT, STATE_WORDS);
    NO_UNROLL
    for (u32 i = 0; i < STATE_WORDS; i++) {
        row.out.put_bytes(after[i]);
        row.counts.bytes_of(after[i]);
    }
    row.reads(1 + STATE_WORDS);
}
ROW_KERNEL(keccak, keccak_row(row))

// A permutation has a row for each round, and those of the state of zeros fill the trace. A row has
// a flag for each round, one for a result that an instruction takes, the state at the permutation's
// start and at the round's, the steps of the round, and the instruction's time. Each thread does
// the rounds before its own again, which takes less time than writing the row.
KERNEL(keccak_rounds, Rows, 128, 1) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts&) {
        const u32 round = row % ROUNDS, number = row / ROUNDS;
        const u32* record = number < p.record_count ? p.records + number * p.record_words : nullptr;
        const bool is_result = record && round == ROUNDS - 1;
        out.put_one_hot(round, ROUNDS);
        out.put_flag(is_result);
        State state(record ? record + STATE_AT : nullptr);
        state.put_halfwords(out);
        state.advance(round);
        state.put_halfwords(out);
        state.put_parities(out);
        state.theta();
        state.put_parities(out);
        UNROLL
        for (u32 i = 0; i < LANES; i++)
            out.put_bits(state.lanes[i]);
        state.rho_pi_chi();
        state.put_halfwords(out);
        out.put_bits(state.lanes[0]);
        state.iota();
        out.put_halfwords(state.lanes[0]);
        out.put(is_result ? record[1] : 0);
    });
}

// A flag for each word beyond the length, the buffer, the input and their sum, the instruction, and
// the accesses. The buffer is read before the input, although its reads come second here.
INLINE void absorb_row(Accesses& row) {
    const u32 *it = row.word, *registers = it + 2, *values = it + 5;
    const u32 *buffer = it + 8, *input = buffer + RATE_WORDS, words = values[2] / 4;
    RowWriter& out = row.out;
    for (u32 i = 0; i < RATE_WORDS; i++)
        out.put_flag(i >= words);
    out.put_bytes(buffer, 2 * RATE_WORDS);
    for (u32 i = 0; i < RATE_WORDS; i++) {
        out.put_bytes(buffer[i] ^ input[i]);
        for (u32 shift = 0; i < words && shift < 32; shift += 8)
            row.counts.exclusive_or(buffer[i] >> shift & 255, input[i] >> shift & 255);
    }

    out.put(it[0]);
    out.put_flag(true);
    for (u32 i = 0; i < 3; i++)
        out.put(registers[i]);
    for (u32 i = 0; i < 3; i++) {
        out.put(values[i]);
        out.put_bytes(values[i]);
    }
    row.counts.pointers(values[0], values[1]);
    row.counts.pointers(values[2], values[2]);
    out.put(row.time = it[1]);

    row.word = input + RATE_WORDS;
    row.reads(3);
    const u32 first = row.time;
    for (u32 is_buffer = 0; is_buffer < 2; is_buffer++) {
        row.time = is_buffer ? first : first + words;
        for (u32 i = 0; i < RATE_WORDS; i++)
            row.read(*row.word++, i < words);
    }
    row.time = first + 2 * words;
    for (u32 i = 0; i < RATE_WORDS; i++)
        row.write(row.word[2 * i], row.word[2 * i + 1], i < words);
}
ROW_KERNEL(absorb, absorb_row(row))
