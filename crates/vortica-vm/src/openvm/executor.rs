//! The one execution of a run, which cuts it into segments and makes their checkpoints.
//!
//! The row counts are looked at after every interval of some thousand instructions, and a segment is cut at
//! the look before the one that shows it too long. So the executor keeps a copy of what the segment has
//! touched that lags one interval behind the guest, and at a cut that copy is the checkpoint.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use itertools::Itertools;
use openvm_circuit::{
    arch::{SystemConfig, VmExecutionConfig, execution_mode::Segment},
    system::memory::{CHUNK, dimensions::MemoryDimensions, online::LinearMemory},
};
use rustc_hash::FxHashMap;
use vortica_runtime::Checkpoint as _;

use super::{
    checkpoint::{Checkpoint, PAGE_BYTES, Page, PageId, Position, ZERO_PAGE},
    counter::{BLOCK_HEIGHT, RowCounter},
    cuts::{Counts, Cutter},
    guest::{Guest, cell_bytes},
    interpreter::{EXECUTE, Interpreter, State},
    spec::SegmentSpec,
};
use crate::{
    Config, Error, Input, Program,
    error::{attempt, guard},
};

const BLOCK_CELLS: usize = CHUNK << BLOCK_HEIGHT;

pub(crate) struct Executor {
    interpreter: Interpreter,
    state: State,
    position: Position,
    executed: u64,
    has_exited: bool,
    lagging: LaggingCopy,
    /// The number of the segment under way, and the instructions before it.
    index: usize,
    first: u64,
    /// The state at its start, and the change from that of the segment before.
    start: Arc<Checkpoint>,
    changes: Checkpoint,
    /// Segments to repeat.
    stored: VecDeque<SegmentSpec>,
    cutter: Cutter,
    max_instructions: Option<u64>,
}

impl Executor {
    pub fn new(
        (config, program, input): (&Config, &Program, &Input),
        cutter: Cutter,
        stored: Vec<SegmentSpec>,
        max_instructions: Option<u64>,
    ) -> Result<Self, Error> {
        let (layout, code) = (&cutter.sizer.layout, &program.exe.program);
        let decode = || {
            let executors = attempt(EXECUTE, || config.vm().create_executors())?;
            guard(EXECUTE, || {
                Interpreter::new(executors, &layout.executor_airs, code)
            })?
        };
        let mut start = Arc::default();
        let interpreter = rayon::in_place_scope(|scope| {
            scope.spawn(|_| start = Arc::new(Checkpoint::initial(&program.exe)));
            decode()
        })?;
        let memory = &config.system().memory_config;
        let mut guest = Guest::new(memory);
        guest.restore(&start)?;
        let counter = RowCounter::new(
            memory.memory_dimensions(),
            layout.empty_segment(code),
            cutter.charge(),
        );
        Ok(Self {
            interpreter,
            state: State::new(guest.lend(input)?, counter),
            position: start.position.clone(),
            executed: 0,
            has_exited: false,
            lagging: LaggingCopy::new(config.system()),
            index: 0,
            first: 0,
            changes: Checkpoint::clone(&start),
            start,
            stored: stored.into(),
            cutter,
            max_instructions,
        })
    }

    /// The next segment, and the change from the start of the one before to its own.
    pub fn next(&mut self, stop: &AtomicBool) -> Result<(SegmentSpec, Checkpoint), Error> {
        let executed = guard(EXECUTE, || match self.stored.pop_front() {
            Some(spec) => self.repeat(spec, stop),
            None => self.cut(stop),
        });
        // A print without a newline would otherwise appear after the error that follows it.
        let _ = io::stdout().flush();
        let (spec, to_its_end) = executed??;
        (self.index, self.first) = (self.index + 1, spec.end());
        self.start = Arc::new(self.start.then(&to_its_end));
        Ok((spec, std::mem::replace(&mut self.changes, to_its_end)))
    }

    fn repeat(
        &mut self,
        spec: SegmentSpec,
        stop: &AtomicBool,
    ) -> Result<(SegmentSpec, Checkpoint), Error> {
        while !self.has_exited && self.executed < spec.end() {
            let interval = self.cutter.interval(self.executed - self.first);
            self.run(interval.min(spec.end() - self.executed), stop)?;
            self.lagging.catch_up(&self.state, &self.position);
        }
        if (self.has_exited, self.executed) != (spec.last, spec.end()) {
            return Err(Error::BadMessage {
                what: "the stored plan",
                cause: "the guest does not end where it says".into(),
            });
        }
        self.state.ctx.cut_after();
        Ok((spec, self.lagging.take_changes(&self.start)))
    }

    fn cut(&mut self, stop: &AtomicBool) -> Result<(SegmentSpec, Checkpoint), Error> {
        while !self.has_exited {
            let length = self.executed - self.first;
            self.run(self.cutter.interval(length), stop)?;
            let before = Counts {
                instructions: length,
                rows: self.state.ctx.rows_before(),
            };
            let should_cut =
                (self.cutter).should_cut(self.index, [before, self.counts()], self.has_exited);
            if should_cut && length > 0 {
                let cut = (
                    self.spec(before, false)?,
                    self.lagging.take_changes(&self.start),
                );
                self.state.ctx.cut_before();
                self.lagging.catch_up(&self.state, &self.position);
                return Ok(cut);
            }
            self.lagging.catch_up(&self.state, &self.position);
            // One interval is too much already.
            if should_cut && !self.has_exited {
                let spec = self.spec(self.counts(), false)?;
                self.state.ctx.cut_after();
                return Ok((spec, self.lagging.take_changes(&self.start)));
            }
        }
        Ok((self.spec(self.counts(), true)?, Checkpoint::default()))
    }

    /// Executes an interval of `count` instructions, or up to the guest's exit.
    fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<(), Error> {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Run("the run was cancelled".into()));
        }
        let limit = self.max_instructions.unwrap_or(u64::MAX);
        let allowed = count.min(limit - self.executed);
        self.state.ctx.begin_interval();
        let exit = (self.interpreter).run(&mut self.state, &mut self.position, allowed)?;
        if exit.is_none() && allowed < count {
            return Err(Error::TooManyInstructions { limit });
        }
        self.state.ctx.end_interval();
        self.executed += exit.unwrap_or(count);
        self.has_exited = exit.is_some();
        Ok(())
    }

    fn counts(&self) -> Counts<'_> {
        Counts {
            instructions: self.executed - self.first,
            rows: self.state.ctx.rows(),
        }
    }

    fn spec(&self, counts: Counts, last: bool) -> Result<SegmentSpec, Error> {
        let segment = Segment::new(self.first, counts.instructions, counts.rows.to_vec());
        let max_memory = self.cutter.max_memory;
        self.cutter.sizer.check_heights(&segment)?;
        if segment.instret_start == 0 && !last {
            self.cutter.sizer.check_first(&segment, max_memory)?;
        }
        Ok(SegmentSpec {
            segment,
            last,
            max_memory,
        })
    }
}

/// The pages that the segment has touched, and the position, as they were when it last caught up.
struct LaggingCopy {
    dimensions: MemoryDimensions,
    pages: FxHashMap<PageId, Arc<Page>>,
    position: Position,
}

impl LaggingCopy {
    fn new(system: &SystemConfig) -> Self {
        Self {
            dimensions: system.memory_config.memory_dimensions(),
            pages: FxHashMap::default(),
            position: Position::default(),
        }
    }

    /// Takes over the latest interval.
    fn catch_up(&mut self, state: &State, position: &Position) {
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

    /// The change from `start` to this copy, which then begins anew.
    fn take_changes(&mut self, start: &Checkpoint) -> Checkpoint {
        let changed = (self.pages.drain()).filter(|(id, page)| **page != *start.page(*id));
        let mut position = self.position.clone();
        position.hint.take_if(|_| position.hint_left == 0);
        Checkpoint {
            position,
            pages: changed.sorted_unstable_by_key(|(id, _)| *id).collect(),
        }
    }
}
