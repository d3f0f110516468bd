//! Compiles the parts of a program that run often.
//!
//! Most of a program runs seldom or never. So it is divided into regions, and each is compiled once enough of it has been
//! interpreted.

use std::{
    io,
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
    emitter::{Emitter, Mode},
    frame::Entry,
};
use crate::Program;

/// A region has the blocks that begin within so many words.
const REGION_WORDS: usize = 512;

/// The code of one program in one mode, which any number of threads share.
pub(super) struct Regions {
    pub program: Arc<Program>,
    /// The words of each block.
    pub blocks: Vec<Range<usize>>,
    pub entries: Vec<Entry>,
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

impl Regions {
    /// A region is compiled after `threshold` instructions have been interpreted there.
    pub fn new(program: Arc<Program>, threshold: u32) -> Self {
        let words = &program.instructions;
        Self {
            blocks: basic_blocks(&program),
            entries: words.iter().map(|_| Entry::default()).collect(),
            regions: Vec::from_iter(words.chunks(REGION_WORDS).map(|_| Region::default())),
            program,
            threshold,
        }
    }

    /// The code of the block that begins at `word`, if it has any yet.
    #[inline(always)]
    pub fn block_at(&self, word: usize) -> Option<*const u8> {
        let block = self.entries.get(word)?.load(Ordering::Acquire);
        (!block.is_null()).then_some(block.cast_const())
    }

    /// Counts the instruction at `word`, and returns its region's text once that is due. `mode` gives the mode for the blocks
    /// from one of some number on.
    #[inline(always)]
    pub fn text_at<M: Mode>(&self, word: usize, mode: impl FnOnce(usize) -> M) -> Option<&Mmap> {
        let number = word / REGION_WORDS;
        let region = self.regions.get(number)?;
        // A count that another thread's overwrites only delays the compiling.
        let count = region.interpreted.load(Ordering::Relaxed);
        if count < self.threshold {
            region.interpreted.store(count + 1, Ordering::Relaxed);
            return None;
        }
        let compile = || {
            let before =
                |number| (self.blocks).partition_point(|it| it.start < number * REGION_WORDS);
            let blocks = before(number)..before(number + 1);
            self.compile(mode(blocks.start), blocks).ok()
        };
        region.text.get_or_init(compile).as_ref()
    }

    /// Compiles the blocks of these numbers, and has all code of the program go there. The text must outlive every run.
    #[cold]
    pub fn compile(&self, mode: impl Mode, blocks: Range<usize>) -> io::Result<Mmap> {
        let blocks = &self.blocks[blocks];
        let (text, offsets) = Emitter::compile(&self.program, blocks, mode)?;
        for (block, offset) in zip(blocks, offsets) {
            self.entries[block.start].store(text[offset..].as_ptr().cast_mut(), Ordering::Release);
        }
        Ok(text)
    }
}
