//! The one execution of a run, which cuts it into segments and makes their checkpoints.
//!
//! The row counts are looked at after every interval of some thousand instructions, and a segment is cut at
//! the look before the one that shows it too long.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use openvm_circuit::arch::execution_mode::Segment;
use tracing::warn;
use vortica_executor::Space;
use vortica_runtime::Checkpoint as _;

use super::{
    checkpoint::{Checkpoint, Position},
    compiled::Compiled,
    counter::RowCounter,
    cuts::{Counts, Cutter},
    guest::{Guest, bytes, streams},
    interpreted::Interpreted,
    interpreter::{EXECUTE, State},
    intervals::Intervals,
    spec::SegmentSpec,
};
use crate::{Config, Error, ExecutorUsed, Input, Program, error::guard};

pub(crate) struct Executor {
    intervals: Box<dyn Intervals>,
    pub used: ExecutorUsed,
    program: Program,
    state: State,
    position: Position,
    executed: u64,
    has_exited: bool,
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
        let fixed_rows = layout.empty_segment(code);
        if let Some(parameter) = cutter.sizer.exceeded_parameter(&fixed_rows) {
            return Err(Error::BadParams(format!(
                "{parameter} is too small even for the VM's fixed tables; raise it"
            )));
        }
        let (compiled, start) = (layout.native.begin_loading(program), program.start());
        let memory = &config.system().memory_config;
        let mut guest = Guest::new(memory);
        guest.restore(&start)?;
        let counter = RowCounter::new(memory, fixed_rows, cutter.charge());
        let mut state = State::new(guest.lend_without_streams().0, counter);
        let compiled = compiled.and_then(|it| {
            Compiled::new(
                (it, program.exe.clone(), input.clone()),
                layout.clone(),
                &mut state,
            )
        });
        let (intervals, used): (Box<dyn Intervals>, _) = match compiled {
            Ok(compiled) => (Box::new(compiled), ExecutorUsed::Compiled),
            Err(reason) => {
                let interpreted = Interpreted::new(config, layout, code)?;
                state.streams = streams(input, &start.position)?;
                warn!(
                    "OpenVM's slower interpreter executes the guest, which the compiler cannot: {reason}"
                );
                (Box::new(interpreted), ExecutorUsed::Interpreter)
            }
        };
        Ok(Self {
            intervals,
            used,
            program: program.clone(),
            state,
            position: start.position.clone(),
            executed: 0,
            has_exited: false,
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
        let pc = self.state.pc();
        let panicked = |_| {
            Error::guest_fault(
                pc,
                "OpenVM cannot execute the instruction, most likely since an operand points outside memory",
            )
        };
        let executed = executed.map_err(panicked).flatten();
        let (spec, to_its_end) = executed.map_err(|error| self.program.explain(error, pc))?;
        (self.index, self.first) = (self.index + 1, spec.end());
        self.start = Arc::new(self.start.then(&to_its_end));
        Ok((spec, std::mem::replace(&mut self.changes, to_its_end)))
    }

    /// The address space of the public values, as it is now.
    pub fn public_values(&self) -> &[u8] {
        bytes(&self.state, Space::PublicValues)
    }

    fn repeat(
        &mut self,
        spec: SegmentSpec,
        stop: &AtomicBool,
    ) -> Result<(SegmentSpec, Checkpoint), Error> {
        while !self.has_exited && self.executed < spec.end() {
            let interval = self.cutter.interval(self.executed - self.first);
            self.run(interval.min(spec.end() - self.executed), stop)?;
            self.intervals.keep(&self.state, &self.position);
        }
        if (self.has_exited, self.executed) != (spec.last, spec.end()) {
            return Err(Error::BadMessage {
                what: "the stored plan",
                cause: "the guest does not end where it says".into(),
            });
        }
        Ok((spec, self.intervals.cut_after(&mut self.state, &self.start)))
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
                let spec = self.spec(before, false)?;
                let cut = (
                    spec,
                    self.intervals.cut_before(&mut self.state, &self.start)?,
                );
                self.intervals.keep(&self.state, &self.position);
                return Ok(cut);
            }
            self.intervals.keep(&self.state, &self.position);
            // One interval is too much already.
            if should_cut && !self.has_exited {
                let spec = self.spec(self.counts(), false)?;
                return Ok((spec, self.intervals.cut_after(&mut self.state, &self.start)));
            }
        }
        Ok((self.spec(self.counts(), true)?, Checkpoint::default()))
    }

    /// Executes an interval of `count` instructions, or up to the guest's exit.
    fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<(), Error> {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let limit = self.max_instructions.unwrap_or(u64::MAX);
        let allowed = count.min(limit - self.executed);
        let exit = (self.intervals).run(&mut self.state, &mut self.position, allowed)?;
        if exit.is_none() && allowed < count {
            return Err(Error::TooManyInstructions { limit });
        }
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
