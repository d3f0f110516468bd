//! The one execution of a run, which cuts it into segments and makes their checkpoints.
//!
//! The row counts are checked after every interval of some thousand instructions. When a check shows that the
//! segment should end, the interval is undone and begins the next segment. An interval that is too much even for a
//! segment of its own is halved until it fits.

use std::{
    collections::VecDeque,
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::AtomicBool},
};

use openvm_circuit::arch::execution_mode::Segment;
use vortica_executor::Space;
use vortica_runtime::Checkpoint as _;

use super::{
    checkpoint::Checkpoint,
    counter::RowCounter,
    cuts::{Counts, Cutter},
    guest::Guest,
    metered::Metered,
    spec::SegmentSpec,
};
use crate::{Config, Error, ExecutorUsed, Input, Program};

pub(crate) struct Executor {
    metered: Metered,
    pub used: ExecutorUsed,
    program: Program,
    public_values: usize,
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
        let layout = &cutter.sizer.layout;
        let fixed_rows = layout.empty_segment(&program.exe.program);
        cutter.sizer.check_keys_allow(&fixed_rows)?;
        let (code, used) = layout.native.begin_loading(program)?;
        let start = program.start();
        let memory = &config.system().memory_config;
        let mut guest = Guest::new(memory)?;
        guest.restore(&start)?;
        let counter = RowCounter::new(memory, fixed_rows, cutter.charge());
        Ok(Self {
            metered: Metered::new(code, program, input, layout.clone(), guest.lend(), counter)?,
            used,
            program: program.clone(),
            public_values: config.system().num_public_values,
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
        let executed = catch_unwind(AssertUnwindSafe(|| match self.stored.pop_front() {
            Some(spec) => self.repeat(spec, stop),
            None => self.cut(stop),
        }));
        // A print without a newline would otherwise appear after the error that follows it.
        let _ = io::stdout().flush();
        let executed = executed.map_err(|panic| Error::from_panic("execute the guest", &*panic))?;
        let spec = executed
            .map_err(|error| self.program.explain(error, self.metered.guest.position.pc))?;
        let mut to_its_end = Checkpoint::default();
        if !spec.last {
            to_its_end = self.metered.changes(&self.start);
            self.metered.begin_segment();
        }
        (self.index, self.first) = (self.index + 1, spec.end());
        self.start = Arc::new(self.start.then(&to_its_end));
        Ok((spec, std::mem::replace(&mut self.changes, to_its_end)))
    }

    /// The bytes that the guest has revealed so far.
    pub fn public_values(&self) -> Vec<u8> {
        self.metered.guest.bytes(Space::PublicValues)[..self.public_values].to_vec()
    }

    /// The instructions of the segment so far.
    fn length(&self) -> u64 {
        self.metered.executed - self.first
    }

    fn repeat(&mut self, spec: SegmentSpec, stop: &AtomicBool) -> Result<SegmentSpec, Error> {
        while !self.metered.has_exited && self.metered.executed < spec.end() {
            let left = spec.end() - self.metered.executed;
            self.run(self.cutter.interval(self.length()).min(left), stop)?;
        }
        if (self.metered.has_exited, self.metered.executed) != (spec.last, spec.end()) {
            return Err(Error::BadMessage {
                what: "the stored plan",
                cause: "the guest does not end where it says".into(),
            });
        }
        Ok(spec)
    }

    /// Executes up to the end of the segment, and no further.
    fn cut(&mut self, stop: &AtomicBool) -> Result<SegmentSpec, Error> {
        self.run_first_interval(stop)?;
        while !self.metered.has_exited {
            let length = self.length();
            self.run(self.cutter.interval(length), stop)?;
            let before = Counts {
                instructions: length,
                rows: self.metered.counter.rows_before(),
            };
            if (self.cutter).should_cut(
                self.index,
                [before, self.counts()],
                self.metered.has_exited,
            ) {
                let spec = self.spec(before, false);
                self.metered.undo();
                return Ok(spec);
            }
        }
        Ok(self.spec(self.counts(), true))
    }

    /// Executes as much of a segment's first interval as is within all limits.
    fn run_first_interval(&mut self, stop: &AtomicBool) -> Result<(), Error> {
        let mut count = self.cutter.interval(0);
        loop {
            self.run(count, stop)?;
            let checked =
                (self.cutter.sizer).check(self.metered.counter.rows(), self.cutter.max_memory);
            count = self.length() / 2;
            if checked.is_ok() || count == 0 {
                return checked;
            }
            self.metered.undo();
            self.metered.begin_segment();
        }
    }

    /// Executes an interval of `count` instructions, or up to the guest's exit.
    fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<(), Error> {
        let limit = self.max_instructions.unwrap_or(u64::MAX);
        let allowed = count.min(limit - self.metered.executed);
        self.metered.run(allowed, stop)?;
        if !self.metered.has_exited && allowed < count {
            return Err(Error::TooManyInstructions { limit });
        }
        Ok(())
    }

    fn counts(&self) -> Counts<'_> {
        Counts {
            instructions: self.length(),
            rows: self.metered.counter.rows(),
        }
    }

    fn spec(&self, counts: Counts, last: bool) -> SegmentSpec {
        SegmentSpec {
            segment: Segment::new(self.first, counts.instructions, counts.rows.to_vec()),
            last,
            max_memory: self.cutter.max_memory,
        }
    }
}
