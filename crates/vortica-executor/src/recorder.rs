//! Executing a segment for the records from which OpenVM's chips make its traces.

use std::{iter::zip, mem::take};

use crate::{
    Cause, Fault, Program, Ran, State,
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
    /// Its address space.
    pub space: Space,
    /// Of its first byte.
    pub address: u32,
    /// Of the last access.
    pub time: u32,
    /// At the end.
    pub value: u32,
}

/// One thread's tables for recording segments, of any program.
#[derive(Default)]
pub struct Recorder {
    clock: u32,
    previous_pc: u32,
    registers: [u32; 32],
    memory: Timestamps,
    public_values: Timestamps,
    /// How often each word of the program was executed.
    frequencies: Vec<u32>,
    draft: Vec<u32>,
}

impl Recorder {
    /// Begins a segment at `state`.
    pub fn begin(&mut self, program: &Program, state: &State) {
        (self.clock, self.previous_pc, self.registers) = (START, state.pc, [0; 32]);
        self.memory.reset(state.memory.len());
        self.public_values.reset(state.public_values.len());
        self.frequencies.clear();
        self.frequencies.resize(program.instructions.len(), 0);
        self.draft.clear();
    }

    /// Executes up to `count` instructions of it. The `arenas` are by AIR.
    pub fn run(
        &mut self,
        program: &Program,
        state: &mut State,
        arenas: &mut [Arena],
        count: u64,
    ) -> Result<Ran, Fault> {
        match arenas.iter().all(|it| it.columns.is_none()) {
            true => self.run_with::<true>(program, state, arenas, count),
            false => self.run_with::<false>(program, state, arenas, count),
        }
    }

    fn run_with<const DENSE: bool>(
        &mut self,
        program: &Program,
        state: &mut State,
        arenas: &mut [Arena],
        count: u64,
    ) -> Result<Ran, Fault> {
        let mut chips = program.chips.iter().map(|chip| {
            let arena = chip.air.and_then(|air| arenas.get_mut(air));
            (arena.map(take).unwrap_or_default(), chip.adapter_columns)
        });
        let mut recording = Recording::<DENSE> {
            rv32im: std::array::from_fn(|_| chips.next().expect("every program lists these chips")),
            others: chips.collect(),
            tables: take(self),
        };
        let ran = recording.run(program, state, count);
        *self = recording.tables;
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
    pub fn frequencies(&self, program: &Program) -> Vec<u32> {
        let defined =
            zip(&self.frequencies, &program.instructions).filter(|(_, it)| it.op != Op::Gap);
        let mut frequencies = Vec::with_capacity(self.frequencies.len());
        frequencies.extend(defined.map(|(count, _)| count));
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
struct Recording<'a, const DENSE: bool> {
    tables: Recorder,
    rv32im: [ChipArena<'a>; Chip::COUNT],
    others: Vec<ChipArena<'a>>,
}

impl<const DENSE: bool> Recording<'_, DENSE> {
    fn run(&mut self, program: &Program, state: &mut State, count: u64) -> Result<Ran, Fault> {
        let (mut left, mut stop) = (count, None);
        while left > 0 && stop.is_none() {
            left = self.run_rv32im(program, state, left)?;
            if left > 0 {
                let previous_pc = self.tables.previous_pc;
                let mut interpreter = Interpreter {
                    program,
                    state,
                    observer: self,
                    previous_pc,
                };
                (stop, left) = (interpreter.step_other()?, left - 1);
                self.tables.previous_pc = interpreter.previous_pc;
            }
        }
        Ok(Ran {
            instructions: count - left,
            stop,
        })
    }

    /// Goes on up to the first instruction outside RV32IM, and returns how many are then `left`.
    #[inline(never)]
    fn run_rv32im(
        &mut self,
        program: &Program,
        state: &mut State,
        mut left: u64,
    ) -> Result<u64, Fault> {
        let previous_pc = self.tables.previous_pc;
        let mut interpreter = Interpreter {
            program,
            state,
            observer: self,
            previous_pc,
        };
        while left > 0 && interpreter.step_rv32im()? {
            left -= 1;
        }
        self.tables.previous_pc = interpreter.previous_pc;
        Ok(left)
    }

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
            Some(columns) if !DENSE => (columns * rows as usize, *adapter_columns),
            _ => (adapter.len() + core.len(), adapter.len()),
        };
        let record = arena.free.split_off_mut(..length).ok_or(Cause::ArenaFull)?;
        record[..adapter.len()].copy_from_slice(adapter);
        record[core_at..][..core.len()].copy_from_slice(core);
        Ok(())
    }
}

impl<const DENSE: bool> Observer for Recording<'_, DENSE> {
    #[inline(always)]
    fn fetch(&mut self, index: usize) {
        self.tables.frequencies[index] += 1;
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
