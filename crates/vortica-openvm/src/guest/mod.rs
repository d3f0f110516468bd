//! A guest that is being executed: its memory, the hints that it reads, and its phantom instructions.

mod budget;
mod copy;
mod hints;
mod phantoms;

use std::{collections::VecDeque, sync::Arc};

use openvm_circuit::system::memory::online::{GuestMemory, LinearMemory};
use openvm_stark_backend::p3_field::PrimeField32;
use vortica_executor::{ACCUMULATOR_CELLS, Cause, Fault, Space, State};
use vortica_failure::Failure;

pub(crate) use self::budget::{Work, go_on};
use self::hints::HintReader;
pub use self::{budget::Budget, copy::GuestCopy, phantoms::Phantoms};
use crate::{Error, F, Input, checkpoint::Position, config::MAX_DEFERRAL_CIRCUITS};

/// All that an instruction can read or change.
pub struct Guest {
    /// Every address space.
    pub memory: GuestMemory,
    /// The rest of the state.
    pub position: Position,
    /// The next hints that it would have computed, as far as an earlier execution has left them.
    pub(crate) known_hints: VecDeque<Arc<[F]>>,
    input: Input,
    pointer_bits: usize,
}

impl Guest {
    pub(crate) fn bytes(&self, space: Space) -> &[u8] {
        self.memory.memory.mem[space as usize].as_slice()
    }

    /// The value of the register whose address is `operand`.
    fn register(&self, operand: F) -> u32 {
        let bytes = &self.bytes(Space::Registers)[operand.as_canonical_u32() as usize..];
        u32::from_le_bytes(*bytes.first_chunk().expect("the operand was checked"))
    }

    /// Calls `execute` with the guest as `vortica-executor` takes it.
    pub fn with_state<R>(&mut self, execute: impl FnOnce(&mut State) -> R) -> R {
        let [_, registers, memory, public_values, others @ ..] = &mut self.memory.memory.mem[..]
        else {
            unreachable!("the config was checked to have these address spaces");
        };
        let [registers, memory, public_values] = [registers, memory, public_values].map(|space| {
            let bytes = space.as_mut_slice();
            let reachable = bytes.len().min(1 << self.pointer_bits) / 4 * 4;
            // An empty space has no aligned address.
            bytemuck::try_cast_slice_mut(&mut bytes[..reachable]).unwrap_or_default()
        });
        let accumulators = others.first_mut().map(|space| space.as_mut_slice());
        let accumulators: &mut [u32] =
            bytemuck::try_cast_slice_mut(accumulators.unwrap_or_default()).unwrap_or_default();
        let used = accumulators
            .len()
            .min(MAX_DEFERRAL_CIRCUITS * ACCUMULATOR_CELLS);
        let mut state = State {
            pc: self.position.pc,
            registers: registers
                .first_chunk_mut()
                .expect("the registers were counted"),
            memory,
            public_values,
            accumulators: &mut accumulators[..used],
            deferred: self.input.children().calls(),
            hints: &mut HintReader {
                input: &self.input,
                position: &mut self.position,
            },
        };
        let result = execute(&mut state);
        self.position.pc = state.pc;
        result
    }
}

impl From<Fault> for Error {
    fn from(Fault { pc, cause }: Fault) -> Self {
        match cause {
            Cause::HintsExhausted => Self::InputExhausted { pc },
            Cause::ArenaFull => {
                Failure::bad_message("a segment's cut", "the segment has more rows than it says")
                    .into()
            }
            Cause::HintLength { words: 1.., .. } => {
                let hint = "a guest that was built for OpenVM 1.x does that";
                Self::guest_fault(pc, format!("{cause}; {hint}"))
            }
            other => Self::guest_fault(pc, other.to_string()),
        }
    }
}
