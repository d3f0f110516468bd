//! The first execution, which counts what a segment takes and can take back its latest interval.

use std::iter::zip;

use crate::{
    Cause, Code, Fault, Program, Ran, State, Unsupported,
    interpreter::Interpreter,
    journal::{Journal, LEAF_BITS, WRITTEN},
    observer::Observer,
    state::Space,
};

/// Executes compiled code in intervals, within segments.
pub struct Meter {
    counts: Counts,
    /// The words of memory and of public values, which every state must have.
    sizes: [usize; 2],
    previous_pc: u32,
    /// The pc and the registers before the interval.
    saved: (u32, [u32; 32]),
}

/// The first time in a segment that a leaf of memory's Merkle tree is touched, or is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The leaf's address space, which is never that of the registers.
    pub space: Space,
    /// The address of the leaf's first byte.
    pub address: u32,
    /// Whether it is written.
    pub is_write: bool,
}

pub(crate) struct Counts {
    /// The rows of the interval, by chip.
    pub rows: Vec<u32>,
    pub memory: Journal,
    public_values: Journal,
}

impl Meter {
    /// A meter in a new segment, for states whose memories have the sizes of this one's.
    pub fn new(program: &Program, state: &State) -> Result<Self, Unsupported> {
        let sizes = [state.memory.len(), state.public_values.len()];
        if sizes.iter().any(|&words| words >= 1 << 30) || !sizes[0].is_multiple_of(2) {
            return Err(Unsupported::Memory);
        }
        Ok(Self {
            counts: Counts {
                rows: vec![0; program.chips.len()],
                memory: Journal::new(u32::BITS)?,
                public_values: Journal::new((4 * sizes[1]).next_power_of_two().ilog2())?,
            },
            sizes,
            previous_pc: state.pc,
            saved: (state.pc, *state.registers),
        })
    }

    /// Forgets what has been touched.
    pub fn begin_segment(&mut self) {
        self.counts.memory.begin_segment();
        self.counts.public_values.begin_segment();
    }

    /// Counts rows from zero, and makes `state` the one that [`undo_interval`](Self::undo_interval) restores.
    pub fn begin_interval(&mut self, state: &State) {
        self.saved = (state.pc, *state.registers);
        self.counts.rows.fill(0);
        self.counts.memory.begin_interval();
        self.counts.public_values.begin_interval();
    }

    /// Restores all of the state but its hints. What the interval has touched still counts as touched.
    pub fn undo_interval(&mut self, state: &mut State) {
        (state.pc, *state.registers) = self.saved;
        self.counts.memory.undo_interval(state.memory);
        self.counts.public_values.undo_interval(state.public_values);
    }

    /// Executes up to `count` instructions of the interval.
    pub fn run(&mut self, code: &Code, state: &mut State, count: u64) -> Result<Ran, Fault> {
        let sizes = [state.memory.len(), state.public_values.len()];
        assert_eq!(sizes, self.sizes, "a meter serves states of one size");
        let mut interpreter = Interpreter {
            program: code.program(),
            state,
            observer: &mut self.counts,
            previous_pc: self.previous_pc,
        };
        // SAFETY: the flags are of a memory of this size, which is a whole number of leaves.
        let ran = interpreter.run(count, |it, left| unsafe { code.run(it, left) });
        self.previous_pc = interpreter.previous_pc;
        ran
    }

    /// The rows that the interval adds, each with its AIR.
    pub fn rows<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (usize, u32)> + 'a {
        let used = zip(&program.chips, &self.counts.rows).filter(|&(_, &rows)| rows > 0);
        used.flat_map(|(chip, &rows)| {
            let air = chip.air.expect("a chip with rows is in the config");
            let rounds =
                (chip.round_rows > 0).then(|| (air + 1, rows.saturating_mul(chip.round_rows)));
            rounds.into_iter().chain([(air, rows)])
        })
    }

    /// The leaves that the interval was the first to touch or to write.
    pub fn latest_touches(&self) -> impl Iterator<Item = Touch> {
        self.touches_from(|journal| journal.earlier_touches)
    }

    /// The leaves that the segment has touched or written.
    pub fn touches(&self) -> impl Iterator<Item = Touch> {
        self.touches_from(|_| 0)
    }

    fn touches_from(&self, first: fn(&Journal) -> usize) -> impl Iterator<Item = Touch> {
        let journals = [
            (Space::Memory, &self.counts.memory),
            (Space::PublicValues, &self.counts.public_values),
        ];
        journals.into_iter().flat_map(move |(space, journal)| {
            (journal.touches[first(journal)..].iter()).map(move |&touch| Touch {
                space,
                address: touch >> LEAF_BITS << LEAF_BITS,
                is_write: touch as u8 & WRITTEN != 0,
            })
        })
    }
}

impl Observer for Counts {
    #[inline(always)]
    fn fetch(&mut self, _: usize) {}

    #[inline(always)]
    fn now(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn tick(&mut self) {}

    #[inline(always)]
    fn register(&mut self, _: u8) -> u32 {
        0
    }

    #[inline(always)]
    fn read(&mut self, word: usize) -> u32 {
        self.memory.read(word);
        0
    }

    #[inline(always)]
    fn write(&mut self, space: Space, word: usize, old: u32) -> u32 {
        match space {
            Space::PublicValues => self.public_values.write(word, old),
            _ => self.memory.write(word, old),
        }
        0
    }

    #[inline(always)]
    fn journal(&mut self) -> Option<&mut Journal> {
        Some(&mut self.memory)
    }

    #[inline(always)]
    fn record(&mut self, chip: usize, _: &[u32], _: &[u32]) -> Result<(), Cause> {
        self.commit(chip, 0, 1)
    }

    #[inline(always)]
    fn draft(&mut self) -> Option<&mut Vec<u32>> {
        None
    }

    #[inline(always)]
    fn commit(&mut self, chip: usize, _: usize, rows: u32) -> Result<(), Cause> {
        self.rows[chip] = self.rows[chip].saturating_add(rows);
        Ok(())
    }
}
