//! The one execution of a run, which cuts it into segments and makes their checkpoints.
//!
//! The row counts are checked after every interval of some thousand instructions. When a check shows that the
//! segment should end, the interval is undone and begins the next segment. An interval that is too much even for a
//! segment of its own is halved until it fits.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, atomic::AtomicBool},
};

use openvm_circuit::arch::execution_mode::Segment;
use serde::{Deserialize, Serialize};
use vortica_executor::Space;
use vortica_failure::{Failure, catch_panic};

use super::{
    counter::RowCounter,
    cuts::{Counts, Cutter},
    metered::Metered,
    pace::Pace,
};
use crate::{Error, ExecutorUsed, Layout, Program, Run, checkpoint::Checkpoint, guest::GuestCopy};

/// Where a segment is cut. Work folders hold this, so it changes only with their version.
#[derive(Clone, Serialize, Deserialize)]
pub struct SegmentSpec {
    /// The segment's instructions, and a bound on the height of each trace.
    pub segment: Segment,
    /// Whether the guest exits in it.
    pub last: bool,
    /// The limit that it was cut to, in bytes.
    pub max_memory: u64,
}

impl SegmentSpec {
    /// A segment of `program` that executes nothing. Workers load a run by it where that has no segment.
    pub fn empty(layout: &Layout, program: &Program) -> Self {
        Self {
            segment: Segment::new(0, 0, layout.empty_segment(program)),
            last: true,
            max_memory: u64::MAX,
        }
    }

    /// The instructions of the run up to the segment's end.
    pub fn end(&self) -> u64 {
        self.segment
            .instret_start
            .saturating_add(self.segment.num_insns)
    }
}

/// Executes a run, a segment at a time.
pub struct Segmenter {
    metered: Metered,
    /// What executes the guest.
    pub executor: ExecutorUsed,
    /// The instructions before the segment under way.
    first: u64,
    /// The state at the segment's start, and the change from the start of the segment before.
    start: Arc<Checkpoint>,
    changes: Checkpoint,
    /// Segments to repeat.
    stored: VecDeque<SegmentSpec>,
    cutter: Cutter,
    pace: Pace,
}

impl Segmenter {
    /// A segmenter that repeats the `stored` segments before the `cutter` ends any.
    pub fn new(run: &Run, cutter: Cutter, stored: Vec<SegmentSpec>) -> Result<Self, Error> {
        cutter.sizer.check_keys_allow(&run.program)?;
        let layout = cutter.sizer.layout.clone();
        let (code, executor) = run.program.begin_loading(&layout.isa)?;
        let start = run.program.start();
        let mut guest = GuestCopy::new(&layout.system.memory_config)?;
        guest.restore(&start)?;
        let fixed_rows = layout.empty_segment(&run.program);
        let counter = RowCounter::new(layout.clone(), fixed_rows, cutter.charge())?;
        Ok(Self {
            pace: Pace::new(cutter.devices),
            metered: Metered::new(code, run, layout, guest.lend(&run.input), counter)?,
            executor,
            first: 0,
            changes: Checkpoint::clone(&start),
            start,
            stored: stored.into(),
            cutter,
        })
    }

    /// Every segment up to the guest's exit, each as [`next`](Self::next) gives it.
    pub fn cut_all(mut self, stop: &AtomicBool) -> Result<Vec<(SegmentSpec, Checkpoint)>, Error> {
        let mut segments = Vec::<(SegmentSpec, _)>::new();
        while segments.last().is_none_or(|(spec, _)| !spec.last) {
            segments.push(self.next(stop)?);
        }
        Ok(segments)
    }

    /// The next segment, and the change from the start of the one before to its own. It gives up once `stop` is set.
    pub fn next(&mut self, stop: &AtomicBool) -> Result<(SegmentSpec, Checkpoint), Error> {
        let executed = catch_panic(|| match self.stored.pop_front() {
            Some(spec) => self.repeat(spec, stop),
            None => self.cut(stop),
        })?;
        let Metered { run, guest, .. } = &self.metered;
        // A print without a newline would otherwise appear after the error that follows it.
        let _ = run.prints.lock().flush();
        let spec = executed.map_err(|error| match error {
            Error::InputExhausted { pc } if self.metered.layout.has_deferrals() => {
                run.input.children().explain_exhausted_input(pc)
            }
            error => run.program.explain(error, guest.position.pc),
        })?;
        self.changes.hints = self.metered.take_hints();
        let mut to_its_end = Checkpoint::default();
        if !spec.last {
            to_its_end = self.metered.changes(&self.start);
            self.metered.begin_segment();
        }
        self.first = spec.end();
        self.start = Arc::new(self.start.then(&to_its_end));
        Ok((spec, mem::replace(&mut self.changes, to_its_end)))
    }

    /// The bytes that the guest has revealed so far.
    pub fn public_values(&self) -> Vec<u8> {
        let count = self.metered.layout.system.num_public_values;
        self.metered.guest.bytes(Space::PublicValues)[..count].to_vec()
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
            let cause = "the guest does not end where it says";
            return Err(Failure::bad_message("the stored plan", cause).into());
        }
        let counts = self.metered.counts_since(self.first);
        self.pace.add(&self.metered.layout, counts);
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
                has_exited: false,
            };
            let now = self.metered.counts_since(self.first);
            if self.cutter.should_cut(&self.pace, before, now) || self.metered.has_too_many_hints()
            {
                let spec = self.spec(before);
                self.pace.add(&self.metered.layout, before);
                self.metered.undo();
                return Ok(spec);
            }
        }
        Ok(self.spec(self.metered.counts_since(self.first)))
    }

    /// Executes as much of a segment's first interval as is within all limits.
    fn run_first_interval(&mut self, stop: &AtomicBool) -> Result<(), Error> {
        let mut count = self.cutter.interval(0);
        loop {
            self.run(count, stop)?;
            let rows = self.metered.counter.rows();
            let checked = self.cutter.sizer.check(rows, self.cutter.max_memory);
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
        let limit = self.metered.run.max_instructions.unwrap_or(u64::MAX);
        let allowed = count.min(limit - self.metered.executed);
        self.metered.run(allowed, stop)?;
        if !self.metered.has_exited && allowed < count {
            return Err(Error::TooManyInstructions { limit });
        }
        Ok(())
    }

    fn spec(&self, counts: Counts) -> SegmentSpec {
        SegmentSpec {
            segment: Segment::new(self.first, counts.instructions, counts.rows.to_vec()),
            last: counts.has_exited,
            max_memory: self.cutter.max_memory,
        }
    }
}
