//! How compiled code is entered and left, and what the host's registers hold within it.
//!
//! | Register | Holds |
//! |---|---|
//! | `rax`, `rcx` | Scratch |
//! | `rbx` | The guest's registers |
//! | `rbp` | The guest's memory |
//! | `edi` | The instructions left in the budget |
//! | `rsp` | The slots of `emitter` |
//!
//! The others are the mode's.

use std::{mem::offset_of, sync::atomic::AtomicPtr};

use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

use super::emitter::{Emitter, FRAME, Mode};
use crate::interpreter::Interpreter;

/// For a word of the program, the code of the block that begins there, or null.
pub(super) type Entry = AtomicPtr<u8>;

/// What compiled code is given, and gives back.
#[repr(C)]
struct Frame {
    registers: *mut u32,
    memory: *mut u32,
    entries: *const Entry,
    /// What the mode needs.
    own: *mut u8,
    memory_end: usize,
    budget: u32,
    pc: u32,
    /// The pc before `pc`. It is kept up only where `pc` may be no instruction's, and for an instruction that fails.
    previous_pc: u32,
    has_failed: u32,
}

/// How compiled code has ended.
pub(super) struct Exit {
    /// Those of all blocks that it has begun.
    pub instructions: u64,
    /// Whether it has stopped within a block, before the instruction at the pc, which it cannot execute.
    pub has_failed: bool,
}

macro_rules! field {
    ($name:ident) => {
        offset_of!(Frame, $name) as i8
    };
}

impl<M: Mode> Emitter<'_, M> {
    /// Points `rcx` to the mode's part of the frame, within a routine that has pushed so many `bytes`.
    pub(super) fn find_own(&mut self, bytes: i8) {
        dynasm!(self.out
            ; mov rcx, [BYTE rsp + FRAME + 8 + bytes]
            ; mov rcx, [BYTE rcx + field!(own)]
        );
    }

    /// The function that enters a block, and the routines.
    pub(super) fn routines(&mut self) {
        let fail = self.routines.fail;
        let outside = self.out.new_dynamic_label();
        dynasm!(self.out
            ; push rbx; push rbp; push r12; push r13; push r14; push r15
            ; push rdi
            ; push QWORD [BYTE rdi + field!(entries)]
            ; push QWORD [BYTE rdi + field!(pc)]
            ; mov rax, rsi
            ; mov rbx, [BYTE rdi + field!(registers)]
            ; mov rbp, [BYTE rdi + field!(memory)]
            ; mov rcx, [BYTE rdi + field!(own)]
            ; mov edi, [BYTE rdi + field!(budget)]
        );
        M::enter(self);
        dynasm!(self.out
            ; jmp rax
            ; =>outside
            ; pop rax
            ; =>fail
            ; pop rax
            ; mov rax, [BYTE rsp + FRAME]
            ; mov DWORD [BYTE rax + field!(has_failed)], 1
            ; =>self.routines.leave
            ; pop rcx
            ; pop rax
            ; pop rax
            ; mov [BYTE rax + field!(pc)], rcx
            ; mov [BYTE rax + field!(budget)], edi
            ; mov rcx, [BYTE rax + field!(own)]
        );
        M::leave(self);
        dynasm!(self.out; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret);
        M::routines(self);
        for (labels, is_store) in self.routines.touch.into_iter().zip([false, true]) {
            for (label, misalignment) in labels.into_iter().zip([0, 1, 3]) {
                dynasm!(self.out
                    ; =>label
                    ; test al, misalignment
                    ; jnz =>fail
                    ; push rcx
                    ; mov rcx, [BYTE rsp + FRAME + 16]
                    ; cmp rax, [BYTE rcx + field!(memory_end)]
                    ; jae =>outside
                    ; mov rcx, [BYTE rcx + field!(own)]
                );
                M::first_touch(self, is_store);
                dynasm!(self.out; pop rcx; ret);
            }
        }
    }
}

/// Runs blocks from the one at `block` on, up to a `budget` of instructions.
///
/// # Safety
///
/// `text` is one that the emitter made of the interpreter's program. So are `block`, which is that of the pc,
/// and all `entries`, in the same mode. `own` is as that mode needs it, and memory is below 4 GiB.
#[inline(always)]
pub(super) unsafe fn enter<O, T>(
    (text, block, entries): (&[u8], *const u8, &[Entry]),
    interpreter: *mut Interpreter<O>,
    own: *mut T,
    budget: u32,
) -> Exit {
    // SAFETY: the caller lends the interpreter, which the mode's own part may point to as well.
    let Interpreter {
        state, previous_pc, ..
    } = unsafe { &mut *interpreter };
    let mut frame = Frame {
        registers: state.registers.as_mut_ptr(),
        memory: state.memory.as_mut_ptr(),
        entries: entries.as_ptr(),
        own: own.cast(),
        memory_end: size_of_val(state.memory),
        budget,
        pc: state.pc,
        previous_pc: *previous_pc,
        has_failed: 0,
    };
    // SAFETY: a text begins with a function of this type. The rest is the caller's promise.
    unsafe {
        type Enter = unsafe extern "sysv64" fn(*mut Frame, *const u8);
        std::mem::transmute::<*const u8, Enter>(text.as_ptr())(&raw mut frame, block);
    }
    // SAFETY: as above, and the code has returned.
    let interpreter = unsafe { &mut *interpreter };
    let has_failed = frame.has_failed != 0;
    interpreter.state.pc = if has_failed {
        frame.previous_pc
    } else {
        frame.pc
    };
    interpreter.previous_pc = frame.previous_pc;
    Exit {
        instructions: u64::from(budget - frame.budget),
        has_failed,
    }
}
