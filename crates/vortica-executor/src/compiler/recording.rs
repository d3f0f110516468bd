//! The recorder's code. It is three times as long as the meter's, so only [the regions that run often](super::regions) get any.

use std::{iter::zip, ops::Range, sync::Arc};

use super::{
    frame::enter,
    records::{Own, Records},
    regions::Regions,
};
use crate::{Fault, Program, interpreter::Interpreter, recording::Recording};

/// A program for any number of [`Recorder`](crate::Recorder)s, which share what they compile.
pub struct RecordingCode(Regions);

impl RecordingCode {
    /// Compiling a region takes about as long as interpreting so many instructions.
    pub const THRESHOLD: u32 = 16_384;

    /// Code that compiles a region after interpreting `threshold` instructions there.
    pub fn new(program: Arc<Program>, threshold: u32) -> Self {
        Self(Regions::new::<Records>(program, threshold))
    }

    /// What is compiled.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// Runs whole blocks from the pc on, and returns their instructions: at most `limit`, and none unless a
    /// compiled block begins there.
    ///
    /// # Safety
    ///
    /// The interpreter has this program, and dense arenas. Its recorder has begun a segment of this program, with
    /// memory of this size, which is below 4 GiB.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        interpreter: &mut Interpreter<Recording>,
        limit: u64,
    ) -> Result<u64, Fault> {
        let word = self.program().index(interpreter.state.pc);
        let text = self.0.text_at(word, Records::from_block);
        let Some((text, block)) = text.and_then(|text| Some((text, self.0.block_at(word)?))) else {
            return Ok(0);
        };

        let Recording { tables, rv32im, .. } = &mut *interpreter.observer;
        let mut own = Own {
            register_times: tables.registers,
            arenas: rv32im
                .each_mut()
                .map(|(arena, _)| arena.free.as_mut_ptr_range()),
            memory_times: tables.memory.as_raw(),
            blocks_entered: tables.blocks_entered.as_mut_ptr(),
            memory_end: size_of_val(interpreter.state.memory) as u32,
            clock: tables.clock,
        };
        let budget = limit.min(u32::MAX.into()) as u32;
        // SAFETY: the tables have the sizes that the caller has promised, and each arena its own bounds.
        let exit = unsafe {
            enter(
                (text, block, &self.0.entries),
                interpreter,
                &mut own,
                budget,
            )
        };
        let Recording { tables, rv32im, .. } = &mut *interpreter.observer;
        tables.registers = own.register_times;
        tables.clock = own.clock;
        tables.memory.set_used(own.memory_times.used);
        for ((arena, _), left) in zip(rv32im, own.arenas) {
            let used = (left.start.addr() - arena.free.as_ptr().addr()) / 4;
            arena.free = &mut std::mem::take(&mut arena.free)[used..];
        }
        if !exit.has_failed {
            return Ok(exit.instructions);
        }
        let state = &interpreter.state;
        let access = self.program().instructions[self.program().index(state.pc)];
        let address = interpreter.value(access.rs1).wrapping_add(access.imm);
        Err(Fault {
            pc: state.pc,
            cause: state.bad_access(address, access.op.bytes()),
        })
    }

    /// The words of each block, in the order of the recorder's counts.
    pub(crate) fn blocks(&self) -> &[Range<usize>] {
        &self.0.blocks
    }
}
