// RV32I's jal, lui, jalr and auipc.

// No pc has more bits.
constexpr u32 PC_BITS = 30;

// The register that is written, its access, and whether there is one.
INLINE void optional_write(Accesses& row, u32 rd, u32 previous, u32 old) {
    const bool happens = rd != NO_REGISTER;
    row.out.put(happens ? rd : 0);
    row.write(previous, old, happens);
    row.out.put_flag(happens);
}

// After the write come the immediate, the value, and a flag for each of jal and lui.
INLINE void jal_lui_row(Accesses& row) {
    row.start();
    const u32* it = row.word;
    const u32 immediate = it[3], value = it[4];
    const bool is_jal = it[5];
    optional_write(row, it[0], it[1], it[2]);
    row.out.put(immediate);
    row.out.put_bytes(value);
    row.out.put_one_hot(!is_jal, 2);
    row.counts.bytes_of(value);
    // The top limb has none of the bits that no pc has.
    if (is_jal)
        row.counts.exclusive_or(value >> 24, 256 - (1 << (PC_BITS - 24)));
}

// After the accesses come the offset's low half, the base, the return address without its lowest
// limb, a flag, the target as its lowest bit and two limbs, and the offset's sign.
INLINE void jalr_row(Accesses& row) {
    row.start();
    const u32* it = row.word;
    const u32 offset = it[5], link = it[6] + 4, base = it[7], sign = it[8];
    const u32 target = base + offset - (sign << 16);
    row.out.put(it[0]);
    row.read(it[2]);
    optional_write(row, it[1], it[3], it[4]);
    row.out.put(offset);
    row.out.put_bytes(base);
    for (u32 shift = 8; shift < 32; shift += 8)
        row.out.put(link >> shift & 255);
    row.out.put_flag(true);
    row.out.put(target & 1);
    row.out.put((target & 0xffff) >> 1);
    row.out.put(target >> 16);
    row.out.put(sign);
    row.counts.bytes(link & 255, link >> 8 & 255);
    row.counts.range(link >> 16 & 255, 8);
    row.counts.range(link >> 24, PC_BITS - 24);
    row.counts.range((target & 0xffff) >> 1, 15);
    row.counts.range(target >> 16, PC_BITS - 16);
}

// After the write come a flag, the immediate's three limbs, the pc's middle two, and the sum.
INLINE void auipc_row(Accesses& row) {
    row.start();
    row.register_numbers(1);
    row.writes(1);
    const Integer<1> pc(row.word), immediate(row.word + 1);
    const u32 sum = pc.words[0] + (immediate.words[0] << 8);
    row.out.put_flag(true);
    for (u32 i = 0; i < 3; i++)
        row.out.put(immediate[i]);
    row.out.put(pc[1]);
    row.out.put(pc[2]);
    row.out.put_bytes(sum);
    row.counts.bytes_of(sum);
    row.counts.bytes(immediate[0], immediate[1]);
    row.counts.bytes(immediate[2], pc[1]);
    row.counts.bytes(pc[2], pc[3] << (32 - PC_BITS));
}

ROW_KERNEL(jal_lui, jal_lui_row(row))
ROW_KERNEL(jalr, jalr_row(row))
ROW_KERNEL(auipc, auipc_row(row))
