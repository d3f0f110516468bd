//! Operands in memory, to which registers point, and the parts of a record that tell of them.

use std::ops::Range;

use super::Call;
use crate::{
    Cause,
    interpreter::{Interpreter, address_of},
    observer::Observer,
    state::Space,
};

impl<O: Observer> Interpreter<'_, '_, O> {
    /// Adds words to the record.
    #[inline(always)]
    pub(super) fn put(&mut self, words: &[u32]) {
        if let Some(draft) = self.observer.draft() {
            draft.extend_from_slice(words);
        }
    }

    /// Adds what memory holds now.
    pub(super) fn put_memory(&mut self, words: Range<usize>) {
        if let Some(draft) = self.observer.draft() {
            draft.extend_from_slice(&self.state.memory[words]);
        }
    }

    pub(super) fn put_zeros(&mut self, count: usize) {
        if let Some(draft) = self.observer.draft() {
            draft.resize(draft.len() + count, 0);
        }
    }

    /// The words of the record so far.
    #[inline(always)]
    pub(super) fn drafted(&mut self) -> usize {
        self.observer.draft().map_or(0, |draft| draft.len())
    }

    /// Adds the pc and the time.
    #[inline(always)]
    pub(super) fn put_start(&mut self) {
        self.put(&[self.state.pc, self.observer.now()]);
    }

    /// Adds the addresses of the `registers`, then their values, and then reads them.
    #[inline(always)]
    pub(super) fn read_registers(&mut self, registers: &[u8]) {
        registers.iter().for_each(|&it| self.put(&[address_of(it)]));
        registers.iter().for_each(|&it| self.put(&[self.value(it)]));
        registers.iter().for_each(|&it| self.read_register(it));
    }

    /// Reads it, and adds the time of the access before.
    #[inline(always)]
    pub(super) fn read_register(&mut self, register: u8) {
        let time = self.observer.register(register);
        self.put(&[time]);
    }

    /// Reads each, and adds the time of the access before.
    #[inline(always)]
    pub(super) fn read_words(&mut self, words: Range<usize>) {
        if let Some(journal) = self.observer.journal() {
            return journal.read_all(words);
        }
        for word in words {
            let time = self.observer.read(word);
            self.put(&[time]);
        }
    }

    /// Writes each, and adds the time of the access before and the old value.
    #[inline(always)]
    pub(super) fn write_words(&mut self, words: Range<usize>, values: &[u32]) {
        self.write_each(words, values, |this, time, old, _| this.put(&[time, old]));
    }

    /// Writes each. Where records are kept, `note` then gets the time of the access before, the old value and
    /// the new one.
    #[inline(always)]
    pub(super) fn write_each(
        &mut self,
        words: Range<usize>,
        values: &[u32],
        mut note: impl FnMut(&mut Self, u32, u32, u32),
    ) {
        if let Some(journal) = self.observer.journal() {
            let target = &mut self.state.memory[words.clone()];
            journal.write_all(words.start, target);
            return target.copy_from_slice(&values[..words.len()]);
        }
        for (word, &value) in words.zip(values) {
            let old = std::mem::replace(&mut self.state.memory[word], value);
            let time = self.observer.write(Space::Memory, word, old);
            note(self, time, old, value);
        }
    }

    /// The `count` words to which a register points.
    #[inline(always)]
    pub(super) fn pointed_to(&self, register: u8, count: usize) -> Result<Range<usize>, Cause> {
        self.state.words_at(self.value(register), count)
    }

    /// A copy of those words, which is no access by itself.
    #[inline(always)]
    pub(super) fn operand<T: bytemuck::Pod>(&self, register: u8) -> Result<T, Cause> {
        let words = self.pointed_to(register, size_of::<T>() / 4)?;
        Ok(bytemuck::pod_read_unaligned(bytemuck::cast_slice(
            &self.state.memory[words],
        )))
    }

    /// Reads the `operands` to which `b` and `c` point, and writes the `result` where `a` points. It returns
    /// where the record's core begins.
    #[inline(always)]
    pub(super) fn read_and_write(
        &mut self,
        call: &Call,
        operands: usize,
        result: &[u32],
    ) -> Result<usize, Cause> {
        let [rd, rs1, rs2] = call.registers;
        let registers: &[u8] = if operands == 1 {
            &[rs1, rd]
        } else {
            &[rs1, rs2, rd]
        };
        let target = self.pointed_to(rd, result.len())?;
        self.put_start();
        self.read_registers(registers);
        for &source in &registers[..operands] {
            self.read_words(self.pointed_to(source, result.len())?);
        }
        self.write_words(target, result);
        Ok(self.drafted())
    }
}
