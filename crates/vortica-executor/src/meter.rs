//! The first execution, which counts what a segment takes and can take back its latest interval.

use std::iter::zip;

use crate::{
    Code, Fault, Program, Ran, State, Unsupported,
    arithmetic::Doublings,
    counts::Counts,
    interpreter::Interpreter,
    journal::{Journal, LEAF_BITS},
    state::Space,
};

/// Executes compiled code in intervals, within segments.
pub struct Meter {
    counts: Counts,
    doublings: Doublings,
    /// The words of memory, of public values and of accumulators, which every state must have.
    sizes: [usize; 3],
    previous_pc: u32,
    /// The pc and the registers before the interval.
    saved: (u32, [u32; 32]),
}

/// The first time in a segment that a leaf of memory's Merkle tree is touched, or is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// The leaf's address space, which is never that of the registers.
    pub space: Space,
    /// The address of the leaf's first byte. A leaf of accumulators is reported in parts of 8 bytes.
    pub address: u32,
    /// Whether it is written.
    pub is_write: bool,
}

impl Meter {
    /// A meter in a new segment, for states whose memories have the sizes of this one's.
    pub fn new(program: &Program, state: &State) -> Result<Self, Unsupported> {
        let sizes = sizes(state);
        if sizes.iter().any(|&words| words >= 1 << 30) || !sizes[0].is_multiple_of(2) {
            return Err(Unsupported::Memory);
        }
        let journal = |words: usize| Journal::new((4 * words).next_power_of_two().ilog2());
        Ok(Self {
            counts: Counts {
                rows: vec![0; program.chips.len()],
                memory: Journal::new(u32::BITS)?,
                public_values: journal(sizes[1])?,
                accumulators: journal(sizes[2])?,
            },
            doublings: Doublings::default(),
            sizes,
            previous_pc: state.pc,
            saved: (state.pc, *state.registers),
        })
    }

    /// Forgets what has been touched.
    pub fn begin_segment(&mut self) {
        self.counts.memory.begin_segment();
        self.counts.public_values.begin_segment();
        self.counts.accumulators.begin_segment();
    }

    /// Counts rows from zero, and makes `state` the one that [`undo_interval`](Self::undo_interval) restores.
    pub fn begin_interval(&mut self, state: &State) {
        self.saved = (state.pc, *state.registers);
        self.counts.rows.fill(0);
        self.counts.memory.begin_interval();
        self.counts.public_values.begin_interval();
        self.counts.accumulators.begin_interval();
    }

    /// Restores all of the state but its hints. What the interval has touched still counts as touched.
    pub fn undo_interval(&mut self, state: &mut State) {
        (state.pc, *state.registers) = self.saved;
        self.counts.memory.undo_interval(state.memory);
        self.counts.public_values.undo_interval(state.public_values);
        self.counts.accumulators.undo_interval(state.accumulators);
    }

    /// Executes up to `count` instructions of the interval.
    pub fn run(&mut self, code: &Code, state: &mut State, count: u64) -> Result<Ran, Fault> {
        let sizes = sizes(state);
        assert_eq!(sizes, self.sizes, "a meter serves states of one size");
        let mut interpreter = Interpreter {
            program: code.program(),
            state,
            observer: &mut self.counts,
            doublings: &mut self.doublings,
            previous_pc: self.previous_pc,
        };
        // SAFETY: the flags are of a memory of this size, which is a whole number of leaves.
        let ran = interpreter.run(count, |it, left| Ok(unsafe { code.run(it, left) }));
        self.previous_pc = interpreter.previous_pc;
        ran
    }

    /// The rows that the interval adds, each with its AIR.
    pub fn rows<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = (usize, u32)> + 'a {
        let used = zip(&program.chips, &self.counts.rows).filter(|&(_, &rows)| rows > 0);
        used.flat_map(|(chip, &rows)| {
            let air = chip.air.expect("a chip with rows is in the config");
            let rounds = chip
                .rounds
                .map(|(air, each)| (air, rows.saturating_mul(each)));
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
            (Space::Accumulators, &self.counts.accumulators),
        ];
        journals.into_iter().flat_map(move |(space, journal)| {
            journal.touches[first(journal)..]
                .iter()
                .map(move |&touch| Touch {
                    space,
                    address: touch >> LEAF_BITS << LEAF_BITS,
                    is_write: touch & 1 != 0,
                })
        })
    }
}

fn sizes(state: &State) -> [usize; 3] {
    [&state.memory, &state.public_values, &state.accumulators].map(|words| words.len())
}
