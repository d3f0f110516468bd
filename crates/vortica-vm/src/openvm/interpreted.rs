//! Intervals of the first execution on OpenVM's interpreter, for programs that cannot be compiled.
//!
//! That cannot undo an interval. So a copy of what the segment has touched lags one interval behind the guest,
//! and at a cut the copy is the checkpoint.

use std::sync::Arc;

use itertools::Itertools;
use openvm_circuit::{
    arch::{VmExecutionConfig, instructions::program::Program},
    system::memory::{CHUNK, dimensions::MemoryDimensions, online::LinearMemory},
};
use rustc_hash::FxHashMap;

use super::{
    checkpoint::{Checkpoint, PAGE_BYTES, Page, PageId, Position, ZERO_PAGE},
    counter::BLOCK_HEIGHT,
    guest::cell_bytes,
    interpreter::{EXECUTE, Interpreter, State},
    intervals::Intervals,
    layout::Layout,
};
use crate::{
    Config, Error, F,
    error::{attempt, guard},
};

const BLOCK_CELLS: usize = CHUNK << BLOCK_HEIGHT;

pub(super) struct Interpreted {
    interpreter: Interpreter,
    dimensions: MemoryDimensions,
    /// The pages that the segment has touched, and the position, after the last interval that was kept.
    pages: FxHashMap<PageId, Arc<Page>>,
    position: Position,
}

impl Interpreted {
    pub fn new(config: &Config, layout: &Layout, code: &Program<F>) -> Result<Self, Error> {
        let executors = attempt(EXECUTE, || config.vm().create_executors())?;
        Ok(Self {
            interpreter: guard(EXECUTE, || {
                Interpreter::new(executors, &layout.executor_airs, code)
            })??,
            dimensions: config.system().memory_config.memory_dimensions(),
            pages: FxHashMap::default(),
            position: Position::default(),
        })
    }

    fn take_changes(&mut self, start: &Checkpoint) -> Checkpoint {
        start.changes(
            &self.position,
            self.pages.drain().sorted_unstable_by_key(|(id, _)| *id),
        )
    }
}

impl Intervals for Interpreted {
    fn run(
        &mut self,
        state: &mut State,
        position: &mut Position,
        count: u64,
    ) -> Result<Option<u64>, Error> {
        state.ctx.begin_interval();
        let exit = self.interpreter.run(state, position, count)?;
        state.ctx.end_interval();
        Ok(exit)
    }

    fn keep(&mut self, state: &State, position: &Position) {
        for block in state.ctx.latest_blocks() {
            let leaf = u64::from(block) << BLOCK_HEIGHT;
            let (space, chunk) = self.dimensions.index_to_label(leaf);
            let cell = cell_bytes(&state.memory, space);
            let bytes = state.memory.memory.get_memory()[space as usize].as_slice();
            let copy = |page: &mut Page, from: usize, length: usize| {
                let source = &bytes[from..bytes.len().min(from + length)];
                page[from % PAGE_BYTES..][..source.len()].copy_from_slice(source);
            };
            let first = chunk as usize * CHUNK * cell;
            let id = PageId::of(space, first);
            match self.pages.get_mut(&id) {
                Some(page) => copy(Arc::make_mut(page), first, BLOCK_CELLS * cell),
                None => {
                    let mut page = *ZERO_PAGE;
                    copy(&mut page, id.first_byte(), PAGE_BYTES);
                    self.pages.insert(id, Arc::new(page));
                }
            }
        }
        self.position.clone_from(position);
    }

    fn cut_after(&mut self, state: &mut State, start: &Checkpoint) -> Checkpoint {
        state.ctx.cut_after();
        self.take_changes(start)
    }

    fn cut_before(&mut self, state: &mut State, start: &Checkpoint) -> Result<Checkpoint, Error> {
        state.ctx.cut_before();
        Ok(self.take_changes(start))
    }
}
