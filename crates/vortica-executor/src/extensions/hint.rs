//! Reading hints, and so input, into memory.

use super::Call;
use crate::{
    Cause,
    calls::Kind,
    interpreter::{Interpreter, NO_REGISTER, address_of},
    observer::Observer,
};

const MAX_WORDS: usize = 1023;

impl<O: Observer> Interpreter<'_, '_, O> {
    /// `b` points to the target, and `a` holds the number of words if the call is for a buffer. Each word has a row.
    pub(super) fn hint(&mut self, call: &Call) -> Result<(), Cause> {
        let is_buffer = matches!(call.kind, Kind::HintBuffer);
        let [length, pointer, _] = call.registers;
        let address = self.value(pointer);
        let words = if is_buffer { self.value(length) } else { 1 };
        if !(1..=MAX_WORDS).contains(&(words as usize)) {
            return Err(Cause::HintLength { address, words });
        }
        let target = self.state.words_at(address, words as usize)?;
        // Most hints are one word, for which clearing the long buffer would take most of the time.
        let values = match target.len() {
            1 => &mut [0][..],
            words => &mut [0; MAX_WORDS][..words],
        };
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
        let mut later_rows = words;
        self.write_each(target, values, |this, time, old, value| {
            this.put(&[time, old, value]);
            // A later row has the ticks of the first, without its two reads.
            later_rows -= 1;
            if later_rows > 0 {
                this.observer.tick();
                this.observer.tick();
            }
        });
        self.observer.commit(call.chip, 0, words)
    }
}
