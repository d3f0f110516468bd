//! The widths of the adapters whose operands lie in memory.

/// The columns that prove a read's time, and a write's time and old value.
pub(super) const READ_COLUMNS: usize = 3;
pub(super) const WRITE_COLUMNS: usize = READ_COLUMNS + 4;
/// The columns of a register that holds a pointer: its address, its bytes and its read.
pub(super) const POINTER_COLUMNS: usize = 1 + 4 + READ_COLUMNS;

/// The columns of the adapter that reads so many `operands` and writes one result, all of so many `words`.
pub(super) const fn adapter_columns(operands: usize, words: usize) -> usize {
    2 + (operands + 1) * POINTER_COLUMNS + words * (operands * READ_COLUMNS + WRITE_COLUMNS)
}

/// The words of a 256-bit integer.
pub(crate) const WORDS: usize = 8;
pub(super) const BRANCH_ADAPTER_COLUMNS: usize = 2 + 2 * (POINTER_COLUMNS + WORDS * READ_COLUMNS);

/// A deferral's call reads a commitment of 8 words and writes a key of 10. It reads and writes 4 blocks of accumulators.
pub(super) const DEFERRAL_ADAPTER_COLUMNS: usize =
    2 + 2 * POINTER_COLUMNS + (8 + 4) * READ_COLUMNS + (10 + 4) * WRITE_COLUMNS;
