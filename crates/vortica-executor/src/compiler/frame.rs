//! How compiled code is entered and left, and what the host's registers hold within it.
//!
//! | Register | Holds |
//! |---|---|
//! | `rax`, `rcx` | Scratch. In a load or store, `rax` is the guest's address |
//! | `rbx` | The guest's registers |
//! | `rbp` | The guest's memory |
//! | `edi` | The instructions left in the budget |
//! | `rsp` | The slots of `emitter` |
//!
//! The others are the mode's.

use std::{mem::offset_of, sync::atomic::AtomicPtr};

use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

use super::emitter::{Emitter, FRAME, Mode};
use crate::{Fault, interpreter::Interpreter};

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
    memory_end: u32,
    budget: u32,
    pc: u32,
    /// The pc before `pc`. It is kept up only where `pc` may be no instruction's, and for an access that fails.
    previous_pc: u32,
    has_failed: u32,
}

macro_rules! field {
    ($name:ident) => {
        offset_of!(Frame, $name) as i8
    };
}

impl<M: Mode> Emitter<'_, M> {
    /// The function that enters a block, and the routines.
    pub(super) fn routines(&mut self) {
        let fail = self.out.new_dynamic_label();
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
        for (labels, is_store) in self.routines.touch.into_iter().zip([false, true]) {
            for (label, misalignment) in labels.into_iter().zip([0, 1, 3]) {
                dynasm!(self.out
                    ; =>label
                    ; test al, misalignment
                    ; jnz =>fail
                    ; mov rcx, [BYTE rsp + FRAME + 8]
                    ; cmp eax, [BYTE rcx + field!(memory_end)]
                    ; jae =>fail
                    ; mov rcx, [BYTE rcx + field!(own)]
                );
                M::first_touch(self, is_store);
                dynasm!(self.out; ret);
            }
        }
    }
}

/// Runs whole blocks from the one at `block` on, and returns their instructions, at most `budget`.
///
/// # Safety
///
/// `text` is one that the emitter made of the interpreter's program. So are `block`, which is that of the pc,
/// and all `entries`, in the same mode. `own` is as that mode needs it, and memory is below 4 GiB.
#[inline(always)]
pub(super) unsafe fn enter<O, T>(
    (text, block, entries): (&[u8], *const u8, &[Entry]),
    interpreter: &mut Interpreter<O>,
    own: &mut T,
    budget: u32,
) -> Result<u64, Fault> {
    let program = interpreter.program;
    let state = &mut *interpreter.state;
    let mut frame = Frame {
        registers: state.registers.as_mut_ptr(),
        memory: state.memory.as_mut_ptr(),
        entries: entries.as_ptr(),
        own: std::ptr::from_mut(own).cast(),
        memory_end: size_of_val(state.memory) as u32,
        budget,
        pc: state.pc,
        previous_pc: interpreter.previous_pc,
        has_failed: 0,
    };
    // SAFETY: a text begins with a function of this type. The rest is the caller's promise.
    unsafe {
        type Enter = unsafe extern "sysv64" fn(*mut Frame, *const u8);
        std::mem::transmute::<*const u8, Enter>(text.as_ptr())(&raw mut frame, block);
    }
    if frame.has_failed != 0 {
        state.pc = frame.previous_pc;
        let access = program.instructions[program.index(state.pc)];
        let address = state.registers[usize::from(access.rs1)].wrapping_add(access.imm);
        return Err(Fault {
            pc: state.pc,
            cause: state.bad_access(address, access.op.bytes()),
        });
    }
    state.pc = frame.pc;
    interpreter.previous_pc = frame.previous_pc;
    Ok(u64::from(budget - frame.budget))
}
