//! Register allocation for straight-line code.

use std::collections::BTreeSet;

use crate::{chunk::Operand, place::Place, word};

/// A value that lives for more instructions than this leaves the last registers to others.
const SHORT_LIFE: usize = 16;

pub(crate) struct Allocation {
    /// Where each instruction leaves its result, for readers other than the next instruction.
    pub homes: Vec<(Place, u32)>,
    pub registers: u32,
    pub spills: u32,
}

impl Allocation {
    /// `sources` has, for each instruction, the earlier ones whose results it reads.
    pub(crate) fn new(sources: &[[Option<usize>; 2]], max_registers: u32) -> Self {
        let mut last_readers: Vec<usize> = (0..sources.len()).collect();
        for (index, sources) in sources.iter().enumerate() {
            sources
                .iter()
                .flatten()
                .for_each(|&source| last_readers[source] = index);
        }
        let mut registers = Slots::default();
        let mut spills = Slots::default();
        let mut homes: Vec<(Place, u32)> = Vec::with_capacity(sources.len());
        for (index, sources) in sources.iter().enumerate() {
            for &source in sources.iter().flatten() {
                match homes[source] {
                    _ if last_readers[source] != index => {}
                    (Place::Register, slot) => registers.release(slot),
                    (Place::Spill, slot) => spills.release(slot),
                    _ => {}
                }
            }
            let life = last_readers[index] - index;
            let reserved = if life > SHORT_LIFE {
                max_registers / 4
            } else {
                0
            };
            homes.push(if life <= 1 {
                (Place::Previous, 0)
            } else if registers.live() + reserved < max_registers {
                (Place::Register, registers.take())
            } else {
                (Place::Spill, spills.take())
            });
        }
        Self {
            homes,
            registers: registers.count,
            spills: spills.count,
        }
    }

    /// Where the instruction at `reader` finds `operand`.
    pub(crate) fn locate(&self, operand: Operand, reader: usize) -> (Place, u32) {
        match operand {
            Operand::Result(source) if source + 1 == reader => (Place::Previous, 0),
            Operand::Result(source) => self.homes[source],
            Operand::Variable(variable) => (Place::Variable, variable),
            Operand::Public(index) => (Place::Public, index),
            Operand::Constant(value) => (Place::Constant, word(value)),
        }
    }
}

/// Numbered slots, the lowest free one first.
#[derive(Default)]
struct Slots {
    count: u32,
    free: BTreeSet<u32>,
}

impl Slots {
    fn live(&self) -> u32 {
        self.count - self.free.len() as u32
    }

    fn take(&mut self) -> u32 {
        self.free.pop_first().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }

    fn release(&mut self, slot: u32) {
        self.free.insert(slot);
    }
}
