//! Compiles the parts of a program that run often.
//!
//! Most of a program runs seldom or never. So it is divided into regions, and each is compiled once enough of it has been
//! interpreted. Threads with time to spare may also compile all of it, in larger parts. Within a text jumps are direct, and between
//! texts they go through a table.

use std::{
    io,
    iter::zip,
    ops::Range,
    panic::resume_unwind,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, AtomicUsize, Ordering},
    },
    thread,
};

use memmap2::Mmap;
use once_cell::sync::OnceCell;

use super::{
    blocks::basic_blocks,
    emitter::{Emitter, Mode},
    frame::Entry,
};
use crate::Program;

/// A region has the blocks that begin within so many words.
const REGION_WORDS: usize = 512;
/// A part has so many regions, whose code about fills a huge page.
const PART_REGIONS: usize = 128;

/// The code of one program in one mode, which any number of threads share.
pub(super) struct Regions {
    pub program: Arc<Program>,
    /// The words of each block.
    pub blocks: Vec<Range<usize>>,
    pub entries: Vec<Entry>,
    regions: Vec<Region>,
    /// The text of each part, which takes over from those of its regions.
    parts: Vec<OnceCell<Mmap>>,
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
    pub fn new<M: Mode>(program: Arc<Program>, threshold: u32) -> Self {
        let words = &program.instructions;
        Self {
            blocks: basic_blocks(&program, M::HAS_CALLS),
            entries: words.iter().map(|_| Entry::default()).collect(),
            regions: Vec::from_iter(words.chunks(REGION_WORDS).map(|_| Region::default())),
            parts: Vec::from_iter(
                words
                    .chunks(REGION_WORDS * PART_REGIONS)
                    .map(|_| OnceCell::new()),
            ),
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

    /// Counts the instruction at `word`, and returns a text that covers it once that is due. `mode` gives the mode for the blocks
    /// from one of some number on.
    #[inline(always)]
    pub fn text_at<M: Mode>(&self, word: usize, mode: impl FnOnce(usize) -> M) -> Option<&Mmap> {
        let number = word / REGION_WORDS;
        if let Some(text) = self.parts.get(number / PART_REGIONS)?.get() {
            return Some(text);
        }
        let region = self.regions.get(number)?;
        // A count that another thread's overwrites only delays the compiling.
        let count = region.interpreted.load(Ordering::Relaxed);
        if count < self.threshold {
            region.interpreted.store(count + 1, Ordering::Relaxed);
            return None;
        }
        let compile = || {
            let blocks = self.blocks_of(number..number + 1);
            self.compile(mode(blocks.start), blocks).ok()
        };
        region.text.get_or_init(compile).as_ref()
    }

    /// Compiles the whole program, a part at a time, on up to so many `threads`.
    pub fn compile_all(&self, mode: &(impl Mode + Clone + Sync), threads: usize) -> io::Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && let Some(part) = self.parts.get(number)
            {
                let first = number * PART_REGIONS;
                let blocks = self.blocks_of(first..first + PART_REGIONS);
                part.get_or_try_init(|| self.compile(mode.clone(), blocks))?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            // The others do the share of a thread that cannot be started.
            let start = |_| {
                thread::Builder::new()
                    .name("compiler".into())
                    .spawn_scoped(scope, work)
                    .ok()
            };
            let helpers = Vec::from_iter((1..threads.min(self.parts.len())).filter_map(start));
            work()?;
            helpers
                .into_iter()
                .try_for_each(|it| it.join().unwrap_or_else(|it| resume_unwind(it)))
        })
    }

    /// The numbers of the blocks in these `regions`.
    fn blocks_of(&self, regions: Range<usize>) -> Range<usize> {
        let before = |region| (self.blocks).partition_point(|it| it.start < region * REGION_WORDS);
        before(regions.start)..before(regions.end)
    }

    /// Compiles the blocks of these numbers, and has all code of the program go there. The text must outlive every run.
    #[cold]
    fn compile(&self, mode: impl Mode, blocks: Range<usize>) -> io::Result<Mmap> {
        let blocks = &self.blocks[blocks];
        let (text, offsets) = Emitter::compile(&self.program, blocks, mode)?;
        for (block, offset) in zip(blocks, offsets) {
            self.entries[block.start].store(text[offset..].as_ptr().cast_mut(), Ordering::Release);
        }
        Ok(text)
    }
}
