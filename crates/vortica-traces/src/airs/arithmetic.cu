// RV32IM's arithmetic and branches. A row has the columns of an adapter, which shows the accesses
// to the registers, and then those of a core, which shows what is computed.

// The registers rd, rs1 and rs2 or an immediate, which of those two it is, and the three accesses.
INLINE Accesses& alu_adapter(Accesses& row) {
    row.start();
    const bool has_register = row.word[3];
    row.register_numbers(4);
    row.read(row.word[0]);
    row.read(row.word[1], has_register);
    row.word += 2;
    row.writes(1);
    const u32 second = row.word[1];
    if (!has_register)
        row.counts.bytes(second & 255, second >> 8 & 255);
    return row;
}

// It reads two registers, and writes so many `results`.
INLINE Accesses& register_adapter(Accesses& row, u32 results) {
    row.start();
    row.register_numbers(2 + results);
    row.reads(2);
    row.writes(results);
    return row;
}

// The high half of the product, the operands, the low half, the limbs that extend the operands, and
// a flag for each of mulh, mulhsu and mulhu.
INLINE void multiply_high_core(Accesses& row) {
    const Integer<1> b(row.word), c(row.word + 1);
    const u32 opcode = row.word[2];
    auto b_limb = [&](u32 i) { return b.extended(i, opcode < 2); };
    auto c_limb = [&](u32 i) { return c.extended(i, opcode == 0); };
    u64 whole = 0;
    multiply(
        8, b_limb, c_limb, [](u32) { return 0u; },
        [&](u32 i, u32 limb, u32 carry) {
            whole |= (u64)limb << 8 * i;
            row.counts.tuple(limb, carry);
        });
    row.out.put_bytes(u32(whole >> 32));
    b.put(row.out);
    c.put(row.out);
    row.out.put_bytes((u32)whole);
    row.out.put(b_limb(4));
    row.out.put(c_limb(4));
    row.out.put_one_hot(opcode, 3);
    // A signed operand's top limb is shown to have 7 bits besides its sign.
    if (opcode < 2)
        row.counts.bytes(2 * (b.top() & 127), opcode == 0 ? 2 * (c.top() & 127) : c.top());
}

// It shows b = c q + r over 8 limbs, and that r is nearer to zero than c. For that, r is negated if
// its sign is not c's. The flags at the end are for div, divu, rem and remu.
INLINE void divide_core(Accesses& row) {
    const u32 x = row.word[0], y = row.word[1], opcode = row.word[2];
    const bool is_signed = opcode % 2 == 0, by_zero = y == 0;
    const bool b_sign = is_signed && x >> 31, c_sign = is_signed && y >> 31;
    const bool signs_differ = b_sign != c_sign;
    auto negated_if = [](bool is_negated, u32 value) { return is_negated ? 0 - value : value; };
    const u32 size = by_zero ? 0 : negated_if(b_sign, x) / negated_if(c_sign, y);
    const u32 quotient = by_zero ? ~0u : negated_if(signs_differ, size);
    const u32 remainder = x - y * quotient, turned = negated_if(signs_differ, remainder);
    const bool q_sign = by_zero ? is_signed : signs_differ && quotient != 0;
    const bool is_exact = !by_zero && remainder == 0;
    const Integer<1> b(&x), c(&y), q(&quotient), r(&remainder), r_turned(&turned);

    RowWriter& out = row.out;
    b.put(out);
    c.put(out);
    q.put(out);
    r.put(out);
    const bool flags[] = {by_zero, is_exact, b_sign, c_sign, q_sign, signs_differ};
    for (const bool flag : flags)
        out.put_flag(flag);
    out.put(invert(to_field(c[0] + c[1] + c[2] + c[3])));
    out.put(invert(to_field(r[0] + r[1] + r[2] + r[3])));
    r_turned.put(out);
    NO_UNROLL
    for (u32 i = 0; i < 4; i++)
        out.put(invert(signed_to_field(r_turned[i] - 256)));
    const u32 limb = by_zero || is_exact ? 4 : highest_difference(c, r_turned);
    const u32 distance = limb == 4 ? 0 : negated_if(c_sign, c[limb] - r_turned[limb]);
    out.put_one_hot(limb, 4);
    out.put(distance);
    out.put_one_hot(opcode, 4);

    multiply(
        8, [&](u32 i) { return c.extended(i, is_signed); },
        [&](u32 i) { return i < 4 ? q[i] : 255 * q_sign; },
        [&](u32 i) { return i < 4 ? r[i] : 255 * (b_sign && !is_exact); },
        [&](u32 i, u32, u32 carry) { row.counts.tuple(i < 4 ? q[i] : r[i - 4], carry); });
    if (is_signed)
        row.counts.bytes(2 * (b.top() & 127), 2 * (c.top() & 127));
    if (limb < 4)
        row.counts.bytes(distance - 1, 0);
}

ROW_KERNEL(alu, alu_core<1>(alu_adapter(row)))
ROW_KERNEL(less_than, less_than_core<1>(alu_adapter(row)))
ROW_KERNEL(shift, shift_core<1>(alu_adapter(row)))
ROW_KERNEL(multiply_low, multiply_core<1>(register_adapter(row, 1)))
ROW_KERNEL(multiply_high, multiply_high_core(register_adapter(row, 1)))
ROW_KERNEL(divide, divide_core(register_adapter(row, 1)))
ROW_KERNEL(branch_equal, branch_equal_core<1>(register_adapter(row, 0)))
ROW_KERNEL(branch_less, branch_less_core<1>(register_adapter(row, 0)))
