//! The code of the first execution. A block adds its rows to the 16-bit lanes of two vector registers.
//!
//! An access needs no check of its bounds if its leaf has a flag in the journal, since a leaf gets one only
//! after such a check.
//!
//! | Register | Holds |
//! |---|---|
//! | `rdx` | The flags of memory's leaves |
//! | `rsi` | The end of the list of overwritten words |
//! | `r8` to `r15` | The guest's busiest registers |
//! | `xmm0`, `xmm1` | The rows so far, by chip |

use std::{iter::zip, mem::offset_of, ops::Range, sync::Arc};

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm};
use memmap2::{Mmap, MmapMut};
use once_cell::sync::OnceCell;

use super::{
    blocks::{busiest_registers, keeps_zero_register},
    emitter::{Emitter, Mode, Operand},
    frame::enter,
    instructions::{RAX, RCX},
    regions::Regions,
};
use crate::{
    Fault, Program, Unsupported,
    counts::Counts,
    instruction::{Chip, Instruction, Op},
    interpreter::Interpreter,
    journal::{LEAF_BITS, TOUCHED, WRITTEN},
};

/// Programs of more words could outgrow the 2 GiB that a jump spans.
const MAX_WORDS: usize = 1 << 23;
/// Compiling a region takes about as long as interpreting so many instructions.
const THRESHOLD: u32 = 6_000;
/// The first of the host's registers that hold the guest's.
const FIRST_KEPT: u8 = 8;

/// A program, compiled for a [`Meter`](crate::Meter).
pub struct Code {
    regions: Regions,
    /// The text of all of it, which takes over from those of the regions.
    text: OnceCell<Mmap>,
    mode: Metering,
}

#[repr(C)]
struct Own {
    flags: *mut u8,
    /// The ends of the journal's lists.
    touches: *mut u32,
    overwritten: *mut [u32; 2],
    rows: [u16; 16],
}

macro_rules! own {
    ($name:ident) => {
        offset_of!(Own, $name) as i8
    };
}

impl Code {
    /// Compiles all of it.
    pub fn new(program: Arc<Program>) -> Result<Self, Unsupported> {
        let code = Self::uncompiled(program);
        code.compile()?;
        Ok(code)
    }

    /// Until it is [compiled](Self::compile), meters compile only the regions that they run often, with the same results.
    pub fn uncompiled(program: Arc<Program>) -> Self {
        Self::with_threshold(program, THRESHOLD)
    }

    /// The same, where a region is compiled after `threshold` instructions have been interpreted there.
    pub fn with_threshold(program: Arc<Program>, threshold: u32) -> Self {
        Self {
            mode: Metering {
                kept: busiest_registers(&program),
                assumes_zero_register: keeps_zero_register(&program),
                stores: 0,
            },
            regions: Regions::new(program, threshold),
            text: OnceCell::new(),
        }
    }

    /// Fails at once if the program is too large to compile, or the system gives no executable memory.
    pub fn check_compilable(&self) -> Result<(), Unsupported> {
        MmapMut::map_anon(1)?.make_exec()?;
        if self.program().instructions.len() > MAX_WORDS {
            return Err(Unsupported::Size);
        }
        Ok(())
    }

    /// Compiles all of it, or waits for the thread that does. Meters may be running it meanwhile.
    pub fn compile(&self) -> Result<(), Unsupported> {
        let compile = || {
            self.check_compilable()?;
            Ok(self
                .regions
                .compile(self.mode, 0..self.regions.blocks.len())?)
        };
        self.text.get_or_try_init(compile).map(drop)
    }

    /// What was compiled.
    pub fn program(&self) -> &Program {
        &self.regions.program
    }

    /// Runs whole blocks from the pc on, and returns their instructions: at most `limit`, and none unless a
    /// compiled block begins there.
    ///
    /// # Safety
    ///
    /// The interpreter has this program. Its memory is a whole number of leaves, below 4 GiB. The journal of
    /// memory has a byte for every 32-bit address's leaf, and flags only on leaves of that memory.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        interpreter: &mut Interpreter<Counts>,
        limit: u64,
    ) -> Result<u64, Fault> {
        let word = self.program().index(interpreter.state.pc);
        let of_region = || self.regions.text_at(word, |_| self.mode);
        let Some(text) = self.text.get().or_else(of_region) else {
            return Ok(0);
        };
        let has_zero = !self.mode.assumes_zero_register || interpreter.state.registers[0] == 0;
        let Some(block) = self.regions.block_at(word).filter(|_| has_zero) else {
            return Ok(0);
        };
        // No lane of the row counts can overflow, and an instruction adds at most one entry to each list.
        let budget = limit.min(u16::MAX.into()) as u32;
        let journal = &mut interpreter.observer.memory;
        journal.touches.reserve(budget as usize);
        journal.overwritten.reserve(budget as usize);
        let mut own = Own {
            flags: journal.flags.as_mut_ptr(),
            touches: journal.touches.spare_capacity_mut().as_mut_ptr().cast(),
            overwritten: journal.overwritten.spare_capacity_mut().as_mut_ptr().cast(),
            rows: [0; 16],
        };
        // SAFETY: the caller's promise and the room just made are what this mode needs.
        let executed = unsafe {
            enter(
                (text, block, &self.regions.entries),
                interpreter,
                &mut own,
                budget,
            )
        };
        let Counts {
            rows,
            memory: journal,
            ..
        } = interpreter.observer;
        // SAFETY: the code has moved the ends of both lists over entries that it has written.
        unsafe {
            journal
                .touches
                .set_len(own.touches.offset_from_unsigned(journal.touches.as_ptr()));
            journal.overwritten.set_len(
                own.overwritten
                    .offset_from_unsigned(journal.overwritten.as_ptr()),
            );
        }
        let rows = rows.first_chunk_mut::<{ Chip::COUNT }>();
        for (rows, added) in zip(rows.expect("every program lists these chips"), own.rows) {
            *rows = rows.saturating_add(added.into());
        }
        executed
    }
}

#[derive(Clone, Copy)]
struct Metering {
    /// The guest's registers that live in the host's.
    kept: [u8; 8],
    assumes_zero_register: bool,
    /// The words that the block has added to the list of overwritten ones.
    stores: i32,
}

impl Mode for Metering {
    fn operand(&self, register: u8) -> Operand {
        match self.kept.iter().position(|&it| it == register) {
            Some(place) => Operand::Host(FIRST_KEPT + place as u8),
            None if register == 0 && self.assumes_zero_register => Operand::Constant(0),
            None => Operand::Spilled(4 * register as i8),
        }
    }

    fn enter(Emitter { out, mode, .. }: &mut Emitter<Self>) {
        for (host, guest) in zip(FIRST_KEPT.., mode.kept) {
            dynasm!(out; mov Rd(host), [BYTE rbx + 4 * guest as i8]);
        }
        dynasm!(out
            ; mov rdx, [BYTE rcx + own!(flags)]
            ; mov rsi, [BYTE rcx + own!(overwritten)]
            ; pxor xmm0, xmm0
            ; pxor xmm1, xmm1
        );
    }

    fn leave(Emitter { out, mode, .. }: &mut Emitter<Self>) {
        for (host, guest) in zip(FIRST_KEPT.., mode.kept) {
            dynasm!(out; mov [BYTE rbx + 4 * guest as i8], Rd(host));
        }
        dynasm!(out
            ; mov [BYTE rcx + own!(overwritten)], rsi
            ; movdqu [BYTE rcx + own!(rows)], xmm0
            ; movdqu [BYTE rcx + own!(rows) + 16], xmm1
        );
    }

    fn first_touch(emitter: &mut Emitter<Self>, is_store: bool) {
        let flags = if is_store { TOUCHED | WRITTEN } else { TOUCHED };
        dynasm!(emitter.out
            ; push rax
            ; shr eax, LEAF_BITS as i8
            ; mov BYTE [rdx + rax], flags as i8
            ; lea eax, [rax * 8 + i32::from(flags)]
            ; add QWORD [BYTE rcx + own!(touches)], 4
            ; mov rcx, [BYTE rcx + own!(touches)]
            ; mov [rcx - 4], eax
            ; pop rax
        );
    }

    fn begin_block(emitter: &mut Emitter<Self>, words: Range<usize>, _: DynamicLabel) {
        let mut rows = [0u128; 2];
        for (chip, _) in emitter.program.instructions[words]
            .iter()
            .filter_map(|it| it.op.chip())
        {
            rows[chip as usize / 8] += 1 << (16 * (chip as usize % 8));
        }
        for (register, rows) in (0u8..).zip(rows).filter(|&(_, rows)| rows != 0) {
            let constant = emitter.constant(rows);
            dynasm!(emitter.out; paddw Rx(register), [=>constant]);
        }
    }

    fn before(_: &mut Emitter<Self>, _: Instruction, _: u32) {}

    fn before_access(
        Emitter { out, mode, .. }: &mut Emitter<Self>,
        it: Instruction,
        _: u32,
        touch: DynamicLabel,
        back: DynamicLabel,
    ) {
        dynasm!(out
            ; mov ecx, eax
            ; shr ecx, LEAF_BITS as i8
            ; test BYTE [rdx + rcx], if it.op.is_store() { WRITTEN } else { TOUCHED } as i8
            ; jz =>touch
            ; =>back
        );
        if !it.op.is_store() {
            return;
        }
        let word = if it.op == Op::Sw { RAX } else { RCX };
        if word == RCX {
            dynasm!(out; mov ecx, eax; and ecx, -4);
        }
        match 8 * mode.stores {
            at @ ..128 => dynasm!(out
                ; mov [BYTE rsi + at as i8], Rd(word)
                ; mov ecx, [rbp + Rq(word)]
                ; mov [BYTE rsi + at as i8 + 4], ecx
            ),
            at => dynasm!(out
                ; mov [rsi + at], Rd(word)
                ; mov ecx, [rbp + Rq(word)]
                ; mov [rsi + at + 4], ecx
            ),
        }
        mode.stores += 1;
    }

    fn end_block(Emitter { out, mode, .. }: &mut Emitter<Self>) {
        match std::mem::take(&mut mode.stores) {
            0 => {}
            stores @ ..16 => dynasm!(out; add rsi, BYTE 8 * stores as i8),
            stores => dynasm!(out; add rsi, 8 * stores),
        }
    }
}
