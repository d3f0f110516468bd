//! What an execution works on, and how it stops.

use std::ops::Range;

use crate::Cause;

/// An address space, by OpenVM's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Space {
    Registers = 1,
    Memory = 2,
    PublicValues = 3,
    Accumulators = 4,
}

/// The cells of one deferral circuit: the accumulator of its inputs, and then that of its outputs.
pub const ACCUMULATOR_CELLS: usize = 16;
/// The cells that one access takes.
pub(crate) const BLOCK_CELLS: usize = 4;

/// One call of a deferral circuit that the guest is to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeferredCall {
    /// The circuit's number.
    pub circuit: u32,
    /// The commitment by which the guest names the input.
    pub input_commit: [u32; 8],
    /// The commitment to the output, and then its bytes as a number of two words.
    pub output_key: [u32; 10],
    /// The output, which has an even number of words.
    pub output: Vec<u32>,
    /// The circuit's accumulators before the call.
    pub before: [u32; ACCUMULATOR_CELLS],
    /// The circuit's accumulators after the call.
    pub after: [u32; ACCUMULATOR_CELLS],
}

/// The stream that hint instructions read.
pub trait Hints {
    /// Fills `bytes` from its front, or returns `false` if it has too few.
    fn take(&mut self, bytes: &mut [u8]) -> bool;
}

/// A guest between two instructions.
pub struct State<'a> {
    /// The address of the next instruction.
    pub pc: u32,
    /// `x0` is a register like the others. It stays zero because the transpiler drops writes to it.
    pub registers: &'a mut [u32; 32],
    /// All that pointers may reach.
    pub memory: &'a mut [u32],
    /// What the guest reveals.
    pub public_values: &'a mut [u32],
    /// The accumulators of the deferral circuits. Each cell is a field element, in Montgomery form.
    pub accumulators: &'a mut [u32],
    /// All calls of those circuits that the run has.
    pub deferred: &'a [DeferredCall],
    /// The hints that the guest reads.
    pub hints: &'a mut dyn Hints,
}

/// How far an execution got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ran {
    /// The instructions executed, with the one that stopped the execution.
    pub instructions: u64,
    /// Why the execution stopped early, or `None` if it did not.
    pub stop: Option<Stop>,
}

/// An instruction that leaves the rest to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The guest has ended with this code. The pc stays at that instruction.
    Exit(u32),
    /// The phantom instruction at this pc has its row. Its effect, a print or a new hint, is still owed.
    Phantom(u32),
}

impl State<'_> {
    /// The number of the word that holds the `bytes` at `address`: one, two or four.
    #[inline(always)]
    pub(crate) fn word_at(&self, address: u32, bytes: u32) -> Result<usize, Cause> {
        let word = address as usize / 4;
        if !address.is_multiple_of(bytes) || word >= self.memory.len() {
            return Err(self.bad_access(address, bytes));
        }
        Ok(word)
    }

    /// The numbers of `count` words from `address` on.
    #[inline(always)]
    pub(crate) fn words_at(&self, address: u32, count: usize) -> Result<Range<usize>, Cause> {
        let first = address as usize / 4;
        if !address.is_multiple_of(4) || first + count > self.memory.len() {
            return Err(self.bad_access(address, 4 * count as u32));
        }
        Ok(first..first + count)
    }

    #[cold]
    pub(crate) fn bad_access(&self, address: u32, bytes: u32) -> Cause {
        let alignment = bytes.clamp(1, 4);
        let end = size_of_val(self.memory) as u32;
        if address.is_multiple_of(alignment) {
            Cause::OutsideMemory {
                address,
                bytes,
                end,
            }
        } else {
            Cause::Misaligned { address, alignment }
        }
    }
}
