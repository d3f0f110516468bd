//! What the interpreter tells of each step. The meter and the recorder keep different parts of it.

use crate::{
    Cause,
    journal::Journal,
    state::{BLOCK_CELLS, Space},
};

/// Every access takes one tick of the clock, and returns the time of the one before it at that place, or 0.
/// Words are numbered within their space, and are known to lie in it.
pub(crate) trait Observer {
    /// The instruction with this number is executed.
    fn fetch(&mut self, index: usize);

    fn now(&self) -> u32;

    /// An access that is left out takes its tick all the same.
    fn tick(&mut self);

    /// A register is read or written.
    fn register(&mut self, number: u8) -> u32;

    /// A word of main memory is read.
    fn read(&mut self, word: usize) -> u32;

    /// A word that held `old` is written.
    fn write(&mut self, space: Space, word: usize, old: u32) -> u32;

    /// The block of accumulators with this number, which held `old`, is read or written.
    fn accumulator(&mut self, block: usize, old: &[u32; BLOCK_CELLS]) -> u32;

    /// An observer that keeps no times may take the words of an operand all at once, through this.
    #[inline(always)]
    fn journal(&mut self) -> Option<&mut Journal> {
        None
    }

    /// One row of a chip, in the two parts that make its record.
    fn record(&mut self, chip: usize, adapter: &[u32], core: &[u32]) -> Result<(), Cause>;

    /// Where a long record is put together, if records are kept. It is empty after [`commit`](Self::commit).
    fn draft(&mut self) -> Option<&mut Vec<u32>>;

    /// The draft is the record of so many `rows`, and its core begins at that word.
    fn commit(&mut self, chip: usize, core: usize, rows: u32) -> Result<(), Cause>;
}
