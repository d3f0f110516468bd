// A row of a field expression: the accesses, is_valid, the limbs of the inputs and of the
// variables, each constraint's quotient, each constraint's carries, and the flags.
//
// As polynomials in 256, constraint − quotient · modulus has the coefficients e_i, and the AIR
// wants e_i + carry_(i−1) = 256 · carry_i. A quotient's limbs all have its sign.

// The inputs, the variables and the constants of a row.
template <u32 N>
struct Numbers {
    u32 words[MAX_NUMBERS][N];

    INLINE u8* limbs(u32 number) { return (u8*)words[number]; }
};

template <u32 N>
INLINE void compute_variables(const ModularRows& p, const Variant& variant, Numbers<N>& numbers) {
    using Value = Integer<N>;
    const Residues<N> ring = {Value::load(p.modulus), p.program.negated_inverse};
    Value stack[MAX_DEPTH];
    u32 depth = 0;
    NO_UNROLL
    for (u32 index = 0; index < variant.steps; index++) {
        const Step step = p.program.steps[variant.first_step + index];
        const Operation operation = (Operation)step.operation;
        // Most steps end in a product, of which there is one copy in the code.
        Value left, right = Value::load(p.program.residues[0]);
        switch (operation) {
        case Operation::Push:
            stack[depth++] = Value::load(p.program.residues[step.operand]);
            continue;
        case Operation::Add:
            depth--;
            stack[depth - 1] = ring.sum(stack[depth - 1], stack[depth]);
            continue;
        case Operation::Subtract:
            depth--;
            stack[depth - 1] = ring.difference(stack[depth - 1], stack[depth]);
            continue;
        case Operation::Load:
            left = Value::load(numbers.words[step.operand]);
            break;
        case Operation::Store:
            left = {{1}}, right = stack[--depth];
            break;
        case Operation::Multiply:
            depth -= 2;
            left = stack[depth], right = stack[depth + 1];
            break;
        default:
            depth -= 2;
            left = ring.quotient(stack[depth], stack[depth + 1]);
        }
        const Value result = ring.product(left, right);
        if (operation != Operation::Store) {
            stack[depth++] = result;
            continue;
        }
        UNROLL
        for (u32 i = 0; i < N; i++)
            numbers.words[step.operand][i] = result.words[i];
    }
}

// The coefficient of 256^i in the product of `a` and `b`.
INLINE i32 coefficient(const u8* a, u32 a_limbs, const u8* b, u32 b_limbs, u32 i) {
    u32 sum = 0;
    for (u32 j = i < b_limbs ? 0 : i - b_limbs + 1; j < min(i + 1, a_limbs); j++)
        sum += a[j] * b[i - j];
    return sum;
}

template <u32 N>
struct ExactDivision {
    static constexpr u32 MAX_LIMBS = 8 * N + SPARE_LIMBS;
    // The constraint's coefficients, and the magnitudes of the quotient's limbs.
    i32 dividend[MAX_LIMBS];
    u8 quotient[MAX_LIMBS];

    INLINE ExactDivision(const ModularRows& p, const Constraint& constraint, Numbers<N>& numbers) {
        for (u32 i = 0; i < constraint.carries; i++)
            dividend[i] = 0;
        for (u32 index = 0; index < constraint.terms; index++) {
            const Term term = p.program.terms[constraint.first_term + index];
            const u32 left = term.numbers[0], right = term.numbers[1];
            if (left == ONE)
                dividend[0] += term.factor;
            else if (right == ONE)
                for (u32 i = 0; i < 4 * N; i++)
                    dividend[i] += term.factor * numbers.limbs(left)[i];
            else
                for (u32 i = 0; i < 8 * N - 1; i++)
                    dividend[i] += term.factor * coefficient(numbers.limbs(left), 4 * N,
                                                             numbers.limbs(right), 4 * N, i);
        }
    }

    // Divides from the lowest limb up, by choosing each limb so that its carry is whole, and shows
    // `visit` each limb and carry. Returns whether a quotient of this `sign` leaves nothing over.
    template <class Visit>
    INLINE bool divide(const ModularRows& p, const Constraint& constraint, i32 sign, Visit visit) {
        const u8* modulus = (const u8*)p.modulus;
        i32 carry = 0, left_over = 0;
        for (u32 i = 0; i < constraint.carries; i++) {
            const u32 known = min(i, constraint.quotient_limbs);
            carry += dividend[i] - sign * coefficient(quotient, known, modulus, 4 * N, i);
            if (i < constraint.quotient_limbs) {
                quotient[i] = (u32)(-sign * carry) * p.program.negated_inverse;
                carry -= sign * quotient[i] * modulus[0];
            }
            left_over |= carry & 255;
            visit(i, carry >>= 8);
        }
        return (left_over | carry) == 0;
    }
};

// A padding row has zeros for inputs and no flags. Its constraints still hold, but it looks nothing
// up.
template <u32 N>
INLINE void expression_row(const ModularRows& p, Counts& counts) {
    const Tables& program = p.program;
    const bool is_valid = thread_index() < p.rows;
    RowWriter out(p.trace, thread_index());
    Numbers<N> numbers = {};
    u32 choice = program.variant_count - 1;
    if (is_valid) {
        Accesses accesses = {out, counts, p.records + thread_index() * p.record_words};
        accesses.on_the_heap(p.reads, p.operand_words);
        // The opcode takes one byte, and the inputs follow it.
        const u32* rest = accesses.word;
        for (u32 i = 0; i < program.variant_count; i++)
            if (program.variants[i].opcode == (rest[0] & 255))
                choice = i;
        for (u32 i = 0; i < program.inputs * N; i++)
            numbers.words[i / N][i % N] = rest[i] >> 8 | rest[i + 1] << 24;
    } else {
        for (u32 i = 0; i < 2 + 8 * (p.reads + 1) + (3 * p.reads + 7) * p.operand_words; i++)
            out.put(Fp{0});
    }
    const Variant variant = program.variants[choice];
    const u32 columns = program.inputs + program.variables;
    for (u32 i = 0; i < program.constant_count * N; i++)
        numbers.words[columns + i / N][i % N] = program.constants[i / N][i % N];
    compute_variables(p, variant, numbers);

    out.put(u32(is_valid));
    for (u32 number = 0; number < columns; number++)
        for (u32 i = 0; i < 4 * N; i++) {
            out.put((u32)numbers.limbs(number)[i]);
            if (is_valid && number >= program.inputs)
                counts.range(numbers.limbs(number)[i], 8);
        }

    const Constraint* constraints = program.constraints + variant.first_constraint;
    RowWriter carries = out;
    for (u32 index = 0; index < program.variables; index++)
        carries.skip(constraints[index].quotient_limbs);
    for (u32 index = 0; index < program.variables; index++) {
        const Constraint constraint = constraints[index];
        ExactDivision<N> division(p, constraint, numbers);
        const i32 sign = division.divide(p, constraint, 1, [](u32, i32) {}) ? 1 : -1;
        division.divide(p, constraint, sign, [&](u32 i, i32 carry) {
            carries.put_signed(carry);
            if (is_valid)
                counts.range(carry + (1 << (constraint.carry_bits - 1)), constraint.carry_bits,
                             carry == 0);
            if (i >= constraint.quotient_limbs)
                return;
            out.put_signed(sign * division.quotient[i]);
            if (is_valid)
                counts.range(sign * division.quotient[i] + 256, 9);
        });
    }
    for (u32 flag = 0; flag < program.flags; flag++)
        carries.put(variant.flags >> flag & 1);
}

template <u32 N>
INLINE void expression_rows(const ModularRows& p) {
    Counts counts(p.tables);
    if (thread_index() < p.trace.height)
        expression_row<N>(p, counts);
    counts.flush();
}

KERNEL(expression_rows_8, ModularRows, 128, 1) { expression_rows<8>(p); }
KERNEL(expression_rows_12, ModularRows, 128, 1) { expression_rows<12>(p); }
