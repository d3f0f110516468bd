// The calls of deferral circuits, the outputs that the guest reads, and how often each circuit is
// named. The first two kernels also list the states that their rows have Poseidon2 permute.

// The words of a commitment, and of the key of an output.
constexpr u32 COMMIT_WORDS = 8, KEY_WORDS = 10;

// Shows that each word of a commitment is below P: by the first byte from the top in which it
// differs, and by how much. A row that does not show it has zeros.
INLINE void put_canonicity(RowWriter& out, Counts& counts, const u32* commit, bool is_shown) {
    if (!is_shown)
        return out.put_zeros(5 * COMMIT_WORDS);
    u32 previous = 0;
    for (u32 i = 0; i < COMMIT_WORDS; i++) {
        const u32 place = __clz(commit[i] ^ P) / 8, shift = 24 - 8 * place;
        const u32 difference = (P >> shift & 255) - (commit[i] >> shift & 255);
        out.put_one_hot(place, 4);
        out.put(difference);
        if (i % 2)
            counts.bytes(previous - 1, difference - 1);
        previous = difference;
    }
}

// The record has field elements in Montgomery form where the trace has whole elements.
INLINE void put_elements(RowWriter& out, const u32* words, u32 count) {
    for (u32 i = 0; i < count; i++)
        out.put(Fp{words[i]});
}

// Lists the state from which a commitment is hashed into an accumulator.
INLINE void list_accumulation(u32* state, const u32* accumulator, const u32* commit) {
    for (u32 i = 0; i < COMMIT_WORDS; i++) {
        state[i] = accumulator[i];
        state[COMMIT_WORDS + i] = to_field(commit[i]).v;
    }
}

INLINE void call_row(const Deferrals& p, u32 number, Counts& counts) {
    RowWriter out(p.calls, number);
    Accesses row = {out, counts, p.call_records + (u64)number * CALL_WORDS};
    row.start();
    put_elements(out, row.word, 2); // The numbers of the two registers.
    row.word += 2;
    row.pointers(2);
    row.reads(2 + COMMIT_WORDS + 4);
    row.writes(KEY_WORDS);
    for (u32 block = 0; block < 4; block++, row.word += 5) {
        row.read(row.word[0]);
        put_elements(out, row.word + 1, 4);
    }

    const u32 *circuit = row.word, *input = circuit + 1, *before = input + COMMIT_WORDS;
    const u32 *output = before + 16, *length = output + COMMIT_WORDS, *after = length + 1;
    out.put_flag(true);
    put_elements(out, circuit, 1);
    out.put_bytes(input, COMMIT_WORDS);
    put_elements(out, before, 16);
    out.put_bytes(output, COMMIT_WORDS + 1);
    put_elements(out, after, 16);
    put_canonicity(out, counts, input, true);
    put_canonicity(out, counts, output, true);

    for (u32 i = 0; i < COMMIT_WORDS + 1; i++)
        counts.bytes_of(output[i]);
    counts.pointers(*length, 0);
    atomicAdd(p.uses + from_field(Fp{*circuit}), 1u);
    list_accumulation(p.compressed + 32 * number, before, input);
    list_accumulation(p.compressed + 32 * number + 16, before + COMMIT_WORDS, output);
}

// The trace is zeroed, so only the rows of records are written.
KERNEL(calls, Deferrals, 128, 1) {
    Counts counts(p.tables);
    if (thread_index() < p.call_count)
        call_row(p, (u32)thread_index(), counts);
    counts.flush();
}

// The record of one output. Its words follow the head, and then the accesses that write them.
struct Output {
    u32 pc, time, registers[2], circuit, rows, pointers[2], register_times[2], key_times[KEY_WORDS];

    INLINE const u32* words() const { return key_times + KEY_WORDS; }
    INLINE u32 bytes() const { return 8 * (rows - 1); }

    // The sponge takes the circuit and the length in its first row, and 8 bytes in each later one.
    INLINE void absorb(Fp (&state)[16], u32 row) const {
        for (u32 i = 0; i < 8; i++) {
            const u32 head = i == 0 ? circuit : i == 1 ? bytes() : 0;
            state[i] = to_field(row ? words()[2 * (row - 1) + i / 4] >> i % 4 * 8 & 255 : head);
        }
    }
};

INLINE void output_rows(const Deferrals& p, u32 number, Counts& counts) {
    const u32 first_row = p.first_rows[number];
    const u64 first_word =
        (u64)OUTPUT_HEAD_WORDS * number + OUTPUT_ROW_WORDS * (first_row - number);
    const Output& own = *(const Output*)(p.output_records + first_word);

    // Every row has the commitment, which is the sponge's last result.
    Fp state[16] = {};
    NO_UNROLL
    for (u32 row = 0; row < own.rows; row++) {
        own.absorb(state, row);
        permute(state);
    }
    u32 commit[COMMIT_WORDS];
    for (u32 i = 0; i < COMMIT_WORDS; i++) {
        commit[i] = from_field(state[i]);
        state[8 + i] = {0};
    }

    counts.pointers(own.pointers[0], own.pointers[1]);
    counts.pointers(own.bytes(), 0);
    atomicAdd(p.uses + own.circuit, 1u);
    NO_UNROLL
    for (u32 row = 0; row < own.rows; row++) {
        const bool is_first = row == 0, is_last = row + 1 == own.rows;
        RowWriter out(p.outputs, first_row + row);
        Accesses accesses = {out, counts, &own.pc};
        out.put_flag(true);
        out.put_flag(is_first);
        out.put_flag(is_last);
        out.put(row);
        accesses.start();
        accesses.register_numbers(2);
        out.put(own.circuit);
        out.put_bytes(own.pointers, 2);
        for (u32 time : own.register_times)
            accesses.read(time, is_first);
        out.put_bytes(commit, COMMIT_WORDS);
        out.put_bytes(own.bytes());
        for (u32 time : own.key_times)
            accesses.read(time, is_first);
        put_canonicity(out, counts, commit, is_first);

        own.absorb(state, row);
        u32* listed = is_last ? p.compressed + 16 * (2 * p.call_count + number)
                              : p.absorbed + 16 * (u64)(first_row - number + row);
        for (u32 i = 0; i < 16; i++)
            listed[i] = state[i].v;
        for (u32 i = 0; i < 8; i++)
            out.put(state[i]);
        if (is_first) {
            out.put_zeros(2 * 7);
        } else {
            const u32 word = 2 * (row - 1);
            accesses.time += word;
            accesses.word = own.words() + own.bytes() / 4 + 2 * word;
            accesses.writes(2);
            counts.bytes_of(own.words()[word]);
            counts.bytes_of(own.words()[word + 1]);
        }
        permute(state);
        for (u32 i = 0; i < 8; i++)
            out.put(is_last ? state[i] : state[8 + i]);
    }
}

// A sponge is serial, so one thread writes all rows of an output.
KERNEL(outputs, Deferrals, 128, 1) {
    Counts counts(p.tables);
    if (thread_index() < p.output_count)
        output_rows(p, (u32)thread_index(), counts);
    counts.flush();
}

KERNEL(circuits, Deferrals, 128, 1) {
    const u32 row = (u32)thread_index();
    if (row >= p.circuits.height)
        return;
    RowWriter out(p.circuits, row);
    out.put_flag(row < p.circuit_count);
    out.put(row);
    out.put(p.uses[row]);
}
