// Where a codeword lies in memory.
//
// Position i of a column holds the evaluation at ω^reverse_bits(i). A column shorter than a tile
// is padded to a power of 16. In a column of a tile or more, each tile is transposed from 256 × 16
// to 16 × 256, so that threads which each own 16 neighbouring positions read and write side by
// side.

constexpr u32 LOG_TILE = 12;

INLINE u64 column_stride(const Codeword& codeword) { return 1ull << codeword.log_stride; }

// The first column's cell at `position`.
INLINE const Fp* row_of(const Codeword& codeword, u32 position) {
    if (codeword.log_height >= LOG_TILE)
        position =
            (position >> LOG_TILE << LOG_TILE) | (position & 15) << 8 | (position >> 4 & 255);
    return codeword.cells + position;
}
