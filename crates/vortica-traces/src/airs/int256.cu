// Instructions on 256-bit integers: RV32IM's cores, with their operands in memory.

INLINE Accesses& arithmetic_256(Accesses& row) {
    row.on_the_heap(2, 8);
    return row;
}

INLINE Accesses& branch_256(Accesses& row) {
    row.start();
    row.register_numbers(2);
    row.pointers(2);
    row.reads(2 + 2 * 8);
    return row;
}

ROW_KERNEL(alu_256, alu_core<8>(arithmetic_256(row)))
ROW_KERNEL(less_than_256, less_than_core<8>(arithmetic_256(row)))
ROW_KERNEL(shift_256, shift_core<8>(arithmetic_256(row)))
ROW_KERNEL(multiply_256, multiply_core<8>(arithmetic_256(row)))
ROW_KERNEL(branch_equal_256, branch_equal_core<8>(branch_256(row)))
ROW_KERNEL(branch_less_256, branch_less_core<8>(branch_256(row)))
