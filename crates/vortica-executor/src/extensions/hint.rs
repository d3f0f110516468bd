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
    #[inline(never)]
    pub(super) fn hint(&mut self, call: &Call) -> Result<(), Cause> {
        let is_buffer = matches!(call.kind, Kind::HintBuffer);
        let [length, pointer, _] = call.registers;
        let address = self.value(pointer);
        let words = if is_buffer { self.value(length) } else { 1 };
        if !(1..=MAX_WORDS).contains(&(words as usize)) {
            return Err(Cause::HintLength { address, words });
        }
        // Most hints are one word, for which a long buffer and copies of any length would take most of the time.
        match words {
            1 => self.store_hint(call, &mut [0]),
            _ => self.store_long_hint(call, words as usize),
        }
    }

    #[inline(never)]
    fn store_long_hint(&mut self, call: &Call, words: usize) -> Result<(), Cause> {
        self.store_hint(call, &mut [0; MAX_WORDS][..words])
    }

    /// Takes as many words as `values` has room for.
    #[inline(always)]
    fn store_hint(&mut self, call: &Call, values: &mut [u32]) -> Result<(), Cause> {
        let is_buffer = matches!(call.kind, Kind::HintBuffer);
        let [length, pointer, _] = call.registers;
        let words = values.len() as u32;
        let target = self.pointed_to(pointer, values.len())?;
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
