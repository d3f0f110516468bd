// A row of a comparison of b and c: the accesses, is_valid, is_setup, the limbs of both, whether
// they are equal, a witness if they are not, and the limbs at which each first falls below the
// modulus.

// The highest limb in which `number` differs from the modulus, or `limbs` if there is none.
INLINE u32 highest_difference(const u8* number, const u8* modulus, u32 limbs) {
    u32 found = limbs;
    for (u32 i = 0; i < limbs; i++)
        if (number[i] != modulus[i])
            found = i;
    return found;
}

INLINE void is_equal_row(const ModularRows& p, Counts& counts) {
    RowWriter out(p.trace, thread_index());
    if (thread_index() >= p.rows) {
        out.put_zeros(p.width);
        return;
    }
    Accesses accesses = {out, counts, p.records + thread_index() * p.record_words};
    accesses.start();
    accesses.register_numbers(2);
    accesses.pointers(2);
    accesses.reads(2 + 2 * p.words);
    accesses.register_numbers(1);
    accesses.writes(1);

    const u32 limbs = 4 * p.words;
    const u8 *rest = (const u8*)accesses.word, *b = rest + 1, *c = b + limbs;
    const bool is_setup = rest[0];
    out.put(1u);
    out.put(u32(is_setup));
    for (u32 i = 0; i < 2 * limbs; i++)
        out.put((u32)b[i]);

    u32 unequal = 0;
    while (unequal < limbs && b[unequal] == c[unequal])
        unequal++;
    out.put(u32(unequal == limbs));
    const Fp witness = invert(signed_to_field(unequal < limbs ? b[unequal] - c[unequal] : 0));
    for (u32 i = 0; i < limbs; i++)
        out.put(i == unequal ? witness : Fp{0});

    // In a setup, b is the modulus.
    const u8* modulus = (const u8*)p.modulus;
    const u32 b_limb = highest_difference(b, modulus, limbs);
    const u32 c_limb = highest_difference(c, modulus, limbs);
    const u32 c_mark = b_limb == c_limb && !is_setup ? 1 : 2;
    for (u32 i = 0; i < limbs; i++)
        out.put(i == c_limb ? c_mark : u32(i == b_limb));
    const i32 b_gap = b_limb < limbs ? modulus[b_limb] - b[b_limb] : 0;
    const i32 c_gap = c_limb < limbs ? modulus[c_limb] - c[c_limb] : 0;
    out.put_signed(b_gap);
    out.put_signed(c_gap);
    out.put(c_mark);
    if (!is_setup)
        counts.bytes(b_gap - 1, c_gap - 1);
}

KERNEL(is_equal_rows, ModularRows, 128, 1) {
    Counts counts(p.tables);
    if (thread_index() < p.trace.height)
        is_equal_row(p, counts);
    counts.flush();
}
