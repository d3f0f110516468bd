//! What the preflight keeps of each instruction: its record, and the times of its accesses.

use std::mem::take;

use crate::{
    Cause,
    arithmetic::Doublings,
    instruction::Chip,
    observer::Observer,
    state::{BLOCK_CELLS, Space},
    timestamps::Timestamps,
};

/// The room for the records of one AIR.
#[derive(Default)]
pub struct Arena<'a> {
    /// What is still free. Each record is taken off its front.
    pub free: &'a mut [u32],
    /// For the CPU chips, the columns of the trace: a record lies at the start of its rows, and its core at
    /// the core's first column. What lies between is left as it is. With `None`, records lie end to end.
    pub columns: Option<usize>,
}

/// One thread's tables for recording segments, of any program.
#[derive(Default)]
pub struct Recorder {
    pub(crate) clock: u32,
    pub(crate) previous_pc: u32,
    /// The words of the segment's memory.
    pub(crate) memory_words: usize,
    /// The times of the latest accesses.
    pub(crate) registers: [u32; 32],
    pub(crate) memory: Timestamps,
    pub(crate) public_values: Timestamps,
    pub(crate) accumulators: Timestamps,
    /// How often each word of the program was interpreted, and each compiled block entered.
    pub(crate) interpreted: Vec<u32>,
    pub(crate) blocks_entered: Vec<u32>,
    pub(crate) draft: Vec<u32>,
    pub(crate) doublings: Doublings,
}

/// An arena, and the columns of its chip's adapter.
type ChipArena<'a> = (Arena<'a>, usize);

/// A recorder at work. It holds what each step needs by value, which saves following pointers.
pub(crate) struct Recording<'a> {
    pub tables: Recorder,
    pub rv32im: [ChipArena<'a>; Chip::COUNT],
    pub others: Vec<ChipArena<'a>>,
}

impl Recording<'_> {
    #[inline(always)]
    fn next_time(&mut self) -> u32 {
        let now = self.tables.clock;
        self.tables.clock = now.wrapping_add(1);
        now
    }

    #[inline(always)]
    fn append(
        &mut self,
        chip: usize,
        adapter: &[u32],
        core: &[u32],
        rows: u32,
    ) -> Result<(), Cause> {
        let (arena, adapter_columns) = match chip.checked_sub(Chip::COUNT) {
            None => &mut self.rv32im[chip],
            Some(other) => &mut self.others[other],
        };
        let (length, core_at) = match arena.columns {
            Some(columns) => (columns * rows as usize, *adapter_columns),
            None => (adapter.len() + core.len(), adapter.len()),
        };
        let record = arena.free.split_off_mut(..length).ok_or(Cause::ArenaFull)?;
        record[..adapter.len()].copy_from_slice(adapter);
        record[core_at..][..core.len()].copy_from_slice(core);
        Ok(())
    }
}

impl Observer for Recording<'_> {
    #[inline(always)]
    fn fetch(&mut self, index: usize) {
        self.tables.interpreted[index] += 1;
    }

    #[inline(always)]
    fn now(&self) -> u32 {
        self.tables.clock
    }

    #[inline(always)]
    fn tick(&mut self) {
        self.next_time();
    }

    #[inline(always)]
    fn register(&mut self, number: u8) -> u32 {
        let now = self.next_time();
        std::mem::replace(&mut self.tables.registers[usize::from(number % 32)], now)
    }

    #[inline(always)]
    fn read(&mut self, word: usize) -> u32 {
        let now = self.next_time();
        self.tables.memory.replace(word, now)
    }

    #[inline(always)]
    fn write(&mut self, space: Space, word: usize, _: u32) -> u32 {
        let now = self.next_time();
        match space {
            Space::PublicValues => self.tables.public_values.replace(word, now),
            _ => self.tables.memory.replace(word, now),
        }
    }

    fn accumulator(&mut self, block: usize, _: &[u32; BLOCK_CELLS]) -> u32 {
        let now = self.next_time();
        self.tables.accumulators.replace(block, now)
    }

    #[inline(always)]
    fn record(&mut self, chip: usize, adapter: &[u32], core: &[u32]) -> Result<(), Cause> {
        self.append(chip, adapter, core, 1)
    }

    #[inline(always)]
    fn draft(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.tables.draft)
    }

    fn commit(&mut self, chip: usize, core: usize, rows: u32) -> Result<(), Cause> {
        let mut draft = take(&mut self.tables.draft);
        let appended = self.append(chip, &draft[..core], &draft[core..], rows);
        draft.clear();
        self.tables.draft = draft;
        appended
    }
}
