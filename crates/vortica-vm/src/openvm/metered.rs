//! The first execution, in intervals whose rows are counted and of which the latest can be undone.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use itertools::Itertools;
use openvm_circuit::system::memory::online::LinearMemory;
use vortica_executor::{Code, Meter, Space, Stop};

use super::{
    checkpoint::{Checkpoint, PAGE_BYTES, PageId, Position, ZERO_PAGE},
    counter::RowCounter,
    guest::Running,
    layout::Layout,
    native::{fault, instruction_at, unsupported},
    phantoms::Printer,
};
use crate::{Error, Input, Program};

pub(super) struct Metered {
    code: Arc<Code>,
    program: Program,
    input: Input,
    layout: Arc<Layout>,
    meter: Meter,
    printer: Printer,
    pub guest: Running,
    pub counter: RowCounter,
    /// The instructions of the run so far, and whether the last of them was an exit with code 0.
    pub executed: u64,
    pub has_exited: bool,
    /// Where the latest interval began.
    start: (Position, u64),
    /// The instructions up to the latest print. What is executed again after an undo prints nothing.
    printed: u64,
}

impl Metered {
    pub fn new(
        code: Arc<Code>,
        program: &Program,
        input: &Input,
        layout: Arc<Layout>,
        mut guest: Running,
        counter: RowCounter,
    ) -> Result<Self, Error> {
        let meter =
            (layout.native).with_state(&mut guest, input, |it| Meter::new(code.program(), it));
        Ok(Self {
            meter: meter.map_err(unsupported)?,
            code,
            program: program.clone(),
            input: input.clone(),
            layout,
            printer: Printer::default(),
            start: (guest.position.clone(), 0),
            guest,
            counter,
            executed: 0,
            has_exited: false,
            printed: 0,
        })
    }

    /// Executes and counts an interval of `count` instructions, or up to the guest's exit.
    pub fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<(), Error> {
        let native = &self.layout.native;
        let meter = &mut self.meter;
        self.start = (self.guest.position.clone(), self.executed);
        self.counter.begin_interval();
        native.with_state(&mut self.guest, &self.input, |it| meter.begin_interval(it));
        let end = self.executed + count;
        while self.executed < end && !self.has_exited {
            // One hint can take longer than a whole interval of other instructions, so this is tested after each.
            if stop.load(Ordering::Relaxed) {
                return Err(Error::Cancelled);
            }
            let left = end - self.executed;
            let ran = native.with_state(&mut self.guest, &self.input, |it| {
                meter.run(&self.code, it, left)
            });
            let ran = ran.map_err(fault)?;
            self.executed += ran.instructions;
            match ran.stop {
                Some(Stop::Exit(0)) => self.has_exited = true,
                Some(Stop::Exit(code)) => return Err(Error::GuestExited(code)),
                Some(Stop::Phantom(pc)) => {
                    let instruction = instruction_at(&self.program.exe.program, pc);
                    let printer = (self.executed > self.printed).then_some(&mut self.printer);
                    (self.layout.phantoms).run(
                        instruction,
                        pc,
                        &mut self.guest,
                        &self.input,
                        printer,
                    )?;
                    self.printed = self.printed.max(self.executed);
                }
                None => {}
            }
        }
        (meter.rows(self.code.program())).for_each(|(air, rows)| self.counter.add_rows(air, rows));
        (meter.latest_touches()).for_each(|it| self.counter.touch(it.space, it.address));
        self.counter.end_interval();
        Ok(())
    }

    /// Takes the guest back to before the latest interval. A new segment has to begin there.
    pub fn undo(&mut self) {
        let meter = &mut self.meter;
        (self.layout.native).with_state(&mut self.guest, &self.input, |it| meter.undo_interval(it));
        (self.guest.position, self.executed) = self.start.clone();
        self.has_exited = false;
    }

    /// The change from the `start` of the segment to the guest as it is now.
    pub fn changes(&self, start: &Checkpoint) -> Checkpoint {
        let mut ids = vec![PageId::of(Space::Registers as u32, 0)];
        self.meter.touches().for_each(|it| {
            let id = PageId::of(it.space as u32, it.address as usize);
            if it.is_write && ids.last() != Some(&id) {
                ids.push(id);
            }
        });
        ids.sort_unstable();
        let pages = ids.into_iter().dedup().map(|id| {
            let bytes =
                &self.guest.memory.memory.mem[id.space as usize].as_slice()[id.first_byte()..];
            let (mut page, length) = (Arc::new(*ZERO_PAGE), bytes.len().min(PAGE_BYTES));
            Arc::make_mut(&mut page)[..length].copy_from_slice(&bytes[..length]);
            (id, page)
        });
        start.changes(&self.guest.position, pages)
    }

    /// Counts rows and touched memory from nothing again.
    pub fn begin_segment(&mut self) {
        self.meter.begin_segment();
        self.counter.begin_segment();
    }
}
