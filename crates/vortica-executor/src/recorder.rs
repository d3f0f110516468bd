//! Executing a segment for the records from which OpenVM's chips make its traces.

use std::{iter::zip, mem::take};

use crate::{
    Arena, Fault, Ran, Recorder, RecordingCode, State, Unsupported,
    instruction::Op,
    interpreter::Interpreter,
    recording::Recording,
    state::{BLOCK_CELLS, Space},
};

/// The time at which every segment begins.
const START: u32 = 1;

/// A word that a segment has accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TouchedWord {
    /// The word's address space.
    pub space: Space,
    /// The address of the word's first byte.
    pub address: u32,
    /// The time of the last access to the word.
    pub time: u32,
    /// The word's value at the end of the segment.
    pub value: u32,
}

impl Recorder {
    /// Begins a segment at `state`.
    pub fn begin(&mut self, code: &RecordingCode, state: &State) -> Result<(), Unsupported> {
        self.clock = START;
        self.previous_pc = state.pc;
        self.registers = [0; 32];
        self.public_values.reset(state.public_values.len())?;
        self.accumulators
            .reset(state.accumulators.len() / BLOCK_CELLS)?;
        self.memory.reset(state.memory.len())?;
        self.memory_words = state.memory.len();
        let lengths = [code.program().instructions.len(), code.blocks().len()];
        for (counts, length) in zip([&mut self.interpreted, &mut self.blocks_entered], lengths) {
            counts.clear();
            counts.resize(length, 0);
        }
        self.draft.clear();
        Ok(())
    }

    /// Executes up to `count` instructions of it. The `arenas` are by AIR. Only dense ones are written by compiled
    /// code, since the CPU chips take far longer over their records than the interpreter does.
    pub fn run(
        &mut self,
        code: &RecordingCode,
        state: &mut State,
        arenas: &mut [Arena],
        count: u64,
    ) -> Result<Ran, Fault> {
        let sizes = (state.memory.len(), code.blocks().len());
        assert_eq!(
            sizes,
            (self.memory_words, self.blocks_entered.len()),
            "the segment was begun with these"
        );
        let may_compile =
            arenas.iter().all(|it| it.columns.is_none()) && self.memory_words < 1 << 30;
        let program = code.program();
        let previous_pc = self.previous_pc;
        let mut chips = program.chips.iter().map(|chip| {
            let arena = chip.air.and_then(|air| arenas.get_mut(air));
            (arena.map(take).unwrap_or_default(), chip.adapter_columns)
        });
        let mut doublings = take(&mut self.doublings);
        let mut recording = Recording {
            rv32im: std::array::from_fn(|_| chips.next().expect("every program lists these chips")),
            others: chips.collect(),
            tables: take(self),
        };
        let mut interpreter = Interpreter {
            program,
            state,
            observer: &mut recording,
            doublings: &mut doublings,
            previous_pc,
        };
        let ran = interpreter.run(count, |it, left| match may_compile {
            // SAFETY: the arenas are dense, and the tables were made for these sizes.
            true => unsafe { code.run(it, left) },
            false => Ok(0),
        });
        let previous_pc = interpreter.previous_pc;
        *self = Self {
            previous_pc,
            doublings,
            ..recording.tables
        };
        for (chip, (left, _)) in zip(
            &program.chips,
            recording.rv32im.into_iter().chain(recording.others),
        ) {
            if let Some(arena) = chip.air.and_then(|air| arenas.get_mut(air)) {
                *arena = left;
            }
        }
        ran
    }

    /// The time after the instructions so far.
    pub fn now(&self) -> u32 {
        self.clock
    }

    /// How often each instruction was executed, with the gaps between them left out.
    pub fn frequencies(&self, code: &RecordingCode) -> Vec<u32> {
        let mut frequencies = self.interpreted.clone();
        for (block, &count) in zip(code.blocks(), &self.blocks_entered).filter(|it| *it.1 > 0) {
            frequencies[block.clone()]
                .iter_mut()
                .for_each(|it| *it += count);
        }
        let mut words = code.program().instructions.iter();
        frequencies.retain(|_| words.next().is_some_and(|it| it.op != Op::Gap));
        frequencies
    }

    /// Each block of accumulators that the segment has accessed: its first cell, the time of the last access, and its values at the end.
    pub fn touched_accumulators<'a>(
        &'a mut self,
        state: &'a State,
    ) -> impl Iterator<Item = (u32, u32, [u32; BLOCK_CELLS])> + 'a {
        let blocks = state.accumulators.as_chunks().0;
        let touched = self.accumulators.touched();
        touched.map(|(block, time)| ((block * BLOCK_CELLS) as u32, time, blocks[block]))
    }

    /// All else that the segment has accessed, by space and address.
    pub fn touched<'a>(&'a mut self, state: &'a State) -> impl Iterator<Item = TouchedWord> + 'a {
        let within = |space, values: &'a [u32]| {
            move |(word, time): (usize, u32)| TouchedWord {
                space,
                address: 4 * word as u32,
                time,
                value: values[word],
            }
        };
        let registers = self
            .registers
            .into_iter()
            .enumerate()
            .filter(|&(_, time)| time != 0);
        registers
            .map(within(Space::Registers, state.registers))
            .chain(
                self.memory
                    .touched()
                    .map(within(Space::Memory, state.memory)),
            )
            .chain(
                self.public_values
                    .touched()
                    .map(within(Space::PublicValues, state.public_values)),
            )
    }
}
