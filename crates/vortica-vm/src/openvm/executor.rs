//! The one execution of a run, which cuts it into segments and makes their checkpoints.
//!
//! OpenVM's meter looks at the row counts after every interval of 1,000 instructions, and when they are
//! over a limit it cuts at the look before. So the executor keeps a copy of what the segment has touched
//! that lags one interval behind the guest, and at a cut that copy is the checkpoint.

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
    arch::{
        SystemConfig, VmExecutionConfig,
        execution_mode::{
            ExecutionCtxTrait, MeteredCtx, Segment,
            metered::{
                ctx::DEFAULT_PAGE_BITS, segment_ctx::DEFAULT_SEGMENT_CHECK_INSNS as INTERVAL,
            },
        },
        instructions::riscv::RV32_REGISTER_AS,
    },
    system::memory::{CHUNK, dimensions::MemoryDimensions, online::LinearMemory},
};
use rustc_hash::FxHashMap;
use vortica_runtime::Checkpoint as _;

use super::{
    checkpoint::{Checkpoint, PAGE_BYTES, Page, PageId, Position, ZERO_PAGE},
    guest::{Guest, cell_bytes},
    interpreter::{EXECUTE, Interpreter, State},
    meter::{Meter, SegmentSizer},
    spec::SegmentSpec,
};
use crate::{
    Config, Error, Input, Program,
    error::{attempt, guard},
};

/// The cells of a block, by which the meter logs accesses to memory.
const BLOCK_CELLS: usize = CHUNK << DEFAULT_PAGE_BITS;
/// The entries of the table that drops repeats from that log. An interval touches a few dozen blocks.
const FILTER_SIZE: usize = 256;

/// Where to cut, and when to give up.
pub(crate) struct Limits {
    /// For the memory of a segment's proof, in bytes.
    pub segment_max_memory: u64,
    pub max_instructions: Option<u64>,
}

pub(crate) struct Executor {
    interpreter: Interpreter,
    state: State,
    position: Position,
    executed: u64,
    lagging: LaggingCopy,
    /// The state at the start of the segment under way, and the change from that of the segment before.
    start: Arc<Checkpoint>,
    changes: Checkpoint,
    /// Segments to repeat, and a meter that has counted nothing, for those after them.
    stored: VecDeque<SegmentSpec>,
    unused_counter: Option<MeteredCtx>,
    /// The instructions before the meter's first.
    metered_from: u64,
    sizer: SegmentSizer,
    limits: Limits,
}

impl Executor {
    /// If there are `stored` segments, the `meter` must have a spare counter.
    pub fn new(
        (config, program, input): (&Config, &Program, &Input),
        meter: Meter,
        stored: Vec<SegmentSpec>,
        limits: Limits,
    ) -> Result<Self, Error> {
        let executors = attempt(EXECUTE, || config.vm().create_executors())?;
        let decode = || Interpreter::new(executors, &meter.airs, &program.exe.program);
        let interpreter = guard(EXECUTE, decode)??;
        let start = Arc::new(Checkpoint::initial(&program.exe));
        let mut guest = Guest::new(&config.system().memory_config);
        guest.restore(&start)?;
        Ok(Self {
            interpreter,
            state: State::new(guest.lend(input)?, meter.counter),
            position: start.position.clone(),
            executed: 0,
            lagging: LaggingCopy::new(config.system()),
            changes: Checkpoint::clone(&start),
            start,
            stored: stored.into(),
            unused_counter: meter.spare,
            metered_from: 0,
            sizer: meter.sizer,
            limits,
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
        self.start = Arc::new(self.start.then(&to_its_end));
        Ok((spec, std::mem::replace(&mut self.changes, to_its_end)))
    }

    fn repeat(
        &mut self,
        spec: SegmentSpec,
        stop: &AtomicBool,
    ) -> Result<(SegmentSpec, Checkpoint), Error> {
        let mut exited = false;
        while !exited && self.executed < spec.end() {
            exited = self.run(INTERVAL.min(spec.end() - self.executed), stop)?;
            self.state.ctx.memory_ctx.page_indices_since_checkpoint_len = 0;
            self.lagging.catch_up(&self.state, &self.position);
        }
        if (exited, self.executed) != (spec.last, spec.end()) {
            return Err(Error::BadMessage {
                what: "the stored plan",
                cause: "the guest does not end where it says".into(),
            });
        }
        if let Some(counter) = self.unused_counter.take_if(|_| self.stored.is_empty()) {
            (self.state.ctx, self.metered_from) = (counter, self.executed);
        }
        Ok((spec, self.lagging.take_changes(&self.start)))
    }

    fn cut(&mut self, stop: &AtomicBool) -> Result<(SegmentSpec, Checkpoint), Error> {
        loop {
            let before = self.executed;
            let exited = self.run(INTERVAL, stop)?;
            self.state.ctx.segmentation_ctx.instrets_until_check -= self.executed - before;
            if exited {
                MeteredCtx::on_terminate(&mut self.state);
                return Ok((self.latest_cut(true)?, Checkpoint::default()));
            }
            if !self.state.ctx.check_and_segment() {
                self.lagging.catch_up(&self.state, &self.position);
                continue;
            }
            let spec = self.latest_cut(false)?;
            // Where one interval is too much already, the meter cuts after it.
            if spec.end() == self.executed {
                self.lagging.catch_up(&self.state, &self.position);
            }
            let changes = self.lagging.take_changes(&self.start);
            self.lagging.catch_up(&self.state, &self.position);
            return Ok((spec, changes));
        }
    }

    /// Executes `count` instructions, an interval at most. Returns whether the guest has exited in them.
    fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<bool, Error> {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Run("the run was cancelled".into()));
        }
        let limit = self.limits.max_instructions.unwrap_or(u64::MAX);
        let allowed = count.min(limit - self.executed);
        let exit = (self.interpreter).run(&mut self.state, &mut self.position, allowed)?;
        if exit.is_none() && allowed < count {
            return Err(Error::TooManyInstructions { limit });
        }
        self.executed += exit.unwrap_or(count);
        self.lagging.note_accesses(&self.state.ctx);
        Ok(exit.is_some())
    }

    fn latest_cut(&self, last: bool) -> Result<SegmentSpec, Error> {
        let cut = self.state.ctx.segments().last().expect("it has just cut");
        let segment = Segment {
            instret_start: self.metered_from + cut.instret_start,
            ..cut.clone()
        };
        let max_memory = self.limits.segment_max_memory;
        self.sizer.check_heights(&segment)?;
        if segment.instret_start == 0 && !last {
            self.sizer.check_first(&segment, max_memory)?;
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
    /// The blocks that have been touched since, by the meter's numbers. A few may be in it twice.
    behind: Vec<u32>,
}

impl LaggingCopy {
    fn new(system: &SystemConfig) -> Self {
        Self {
            dimensions: system.memory_config.memory_dimensions(),
            pages: FxHashMap::default(),
            position: Position::default(),
            behind: Vec::new(),
        }
    }

    /// Reads the meter's log, which its next look clears. The log leaves out the registers.
    fn note_accesses(&mut self, meter: &MeteredCtx) {
        let log = &meter.memory_ctx;
        let mut recent = [u32::MAX; FILTER_SIZE];
        for &block in &log.page_indices_since_checkpoint[..log.page_indices_since_checkpoint_len] {
            if std::mem::replace(&mut recent[block as usize % FILTER_SIZE], block) != block {
                self.behind.push(block);
            }
        }
        let registers = self.dimensions.label_to_index((RV32_REGISTER_AS, 0));
        self.behind.push((registers >> DEFAULT_PAGE_BITS) as u32);
    }

    fn catch_up(&mut self, state: &State, position: &Position) {
        for block in self.behind.drain(..) {
            let leaf = u64::from(block) << DEFAULT_PAGE_BITS;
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
