//! Compiles RV32IM to x86-64 for the first execution.
//!
//! A basic block runs whole or not at all. It takes its length from a budget, and adds its rows to the 16-bit
//! lanes of two vector registers. Whatever is not the start of a block is left to the interpreter.
//!
//! A guest is confined by three things. It reaches memory only at an aligned address whose leaf has a flag in
//! the [`Journal`](crate::journal::Journal), and a leaf gets one only after a check of its bounds. It jumps only
//! through a table of blocks, after a check of the index. And the code is never writable once it is executable.

mod blocks;
mod emitter;
mod frame;
mod instructions;

use std::{iter::zip, sync::Arc};

use memmap2::{Advice, Mmap, MmapMut};

use self::{emitter::Emitter, frame::Frame};
use crate::{Fault, Program, Unsupported, interpreter::Interpreter, meter::Counts};

/// Programs of more words could outgrow the 2 GiB that a jump spans.
const MAX_WORDS: usize = 1 << 23;
const HUGE_PAGE: usize = 2 << 20;

/// A compiled program.
pub struct Code {
    program: Arc<Program>,
    /// It begins with the function that enters a block.
    text: Mmap,
    /// For each word of the program, where in the text its block begins, or 0 if it begins none.
    entries: Vec<u32>,
    assumes_zero_register: bool,
}

impl Code {
    /// Compiles all of it.
    pub fn new(program: Arc<Program>) -> Result<Self, Unsupported> {
        if program.instructions.len() > MAX_WORDS {
            return Err(Unsupported::Addresses);
        }
        let assumes_zero_register = blocks::keeps_zero_register(&program);
        let (bytes, entries) = Emitter::compile(&program, assumes_zero_register);
        let is_large = bytes.len() >= HUGE_PAGE;
        let mut text =
            MmapMut::map_anon(
                bytes
                    .len()
                    .next_multiple_of(if is_large { HUGE_PAGE } else { 1 }),
            )?;
        // A kernel that declines this is only slower.
        let _ = text.advise(Advice::HugePage);
        text[..bytes.len()].copy_from_slice(&bytes);
        Ok(Self {
            text: text.make_exec()?,
            program,
            entries,
            assumes_zero_register,
        })
    }

    /// What was compiled.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Runs whole blocks from the pc on, and returns their instructions: at most `limit`, and none unless a
    /// block begins there.
    ///
    /// # Safety
    ///
    /// The state's memory is a whole number of leaves, below 4 GiB. The journal of memory has a byte for every
    /// 32-bit address's leaf, and flags only on leaves of that memory.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        interpreter: &mut Interpreter<Counts>,
        limit: u64,
    ) -> Result<u64, Fault> {
        let Interpreter {
            state,
            observer: counts,
            ..
        } = interpreter;
        let entry = self
            .entries
            .get(self.program.index(state.pc))
            .map_or(0, |&it| it as usize);
        if entry == 0 || (self.assumes_zero_register && state.registers[0] != 0) {
            return Ok(0);
        }
        // No lane of the row counts can overflow, and an instruction adds at most one entry to each list.
        let (budget, journal) = (limit.min(u16::MAX.into()) as u32, &mut counts.memory);
        journal.touches.reserve(budget as usize);
        journal.overwritten.reserve(budget as usize);
        let mut frame = Frame {
            registers: state.registers.as_mut_ptr(),
            memory: state.memory.as_mut_ptr(),
            flags: journal.flags.as_mut_ptr(),
            touches: journal.touches.spare_capacity_mut().as_mut_ptr().cast(),
            overwritten: journal.overwritten.spare_capacity_mut().as_mut_ptr().cast(),
            memory_end: size_of_val(state.memory) as u32,
            budget,
            pc: state.pc,
            previous_pc: interpreter.previous_pc,
            has_failed: 0,
            rows: [0; 16],
        };
        // SAFETY: the text begins with a function of this type, and a block begins at `entry`. The caller's
        // promise and the room just made keep it within what the frame points to. It moves the ends of both
        // lists over entries that it has written.
        unsafe {
            type Enter = unsafe extern "sysv64" fn(*mut Frame, *const u8);
            let enter = std::mem::transmute::<*const u8, Enter>(self.text.as_ptr());
            enter(&raw mut frame, self.text.as_ptr().add(entry));
            let touches = frame.touches.offset_from_unsigned(journal.touches.as_ptr());
            journal.touches.set_len(touches);
            let overwritten = frame
                .overwritten
                .offset_from_unsigned(journal.overwritten.as_ptr());
            journal.overwritten.set_len(overwritten);
        }
        for (rows, added) in zip(&mut counts.rows, frame.rows) {
            *rows = rows.saturating_add(added.into());
        }
        if frame.has_failed != 0 {
            state.pc = frame.previous_pc;
            let access = self.program.instructions[self.program.index(state.pc)];
            let address = state.registers[usize::from(access.rs1)].wrapping_add(access.imm);
            return Err(Fault {
                pc: state.pc,
                cause: state.bad_access(address, access.op.bytes()),
            });
        }
        (state.pc, interpreter.previous_pc) = (frame.pc, frame.previous_pc);
        Ok(u64::from(budget - frame.budget))
    }
}
