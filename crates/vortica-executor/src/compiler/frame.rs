//! How compiled code is entered and left, and what the host's registers hold within it.
//!
//! | Register | Holds |
//! |---|---|
//! | `rax`, `rcx` | Scratch. In a load or store, `rax` is the guest's address |
//! | `rbx` | The guest's registers |
//! | `rbp` | The guest's memory |
//! | `rdx` | The flags of its leaves |
//! | `rsi` | The end of the list of overwritten words |
//! | `edi` | The instructions left in the budget |
//! | `r8` to `r15` | The guest's busiest registers |
//! | `xmm0`, `xmm1` | The rows so far, by chip |
//! | `rsp` | The slots below |

use std::mem::offset_of;

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm};

use super::emitter::Emitter;
use crate::journal::{LEAF_BITS, TOUCHED, WRITTEN};

/// The first of the host's registers that hold the guest's, and their number.
pub(super) const FIRST_KEPT: u8 = 8;
pub(super) const KEPT: usize = 8;

/// The slots on the stack: two words that go to the frame's fields of those names, and the frame's address.
pub(super) const PC: i8 = 0;
pub(super) const PREVIOUS_PC: i8 = 4;
const FRAME: i8 = 8;

/// What compiled code is given, and gives back.
#[repr(C)]
pub(super) struct Frame {
    pub registers: *mut u32,
    pub memory: *mut u32,
    pub flags: *mut u8,
    /// The ends of the journal's lists.
    pub touches: *mut u32,
    pub overwritten: *mut [u32; 2],
    pub memory_end: u32,
    pub budget: u32,
    pub pc: u32,
    /// It is kept up only where `pc` may be no instruction's, and for an access that fails.
    pub previous_pc: u32,
    pub has_failed: u32,
    pub rows: [u16; 16],
}

macro_rules! field {
    ($name:ident) => {
        offset_of!(Frame, $name) as i8
    };
}

/// Code that all blocks share.
#[derive(Clone, Copy)]
pub(super) struct Routines {
    /// Leaves for the pc in its slot.
    pub leave: DynamicLabel,
    /// For loads and for stores, by the logarithm of their bytes: checks the address in `eax`, and raises its
    /// leaf's flags. It changes only `rcx`, or does not return.
    pub touch: [[DynamicLabel; 3]; 2],
}

impl Emitter<'_> {
    /// The function that enters a block, and the routines.
    pub(super) fn routines(&mut self) {
        let kept = (FIRST_KEPT..).zip(self.kept.map(|guest| 4 * guest as i8));
        let (out, leave) = (&mut self.out, self.routines.leave);
        let fail = out.new_dynamic_label();
        dynasm!(out
            ; push rbx; push rbp; push r12; push r13; push r14; push r15
            ; push rdi
            ; push QWORD [BYTE rdi + field!(pc)]
            ; mov rax, rsi
            ; mov rbx, [BYTE rdi + field!(registers)]
            ; mov rbp, [BYTE rdi + field!(memory)]
            ; mov rdx, [BYTE rdi + field!(flags)]
            ; mov rsi, [BYTE rdi + field!(overwritten)]
            ; mov edi, [BYTE rdi + field!(budget)]
            ; pxor xmm0, xmm0
            ; pxor xmm1, xmm1
        );
        for (host, guest) in kept.clone() {
            dynasm!(out; mov Rd(host), [BYTE rbx + guest]);
        }
        dynasm!(out
            ; jmp rax
            ; =>fail
            ; pop rax
            ; mov rax, [BYTE rsp + FRAME]
            ; mov DWORD [BYTE rax + field!(has_failed)], 1
            ; =>leave
        );
        for (host, guest) in kept {
            dynasm!(out; mov [BYTE rbx + guest], Rd(host));
        }
        dynasm!(out
            ; pop rcx
            ; pop rax
            ; mov [BYTE rax + field!(pc)], rcx
            ; mov [BYTE rax + field!(overwritten)], rsi
            ; mov [BYTE rax + field!(budget)], edi
            ; movdqu [BYTE rax + field!(rows)], xmm0
            ; movdqu [BYTE rax + field!(rows) + 16], xmm1
            ; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx
            ; ret
        );
        for (labels, flags) in self
            .routines
            .touch
            .into_iter()
            .zip([TOUCHED, TOUCHED | WRITTEN])
        {
            for (label, misalignment) in labels.into_iter().zip([0, 1, 3]) {
                dynasm!(out
                    ; =>label
                    ; test al, misalignment
                    ; jnz =>fail
                    ; mov rcx, [BYTE rsp + FRAME + 8]
                    ; cmp eax, [BYTE rcx + field!(memory_end)]
                    ; jae =>fail
                    ; push rax
                    ; shr eax, LEAF_BITS as i8
                    ; mov BYTE [rdx + rax], flags as i8
                    ; lea eax, [rax * 8 + i32::from(flags)]
                    ; add QWORD [BYTE rcx + field!(touches)], 4
                    ; mov rcx, [BYTE rcx + field!(touches)]
                    ; mov [rcx - 4], eax
                    ; pop rax
                    ; ret
                );
            }
        }
    }
}
