//! The code of the first execution. A block adds its rows to the 16-bit lanes of two vector registers.
//!
//! An access needs no check of its alignment or its bounds if its address has a flag in the journal, since an address gets
//! one only after such a check. An instruction of an extension is a call of the interpreter's function for it, which saves
//! leaving the code and entering it again.
//!
//! | Register | Holds |
//! |---|---|
//! | `rdx` | The flags of memory's addresses |
//! | `rsi` | The end of the list of overwritten words |
//! | `r8` to `r15` | The guest's busiest registers |
//! | `xmm0`, `xmm1` | The rows so far, by chip |
//! | `xmm2` | Scratch |

use std::{
    iter::zip,
    mem::offset_of,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm};
use memmap2::MmapMut;

use super::{
    accesses::Groups,
    blocks::{busiest_registers, keeps_zero_register, pc_of},
    emitter::{Address, Emitter, Mode, Operand, PREVIOUS_PC},
    frame::enter,
    regions::Regions,
};
use crate::{
    Program, Unsupported,
    counts::Counts,
    instruction::Chip,
    interpreter::Interpreter,
    journal::{Journal, LEAF_BITS, leaf_flags},
};

/// Compiling a region takes about as long as interpreting so many instructions.
const THRESHOLD: u32 = 6_000;
/// The first of the host's registers that hold the guest's.
const FIRST_KEPT: u8 = 8;
/// The most instructions that the code runs at a time, so that no lane of the row counts overflows.
const MAX_BUDGET: usize = u16::MAX as usize;

/// A program, compiled for a [`Meter`](crate::Meter).
pub struct Code {
    regions: Regions,
    mode: Metering,
}

#[repr(C)]
struct Own {
    flags: *mut u8,
    /// The ends of the journal's lists.
    touches: *mut u32,
    overwritten: *mut u32,
    rows: [u16; 16],
    /// The [`Interpreter`], for calls.
    interpreter: *mut (),
}

impl Own {
    /// Points to the ends of the journal's lists, with room for all that a budget of RV32IM adds to them.
    #[inline(always)]
    fn borrow_lists(&mut self, journal: &mut Journal) {
        journal.touches.reserve(MAX_BUDGET);
        journal.overwritten.reserve(2 * MAX_BUDGET);
        self.touches = journal.touches.spare_capacity_mut().as_mut_ptr().cast();
        self.overwritten = journal.overwritten.spare_capacity_mut().as_mut_ptr().cast();
    }

    /// # Safety
    ///
    /// The lists were borrowed from this journal, and their ends have moved only over entries that were written.
    #[inline(always)]
    unsafe fn return_lists(&self, journal: &mut Journal) {
        let touches = (&mut journal.touches, self.touches);
        for (list, end) in [touches, (&mut journal.overwritten, self.overwritten)] {
            // SAFETY: the caller's promise.
            unsafe { list.set_len(end.offset_from_unsigned(list.as_ptr())) };
        }
    }
}

/// How a call has ended. The code tells them apart by comparing with the middle one.
#[repr(u32)]
enum Called {
    GoesOn,
    Jumps,
    /// The guest is as it was, so the interpreter can meet the same fault, or the same panic, which must not unwind through
    /// compiled code.
    Fails,
}

/// Executes the call at `pc`, for compiled code.
unsafe extern "sysv64" fn call(own: &mut Own, number: u32, pc: u32) -> Called {
    // SAFETY: the code has been lent this interpreter, and the lists of its journal.
    let interpreter = unsafe {
        let interpreter = &mut *own.interpreter.cast::<Interpreter<Counts>>();
        own.return_lists(&mut interpreter.observer.memory);
        interpreter
    };
    interpreter.state.pc = pc;
    let execute = AssertUnwindSafe(|| interpreter.call(number as usize).is_ok());
    let has_succeeded = catch_unwind(execute).unwrap_or(false);
    own.borrow_lists(&mut interpreter.observer.memory);
    match interpreter.state.pc {
        _ if !has_succeeded => Called::Fails,
        next if next == pc + 4 => Called::GoesOn,
        _ => Called::Jumps,
    }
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
        let mode = || Metering {
            kept: busiest_registers(&program),
            assumes_zero_register: keeps_zero_register(&program),
            groups: Groups::default(),
        };
        let regions = || Regions::new::<Metering>(program.clone(), threshold);
        let (regions, mode) = rayon::join(regions, mode);
        Self { mode, regions }
    }

    /// Fails at once if the system gives no executable memory.
    pub fn check_compilable(&self) -> Result<(), Unsupported> {
        MmapMut::map_anon(1)?.make_exec()?;
        Ok(())
    }

    /// Compiles all of it on half of the cores, since meters may be running it meanwhile. It waits for what others are compiling.
    pub fn compile(&self) -> Result<(), Unsupported> {
        Ok(self
            .regions
            .compile_all(&self.mode, rayon::current_num_threads() / 2)?)
    }

    /// What was compiled.
    pub fn program(&self) -> &Program {
        &self.regions.program
    }

    /// Runs blocks from the pc on, and returns the instructions executed: at most `limit`, and none unless a
    /// compiled block begins there. It stops before any that faults.
    ///
    /// # Safety
    ///
    /// The interpreter has this program. Its memory is a whole number of leaves, below 4 GiB. The journal of
    /// memory is for all 32-bit addresses, and has flags only in that memory.
    #[inline]
    pub(crate) unsafe fn run(&self, interpreter: &mut Interpreter<Counts>, limit: u64) -> u64 {
        let word = self.program().index(interpreter.state.pc);
        let Some(text) = self.regions.text_at(word, |_| self.mode.clone()) else {
            return 0;
        };
        let has_zero = !self.mode.assumes_zero_register || interpreter.state.registers[0] == 0;
        let Some(block) = self.regions.block_at(word).filter(|_| has_zero) else {
            return 0;
        };
        let budget = limit.min(MAX_BUDGET as u64) as u32;
        let journal = &mut interpreter.observer.memory;
        let mut own = Own {
            flags: journal.flags(),
            touches: std::ptr::null_mut(),
            overwritten: std::ptr::null_mut(),
            rows: [0; 16],
            interpreter: std::ptr::null_mut(),
        };
        own.borrow_lists(journal);
        let lent = std::ptr::from_mut(interpreter);
        own.interpreter = lent.cast();
        // SAFETY: the caller's promise and the room in the lists are what this mode needs.
        let mut exit = unsafe {
            enter(
                (text, block, &self.regions.entries),
                lent,
                &raw mut own,
                budget,
            )
        };
        // SAFETY: the code has moved the ends of both lists over entries that it has written.
        unsafe { own.return_lists(&mut interpreter.observer.memory) };
        if exit.has_failed {
            exit.instructions -= self.take_back_rest(interpreter.state.pc, &mut own.rows);
        }
        let rows = interpreter
            .observer
            .rows
            .first_chunk_mut::<{ Chip::COUNT }>();
        for (rows, added) in zip(rows.expect("every program lists these chips"), own.rows) {
            *rows = rows.saturating_add(added.into());
        }
        exit.instructions
    }

    /// Takes the instructions from `pc` to the end of their block off the `rows`, and returns their number.
    #[cold]
    fn take_back_rest(&self, pc: u32, rows: &mut [u16; 16]) -> u64 {
        let word = self.program().index(pc);
        let blocks = &self.regions.blocks;
        let end = blocks[blocks.partition_point(|it| it.end <= word)].end;
        let rest = &self.program().instructions[word..end];
        for (chip, _) in rest.iter().filter_map(|it| it.op.chip()) {
            rows[chip as usize] -= 1;
        }
        rest.len() as u64
    }
}

#[derive(Clone)]
pub(super) struct Metering {
    /// The guest's registers that live in the host's.
    kept: [u8; 8],
    assumes_zero_register: bool,
    pub groups: Groups,
}

impl Mode for Metering {
    const HAS_CALLS: bool = true;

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
            ; movdqu xmm0, [BYTE rcx + own!(rows)]
            ; movdqu xmm1, [BYTE rcx + own!(rows) + 16]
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

    /// Executes the call whose number is in `eax`, and compares what it returns with [`Called::Jumps`].
    fn routines(emitter: &mut Emitter<Self>) {
        dynasm!(emitter.out; =>emitter.routines.own; push rdi);
        emitter.find_own(8);
        Self::leave(emitter);
        dynasm!(emitter.out
            ; mov rdi, rcx
            ; mov esi, eax
            ; mov edx, [BYTE rsp + PREVIOUS_PC + 16]
            ; mov rax, QWORD call as *const () as i64
            ; call rax
            ; pop rdi
        );
        emitter.find_own(0);
        Self::enter(emitter);
        dynasm!(emitter.out; cmp eax, Called::Jumps as i32; ja =>emitter.routines.fail; ret);
    }

    fn call(emitter: &mut Emitter<Self>, index: usize) {
        let pc = pc_of(emitter.program, index);
        let number = emitter.program.instructions[index].imm;
        dynasm!(emitter.out
            ; mov DWORD [BYTE rsp + PREVIOUS_PC], pc as i32
            ; mov eax, number as i32
            ; call =>emitter.routines.own
        );
        if let Some(offset) = emitter.program.calls[number as usize].branch_offset() {
            let target = emitter.target(pc, pc.wrapping_add(offset));
            dynasm!(emitter.out; je =>target);
        }
    }

    fn first_touch(emitter: &mut Emitter<Self>, is_store: bool) {
        let flags = emitter.constant(leaf_flags(is_store).into());
        dynasm!(emitter.out
            ; and eax, -1 << LEAF_BITS
            ; movq xmm2, QWORD [=>flags]
            ; movq QWORD [rdx + rax], xmm2
            ; or eax, is_store.into()
            ; add QWORD [BYTE rcx + own!(touches)], 4
            ; mov rcx, [BYTE rcx + own!(touches)]
            ; mov [rcx - 4], eax
        );
    }

    fn begin_block(emitter: &mut Emitter<Self>, words: Range<usize>, _: DynamicLabel) {
        emitter.mode.groups = Groups::of_block(&words);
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

    fn access(emitter: &mut Emitter<Self>, index: usize) -> Address {
        emitter.journaled_address(index)
    }
}
