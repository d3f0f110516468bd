//! Compiles for the recorder what it runs often.
//!
//! Code that writes records is three times as long as the meter's, and most of a program runs seldom or never.
//! So a program is divided into regions, and each is compiled once enough of it has been interpreted.

use std::{
    iter::zip,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
};

use memmap2::Mmap;

use super::{
    blocks::basic_blocks,
    emitter::Emitter,
    frame::{Entry, enter},
    records::{Own, Records},
};
use crate::{Fault, Program, interpreter::Interpreter, recording::Recording};

/// A region has the blocks that begin within so many words.
const REGION_WORDS: usize = 512;

/// A program for any number of [`Recorder`](crate::Recorder)s, which share what they compile.
pub struct RecordingCode {
    program: Arc<Program>,
    blocks: Vec<Range<usize>>,
    entries: Vec<Entry>,
    regions: Vec<Region>,
    threshold: u32,
}

#[derive(Default)]
struct Region {
    interpreted: AtomicU32,
    /// The region's code, or `None` if the system gives no executable memory. The region then stays the
    /// interpreter's.
    text: OnceLock<Option<Mmap>>,
}

impl RecordingCode {
    /// Compiling a region takes about as long as interpreting so many instructions.
    pub const THRESHOLD: u32 = 16_384;

    /// Code that compiles a region after interpreting `threshold` instructions there.
    pub fn new(program: Arc<Program>, threshold: u32) -> Self {
        Self {
            blocks: basic_blocks(&program),
            entries: program
                .instructions
                .iter()
                .map(|_| Entry::default())
                .collect(),
            regions: program
                .instructions
                .chunks(REGION_WORDS)
                .map(|_| Region::default())
                .collect(),
            program,
            threshold,
        }
    }

    /// What is compiled.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Runs whole blocks from the pc on, and returns their instructions: at most `limit`, and none unless a
    /// compiled block begins there.
    ///
    /// # Safety
    ///
    /// The interpreter has this program, and dense arenas. Its recorder has begun a segment of this program, with
    /// memory of this size, which is below 4 GiB.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        interpreter: &mut Interpreter<Recording>,
        limit: u64,
    ) -> Result<u64, Fault> {
        let word = self.program.index(interpreter.state.pc);
        let Some(entry) = self.entries.get(word) else {
            return Ok(0);
        };
        let region = &self.regions[word / REGION_WORDS];
        // A count that another thread's overwrites only delays the compiling.
        let count = region.interpreted.load(Ordering::Relaxed);
        if count < self.threshold {
            region.interpreted.store(count + 1, Ordering::Relaxed);
            return Ok(0);
        }
        let text = region
            .text
            .get_or_init(|| self.compile(word / REGION_WORDS));
        let block = entry.load(Ordering::Acquire);
        let Some(text) = text.as_ref().filter(|_| !block.is_null()) else {
            return Ok(0);
        };

        let Recording { tables, rv32im, .. } = &mut *interpreter.observer;
        let mut own = Own {
            register_times: tables.registers,
            arenas: rv32im
                .each_mut()
                .map(|(arena, _)| arena.free.as_mut_ptr_range()),
            memory_times: tables.memory.as_raw(),
            blocks_entered: tables.blocks_entered.as_mut_ptr(),
            memory_end: size_of_val(interpreter.state.memory) as u32,
            clock: tables.clock,
        };
        let budget = limit.min(u32::MAX.into()) as u32;
        // SAFETY: the tables have the sizes that the caller has promised, and each arena its own bounds.
        let executed =
            unsafe { enter((text, block, &self.entries), interpreter, &mut own, budget) };
        let Recording { tables, rv32im, .. } = &mut *interpreter.observer;
        tables.registers = own.register_times;
        tables.clock = own.clock;
        tables.memory.set_used(own.memory_times.used);
        for ((arena, _), left) in zip(rv32im, own.arenas) {
            let used = (left.start.addr() - arena.free.as_ptr().addr()) / 4;
            arena.free = &mut std::mem::take(&mut arena.free)[used..];
        }
        executed
    }

    #[cold]
    fn compile(&self, region: usize) -> Option<Mmap> {
        let before = |region: usize| {
            self.blocks
                .partition_point(|it| it.start < region * REGION_WORDS)
        };
        let first = before(region);
        let end = before(region + 1);
        let blocks = &self.blocks[first..end];
        let (text, offsets) =
            Emitter::compile(&self.program, blocks, Records::from_block(first)).ok()?;
        for (block, offset) in zip(blocks, offsets) {
            self.entries[block.start].store(text[offset..].as_ptr().cast_mut(), Ordering::Release);
        }
        Some(text)
    }

    /// The words of each block, in the order of the recorder's counts.
    pub(crate) fn blocks(&self) -> &[Range<usize>] {
        &self.blocks
    }
}
