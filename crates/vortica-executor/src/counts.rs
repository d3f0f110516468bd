//! What the metered execution keeps of each instruction.

use crate::{
    Cause,
    journal::Journal,
    observer::Observer,
    state::{BLOCK_CELLS, Space},
};

pub(crate) struct Counts {
    /// The rows of the interval, by chip.
    pub rows: Vec<u32>,
    pub memory: Journal,
    pub public_values: Journal,
    pub accumulators: Journal,
}

impl Observer for Counts {
    #[inline(always)]
    fn fetch(&mut self, _: usize) {}

    #[inline(always)]
    fn now(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn tick(&mut self) {}

    #[inline(always)]
    fn register(&mut self, _: u8) -> u32 {
        0
    }

    #[inline(always)]
    fn read(&mut self, word: usize) -> u32 {
        self.memory.read(word);
        0
    }

    #[inline(always)]
    fn write(&mut self, space: Space, word: usize, old: u32) -> u32 {
        match space {
            Space::PublicValues => self.public_values.write(word, old),
            _ => self.memory.write(word, old),
        }
        0
    }

    fn accumulator(&mut self, block: usize, old: &[u32; BLOCK_CELLS]) -> u32 {
        self.accumulators.write_all(block * BLOCK_CELLS, old);
        0
    }

    #[inline(always)]
    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.memory)
    }

    #[inline(always)]
    fn record(&mut self, chip: usize, _: &[u32], _: &[u32]) -> Result<(), Cause> {
        self.commit(chip, 0, 1)
    }

    #[inline(always)]
    fn draft(&mut self) -> Option<&mut Vec<u32>> {
        None
    }

    #[inline(always)]
    fn commit(&mut self, chip: usize, _: usize, rows: u32) -> Result<(), Cause> {
        self.rows[chip] = self.rows[chip].saturating_add(rows);
        Ok(())
    }
}
