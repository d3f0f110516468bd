// RV32I's loads and stores, and the instructions that store hints.

// The base register with its value and its read, the other register, the read of the data, the
// offset and its sign, the address in two limbs, the address space, and the write.
INLINE Accesses& load_store_adapter(Accesses& row) {
    row.start();
    const u32* it = row.word;
    const u32 base = it[1], other = it[3], offset = it[5] & 0xffff, sign = it[5] >> 16 & 1;
    const u32 address = base + offset - (sign << 16);
    const bool writes = other != NO_REGISTER;
    row.out.put(it[0]);
    row.out.put_bytes(base);
    row.read(it[2]);
    row.out.put(writes ? other : 0);
    row.read(it[4]);
    row.out.put(offset);
    row.out.put(sign);
    row.out.put_halfwords(address);
    row.out.put(it[5] >> 24);
    row.read(it[6], writes);
    row.out.put_flag(writes);
    row.counts.range((address & 0xffff) / 4, 14);
    row.counts.range(address >> 16, row.counts.tables.pointer_bits - 16);
    row.word += 7;
    return row;
}

// The opcodes are lw, lbu, lhu, sw, sh and sb. Each with its place in the word is one of 14 cases,
// and a case is four columns that sum to 1 or 2. After those come two flags, and the word that is
// read, the one that is replaced and the one that is written.
INLINE void load_store_core(Accesses& row) {
    const u32* it = row.word;
    const u32 opcode = it[0] & 255, place = it[0] >> 8 & 255, value = it[0] >> 16 | it[1] << 16;
    const u32 old = it[2] | it[3] << 8 | it[4] << 16 | it[5] << 24;
    // These have a hex digit for each opcode, and a byte for each case with two bits for a column.
    const u32 size = 0x124214 >> 4 * opcode & 15, first_case = 0xa87130 >> 4 * opcode & 15;
    const u32 number = first_case + place / size;
    const u64 cases = number < 8 ? 0x4010040180200802 : 0x504414411105;
    for (u32 column = 0; column < 4; column++)
        row.out.put(u32(cases >> (8 * (number % 8) + 2 * column) & 3));

    const bool is_load = opcode < 3;
    const u32 mask = ~0u >> (32 - 8 * size), shift = 8 * place;
    row.out.put_flag(true);
    row.out.put_flag(is_load);
    row.out.put_bytes(value);
    row.out.put_bytes(old);
    row.out.put_bytes(is_load ? value >> shift & mask
                              : (old & ~(mask << shift)) | (value & mask) << shift);
}

// A flag for each of lb at an even place, lb at an odd one and lh, whether that is in the upper
// half, the sign, the word with that half first, and the register's old value.
INLINE void load_signed_core(Accesses& row) {
    const u32* it = row.word;
    const bool is_byte = it[0] & 255;
    const u32 place = it[0] >> 8 & 255, value = it[0] >> 16 | it[1] << 16;
    const u32 turned = place >= 2 ? value >> 16 | value << 16 : value;
    const u32 top = turned >> (is_byte && place % 2 == 0 ? 0 : 8) & 255;
    row.out.put_one_hot(is_byte ? place % 2 : 2, 3);
    row.out.put_flag(place >= 2);
    row.out.put_flag(top >= 128);
    row.out.put_bytes(turned);
    row.out.put_bytes(it[1] >> 16 | it[2] << 16);
    row.counts.range(top & 127, 7);
}

ROW_KERNEL(load_store, load_store_core(load_store_adapter(row)))
ROW_KERNEL(load_signed, load_signed_core(load_store_adapter(row)))

// A record has a head of 8 words, and 3 more for each word that is stored, which has a row. Only
// its first row reads the registers, but each row takes three times.
INLINE void hint_row(Accesses& row, u32 index) {
    const u32 *head = row.word, *stored = head + 8 + 3 * index;
    const u32 left = head[0] - index, address = head[4] + 4 * index, time = head[2] + 3 * index;
    const bool is_buffer = head[6] != NO_REGISTER, is_first = index == 0;
    RowWriter& out = row.out;
    out.put_one_hot(is_buffer, 2);
    out.put_bytes(left);
    out.put(head[1]);
    out.put(row.time = time);
    out.put(head[3]);
    out.put_bytes(address);
    row.read(head[5], is_first);
    row.time = time + 2;
    row.write(stored[0], stored[1]);
    out.put_bytes(stored[2]);
    out.put_flag(is_buffer && is_first);
    out.put(is_buffer && is_first ? head[6] : 0);
    row.time = time + 1;
    row.read(head[7], is_buffer && is_first);
    row.counts.bytes_of(stored[2]);
    // A length has 10 bits.
    if (is_first)
        row.counts.bytes(row.counts.scaled_top(address), left >> 8 << 6);
}

KERNEL(hints, Rows, 128, 1) {
    for_each_row(p, [&](u32 row, RowWriter& out, Counts& counts) {
        if (row >= p.first_rows[p.record_count])
            return out.put_zeros(p.width);
        u32 record = 0;
        for (u32 step = 1 << (31 - __clz(p.record_count)); step > 0; step /= 2)
            if (record + step < p.record_count && p.first_rows[record + step] <= row)
                record += step;
        const u32 first = p.first_rows[record];
        Accesses accesses = {out, counts, p.records + 8 * record + 3 * first};
        hint_row(accesses, row - first);
    });
}
