//! Executing a segment for the records from which OpenVM's chips make its traces.

use std::{iter::zip, mem::take};

use crate::{
    Cause, Fault, Ran, RecordingCode, State,
    instruction::{Chip, Op},
    interpreter::Interpreter,
    observer::Observer,
    state::Space,
    timestamps::Timestamps,
};

/// The time at which every segment begins.
const START: u32 = 1;

/// The room for the records of one AIR.
#[derive(Default)]
pub struct Arena<'a> {
    /// What is still free. Each record is taken off its front.
    pub free: &'a mut [u32],
    /// For the CPU chips, the columns of the trace: a record lies at the start of its rows, and its core at
    /// the core's first column. What lies between is left as it is. With `None`, records lie end to end.
    pub columns: Option<usize>,
}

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

/// One thread's tables for recording segments, of any program.
#[derive(Default)]
pub struct Recorder {
    pub(crate) clock: u32,
    previous_pc: u32,
    /// The words of the segment's memory.
    memory_words: usize,
    /// The times of the latest accesses.
    pub(crate) registers: [u32; 32],
    pub(crate) memory: Timestamps,
    public_values: Timestamps,
    /// How often each word of the program was interpreted, and each compiled block entered.
    interpreted: Vec<u32>,
    pub(crate) blocks_entered: Vec<u32>,
    draft: Vec<u32>,
}

impl Recorder {
    /// Begins a segment at `state`.
    pub fn begin(&mut self, code: &RecordingCode, state: &State) {
        (self.clock, self.previous_pc, self.registers) = (START, state.pc, [0; 32]);
        self.memory_words = state.memory.len();
        self.memory.reset(state.memory.len());
        self.public_values.reset(state.public_values.len());
        let lengths = [code.program().instructions.len(), code.blocks().len()];
        for (counts, length) in zip([&mut self.interpreted, &mut self.blocks_entered], lengths) {
            counts.clear();
            counts.resize(length, 0);
        }
        self.draft.clear();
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
        let (program, previous_pc) = (code.program(), self.previous_pc);
        let mut chips = program.chips.iter().map(|chip| {
            let arena = chip.air.and_then(|air| arenas.get_mut(air));
            (arena.map(take).unwrap_or_default(), chip.adapter_columns)
        });
        let mut recording = Recording {
            rv32im: std::array::from_fn(|_| chips.next().expect("every program lists these chips")),
            others: chips.collect(),
            tables: take(self),
        };
        let mut interpreter = Interpreter {
            program,
            state,
            observer: &mut recording,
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

    /// All that the segment has accessed, by space and address.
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
        (registers.map(within(Space::Registers, state.registers)))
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

/// An arena, and the columns of its chip's adapter.
type ChipArena<'a> = (Arena<'a>, usize);

/// A recorder at work. It holds what each step needs by value, which saves following pointers.
pub(crate) struct Recording<'a> {
    pub tables: Recorder,
    pub rv32im: [ChipArena<'a>; Chip::COUNT],
    others: Vec<ChipArena<'a>>,
}

impl Recording<'_> {
    #[inline(always)]
    fn next_time(&mut self) -> u32 {
        let now = self.tables.clock;
        self.tables.clock = now.wrapping_add(1);
        now
    }

    #[inline(always)]
    fn append(
        &mut self,
        chip: usize,
        adapter: &[u32],
        core: &[u32],
        rows: u32,
    ) -> Result<(), Cause> {
        let (arena, adapter_columns) = match chip.checked_sub(Chip::COUNT) {
            None => &mut self.rv32im[chip],
            Some(other) => &mut self.others[other],
        };
        let (length, core_at) = match arena.columns {
            Some(columns) => (columns * rows as usize, *adapter_columns),
            None => (adapter.len() + core.len(), adapter.len()),
        };
        let record = arena.free.split_off_mut(..length).ok_or(Cause::ArenaFull)?;
        record[..adapter.len()].copy_from_slice(adapter);
        record[core_at..][..core.len()].copy_from_slice(core);
        Ok(())
    }
}

impl Observer for Recording<'_> {
    #[inline(always)]
    fn fetch(&mut self, index: usize) {
        self.tables.interpreted[index] += 1;
    }

    #[inline(always)]
    fn now(&self) -> u32 {
        self.tables.clock
    }

    #[inline(always)]
    fn tick(&mut self) {
        self.next_time();
    }

    #[inline(always)]
    fn register(&mut self, number: u8) -> u32 {
        let now = self.next_time();
        std::mem::replace(&mut self.tables.registers[usize::from(number % 32)], now)
    }

    #[inline(always)]
    fn read(&mut self, word: usize) -> u32 {
        let now = self.next_time();
        self.tables.memory.replace(word, now)
    }

    #[inline(always)]
    fn write(&mut self, space: Space, word: usize, _: u32) -> u32 {
        let now = self.next_time();
        match space {
            Space::PublicValues => self.tables.public_values.replace(word, now),
            _ => self.tables.memory.replace(word, now),
        }
    }

    #[inline(always)]
    fn record(&mut self, chip: usize, adapter: &[u32], core: &[u32]) -> Result<(), Cause> {
        self.append(chip, adapter, core, 1)
    }

    #[inline(always)]
    fn draft(&mut self) -> Option<&mut Vec<u32>> {
        Some(&mut self.tables.draft)
    }

    fn commit(&mut self, chip: usize, core: usize, rows: u32) -> Result<(), Cause> {
        let mut draft = take(&mut self.tables.draft);
        let appended = self.append(chip, &draft[..core], &draft[core..], rows);
        draft.clear();
        self.tables.draft = draft;
        appended
    }
}
