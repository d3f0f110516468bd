//! Keccak's permutation and absorption, and SHA-2's compression.

use bytemuck::{Pod, cast_slice};

use super::Call;
use crate::{
    Cause,
    interpreter::{Interpreter, address_of},
    observer::Observer,
};

/// The words that Keccak-256 absorbs at a time.
const RATE: usize = 34;

impl<O: Observer> Interpreter<'_, '_, O> {
    /// Permutes the state to which `a` points.
    pub(super) fn keccak_f(&mut self, call: &Call) -> Result<(), Cause> {
        let pointer = call.registers[0];
        let before: [u64; 25] = self.operand(pointer)?;
        let mut after = before;
        keccak::f1600(&mut after);

        self.put_start();
        self.read_registers(&[pointer]);
        let state = self.pointed_to(pointer, 50)?;
        self.write_each(state, cast_slice(&after), |this, time, _, _| {
            this.put(&[time])
        });
        self.put(cast_slice(&before));
        self.observer.commit(call.chip, 0, 1)
    }

    /// Adds the bytes to which `b` points to those to which `a` points. `c` holds their number.
    pub(super) fn xor_in(&mut self, call: &Call) -> Result<(), Cause> {
        let [buffer, input, bytes] = call.registers.map(|it| self.value(it));
        let count = bytes as usize / 4;
        if !bytes.is_multiple_of(4) || count > RATE {
            return Err(Cause::AbsorbLength {
                address: input,
                bytes,
            });
        }
        // The AIR bounds a pointer even if nothing is read through it.
        let words_at = |address: u32| match count {
            0 if u64::from(address) >> self.program.pointer_bits == 0 => Ok(0..0),
            0 => Err(self.state.bad_access(address, 0)),
            _ => self.state.words_at(address, count),
        };
        let buffer = words_at(buffer)?;
        let input = words_at(input)?;
        let mut sum = [0; RATE];
        let [x, y] = [&buffer, &input].map(|words| &self.state.memory[words.clone()]);
        for (sum, (x, y)) in sum.iter_mut().zip(x.iter().zip(y)) {
            *sum = x ^ y;
        }

        self.put_start();
        self.put(&call.registers.map(address_of));
        self.put(&call.registers.map(|it| self.value(it)));
        for words in [&buffer, &input] {
            self.put_memory(words.clone());
            self.put_zeros(RATE - count);
        }
        call.registers.iter().for_each(|&it| self.read_register(it));
        let times = self.drafted();
        for words in [&buffer, &input] {
            self.read_words(words.clone());
            self.put_zeros(RATE - count);
        }
        // The buffer is read first, and recorded second.
        if let Some(draft) = self.observer.draft() {
            draft[times..].rotate_left(RATE);
        }
        self.write_words(buffer, &sum);
        self.put_zeros(2 * (RATE - count));
        self.observer.commit(call.chip, 0, 1)
    }

    pub(super) fn sha256(&mut self, call: &Call) -> Result<(), Cause> {
        self.compress(call, 0, |state, block: [u8; 64]| {
            sha2::compress256(state, &[block.into()])
        })
    }

    pub(super) fn sha512(&mut self, call: &Call) -> Result<(), Cause> {
        self.compress(call, 1, |state, block: [u8; 128]| {
            sha2::compress512(state, &[block.into()])
        })
    }

    /// `a` points to the new state, `b` to the old one and `c` to the block.
    fn compress<S: Pod, B: Pod>(
        &mut self,
        call: &Call,
        variant: u32,
        compress: impl FnOnce(&mut S, B),
    ) -> Result<(), Cause> {
        let [new, old, block] = call.registers;
        let mut state = [self.operand::<S>(old)?];
        compress(&mut state[0], self.operand(block)?);
        let state: &[u32] = cast_slice(&state);
        let new = self.pointed_to(new, state.len())?;
        let old = self.pointed_to(old, state.len())?;
        let block = self.pointed_to(block, size_of::<B>() / 4)?;

        self.put(&[variant]);
        self.put_start();
        self.read_registers(&call.registers);
        self.put_memory(block.clone());
        self.put_memory(old.clone());
        self.put(state);
        self.read_words(block);
        self.read_words(old);
        self.write_words(new, state);
        self.observer.commit(call.chip, 0, 1)
    }
}
