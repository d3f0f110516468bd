//! Intervals of the first execution in compiled code.
//!
//! To end a segment before an interval, it undoes that, copies the pages that the segment wrote, and runs the
//! interval again. The second time its hints come from a copy and its phantom instructions do nothing, so the
//! streams are never wound back and nothing is printed twice.

use std::{collections::VecDeque, sync::Arc};

use itertools::Itertools;
use openvm_circuit::{
    arch::{
        execution_mode::{ExecutionCtxTrait, MeteredExecutionCtxTrait},
        instructions::exe::VmExe,
    },
    system::memory::online::LinearMemory,
};
use vortica_executor::{Code, Meter, Space, Stop, Unsupported};

use super::{
    checkpoint::{Checkpoint, PAGE_BYTES, PageId, Position, ZERO_PAGE},
    hints::HintSource,
    interpreter::{PRINT, State, phantom},
    intervals::Intervals,
    layout::Layout,
    native::{fault, instruction_at},
    prints::Printer,
};
use crate::{Error, F, Input};

pub(super) struct Compiled {
    code: Arc<Code>,
    exe: Arc<VmExe<F>>,
    input: Input,
    layout: Arc<Layout>,
    meter: Meter,
    printer: Printer,
    /// The instructions that the latest interval was to have, and the hints that it took.
    count: u64,
    hints: VecDeque<u8>,
    /// The guest's position after the last interval that was kept.
    position: Position,
}

impl Compiled {
    pub fn new(
        (code, exe, input): (Arc<Code>, Arc<VmExe<F>>, Input),
        layout: Arc<Layout>,
        state: &mut State,
    ) -> Result<Self, Unsupported> {
        let meter = (layout.native).with_state(state, HintSource::Nothing, |it| {
            Meter::new(code.program(), it)
        })?;
        Ok(Self {
            code,
            exe,
            input,
            layout,
            meter,
            printer: Printer::default(),
            count: 0,
            hints: VecDeque::new(),
            position: Position::default(),
        })
    }

    /// Without a `position` to move, it repeats the latest interval.
    fn interval(
        &mut self,
        state: &mut State,
        mut position: Option<&mut Position>,
    ) -> Result<Option<u64>, Error> {
        let (native, meter) = (&self.layout.native, &mut self.meter);
        state.ctx.begin_interval();
        native.with_state(state, HintSource::Nothing, |it| meter.begin_interval(it));
        let (mut left, mut exit) = (self.count, None);
        while left > 0 && exit.is_none() {
            let hints = match &mut position {
                Some(position) => HintSource::Run(&self.input, position, Some(&mut self.hints)),
                None => HintSource::Repeated(&mut self.hints),
            };
            let ran = native
                .with_state(state, hints, |it| meter.run(&self.code, it, left))
                .map_err(fault)?;
            left -= ran.instructions;
            match (ran.stop, &mut position) {
                (Some(Stop::Exit(0)), _) => exit = Some(self.count - left),
                (Some(Stop::Exit(code)), _) => return Err(Error::GuestExited(code)),
                (Some(Stop::Phantom(pc)), Some(position)) => {
                    let instruction = instruction_at(&self.exe.program, pc);
                    match phantom(instruction) {
                        Some(PRINT) => {
                            self.printer
                                .print(state, pc, [instruction.a, instruction.b])?
                        }
                        _ => {
                            native.run_phantom(state, (pc, instruction), (&self.input, position))?
                        }
                    }
                }
                _ => {}
            }
        }
        for (air, rows) in meter.rows(self.code.program()) {
            state.ctx.on_height_change(air, rows);
        }
        (meter.latest_touches())
            .for_each(|it| (state.ctx).on_memory_operation(it.space as u32, it.address, 1));
        state.ctx.end_interval();
        Ok(exit)
    }
}

impl Intervals for Compiled {
    fn run(
        &mut self,
        state: &mut State,
        position: &mut Position,
        count: u64,
    ) -> Result<Option<u64>, Error> {
        self.count = count;
        self.hints.clear();
        let exit = self.interval(state, Some(position))?;
        position.pc = state.pc();
        Ok(exit)
    }

    fn keep(&mut self, _: &State, position: &Position) {
        self.position.clone_from(position);
    }

    fn cut_after(&mut self, state: &mut State, start: &Checkpoint) -> Checkpoint {
        let mut ids = vec![PageId::of(Space::Registers as u32, 0)];
        self.meter.touches().for_each(|it| {
            let id = PageId::of(it.space as u32, it.address as usize);
            if it.is_write && ids.last() != Some(&id) {
                ids.push(id);
            }
        });
        ids.sort_unstable();
        let pages = ids.into_iter().dedup().map(|id| {
            let bytes = &state.memory.memory.mem[id.space as usize].as_slice()[id.first_byte()..];
            let (mut page, length) = (Arc::new(*ZERO_PAGE), bytes.len().min(PAGE_BYTES));
            Arc::make_mut(&mut page)[..length].copy_from_slice(&bytes[..length]);
            (id, page)
        });
        let changes = start.changes(&self.position, pages);
        self.meter.begin_segment();
        state.ctx.cut_after();
        changes
    }

    fn cut_before(&mut self, state: &mut State, start: &Checkpoint) -> Result<Checkpoint, Error> {
        (self.layout.native).with_state(state, HintSource::Nothing, |it| {
            self.meter.undo_interval(it)
        });
        let changes = self.cut_after(state, start);
        self.interval(state, None)?;
        Ok(changes)
    }
}
