//! The metered execution, in intervals whose rows are counted and of which the latest can be undone.

use std::sync::{Arc, atomic::AtomicBool};

use itertools::Itertools;
use openvm_circuit::system::memory::online::LinearMemory;
use vortica_executor::{Code, Meter, Space, Stop};

use super::{counter::RowCounter, cuts::Counts};
use crate::{
    Error, F, Layout, Run,
    checkpoint::{Checkpoint, PAGE_BYTES, PageId, Position, ZERO_PAGE},
    guest::{Budget, Guest, Work, go_on},
};

/// A segment keeps so many of its computed hints, which is under 20 MB.
const KEPT_HINTS: usize = 4096;

pub(super) struct Metered {
    code: Arc<Code>,
    pub run: Run,
    pub layout: Arc<Layout>,
    meter: Meter,
    budget: Budget,
    pub guest: Guest,
    pub counter: RowCounter,
    /// The instructions of the run so far, and whether the last of them was an exit with code 0.
    pub executed: u64,
    pub has_exited: bool,
    /// Where the latest interval began.
    start: (Position, u64),
    /// The instructions up to the latest print. What is executed again after an undo prints nothing.
    printed: u64,
    /// The hints that were computed in the segment before the latest interval, and in that.
    hints: Vec<Arc<[F]>>,
    latest_hints: Vec<Arc<[F]>>,
}

impl Metered {
    pub fn new(
        code: Arc<Code>,
        run: &Run,
        layout: Arc<Layout>,
        mut guest: Guest,
        counter: RowCounter,
    ) -> Result<Self, Error> {
        Ok(Self {
            meter: guest.with_state(|it| Meter::new(code.program(), it))?,
            code,
            budget: Budget::new(run.max_instructions),
            run: run.clone(),
            layout,
            start: (guest.position.clone(), 0),
            guest,
            counter,
            executed: 0,
            has_exited: false,
            printed: 0,
            hints: Vec::new(),
            latest_hints: Vec::new(),
        })
    }

    /// Executes and counts an interval of `count` instructions, or up to the guest's exit.
    pub fn run(&mut self, count: u64, stop: &AtomicBool) -> Result<(), Error> {
        self.keep_latest_hints();
        let meter = &mut self.meter;
        self.start = (self.guest.position.clone(), self.executed);
        self.counter.begin_interval();
        self.guest.with_state(|it| meter.begin_interval(it));
        let end = self.executed + count;
        while self.executed < end && !self.has_exited {
            // One hint can take longer than a whole interval of other instructions, so this is tested after each.
            go_on(stop)?;
            let left = end - self.executed;
            let children = self.run.input.children();
            let ran = self.guest.with_state(|state| {
                let ran = meter.run(&self.code, state, left);
                let ran = ran.map_err(|fault| children.explain_fault(fault, state))?;
                if let Some(Stop::Exit(code)) = ran.stop {
                    children.check_exit(code, state)?;
                }
                Ok::<_, Error>(ran)
            })?;
            self.executed += ran.instructions;
            match ran.stop {
                Some(Stop::Exit(0)) => self.has_exited = true,
                Some(Stop::Exit(code)) => return Err(Error::GuestExited(code)),
                Some(Stop::Phantom(pc)) => {
                    let prints = (self.executed > self.printed).then_some(&self.run.prints);
                    let phantoms = &self.layout.phantoms;
                    let hint = phantoms.run(
                        &self.run.program,
                        pc,
                        &mut self.guest,
                        prints,
                        (&mut self.budget, stop),
                    )?;
                    self.latest_hints.extend(hint);
                    self.printed = self.printed.max(self.executed);
                }
                None => {}
            }
        }
        let mut cells = 0;
        for (air, rows) in meter.rows(self.code.program()) {
            self.counter.add_rows(air, rows);
            cells +=
                u64::from(rows) * self.layout.pk.per_air[air].vk.params.width.common_main as u64;
        }
        self.budget.spend(Work::Trace { cells })?;
        let touches = meter.latest_touches();
        touches.for_each(|it| self.counter.touch(it.space, it.address));
        self.counter.end_interval();
        Ok(())
    }

    /// Takes the guest back to before the latest interval. A new segment has to begin there.
    pub fn undo(&mut self) {
        self.guest.with_state(|it| self.meter.undo_interval(it));
        (self.guest.position, self.executed) = self.start.clone();
        self.has_exited = false;
        for hint in self.latest_hints.drain(..).rev() {
            self.guest.known_hints.push_front(hint);
        }
    }

    /// The counts of the segment under way, which began after `first` instructions.
    pub fn counts_since(&self, first: u64) -> Counts<'_> {
        Counts {
            instructions: self.executed - first,
            rows: self.counter.rows(),
            has_exited: self.has_exited,
        }
    }

    /// Whether the latest interval has computed hints that the segment cannot keep. A worker would have to compute those again, and
    /// could not be stopped meanwhile.
    pub fn has_too_many_hints(&self) -> bool {
        self.hints.len() + self.latest_hints.len() > KEPT_HINTS
    }

    fn keep_latest_hints(&mut self) {
        let room = KEPT_HINTS - self.hints.len();
        self.hints.extend(self.latest_hints.drain(..).take(room));
    }

    /// The first hints that were computed since the last call.
    pub fn take_hints(&mut self) -> Vec<Arc<[F]>> {
        self.keep_latest_hints();
        std::mem::take(&mut self.hints)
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
            let mut page = Arc::new(*ZERO_PAGE);
            let length = bytes.len().min(PAGE_BYTES);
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
