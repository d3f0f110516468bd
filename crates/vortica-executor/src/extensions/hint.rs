//! Reading hints, and so input, into memory.

use super::Call;
use crate::{
    Cause,
    interpreter::{Interpreter, NO_REGISTER, address_of},
    observer::Observer,
};

const MAX_WORDS: usize = 1023;

impl<O: Observer> Interpreter<'_, '_, O> {
    /// `b` points to the target, and `a` holds the number of words if it `is_buffer`. Each word has a row.
    pub(super) fn hint(&mut self, call: &Call, is_buffer: bool) -> Result<(), Cause> {
        let [length, pointer, _] = call.registers;
        let (address, words) = (
            self.value(pointer),
            if is_buffer { self.value(length) } else { 1 },
        );
        if !(1..=MAX_WORDS).contains(&(words as usize)) {
            return Err(Cause::HintLength { address, words });
        }
        let target = self.state.words_at(address, words as usize)?;
        let values = &mut [0; MAX_WORDS][..target.len()];
        if !self.state.hints.take(bytemuck::cast_slice_mut(values)) {
            return Err(Cause::HintsExhausted);
        }

        self.put(&[words]);
        self.put_start();
        self.read_registers(&[pointer]);
        if is_buffer {
            self.put(&[address_of(length)]);
            self.read_register(length);
        } else {
            self.put(&[NO_REGISTER, 0]);
            self.observer.tick();
        }
        for (word, &value) in target.clone().zip(&*values) {
            // A later row has the ticks of the first, without its two reads.
            if word != target.start {
                self.observer.tick();
                self.observer.tick();
            }
            self.write_words(word..word + 1, &[value]);
            self.put(&[value]);
        }
        self.observer.commit(call.chip, 0, words)
    }
}
