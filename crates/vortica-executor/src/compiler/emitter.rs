//! Lays out a text: the routines, some blocks in the program's order, their rare paths, and their constants.

use std::{collections::HashMap, io, ops::Range};

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, VecAssembler, dynasm, x64::X64Relocation};
use memmap2::{Mmap, MmapMut};

use super::blocks::{ends_block, pc_of};
use crate::{
    Program,
    instruction::{Instruction, Op},
};

const HUGE_PAGE: usize = 2 << 20;

/// The slots on the stack: the frame's fields of these names, and the frame's address.
pub(super) const PC: i8 = 0;
pub(super) const PREVIOUS_PC: i8 = 4;
pub(super) const ENTRIES: i8 = 8;
pub(super) const FRAME: i8 = 16;

/// Code that all blocks share.
#[derive(Clone, Copy)]
pub(super) struct Routines {
    /// Leaves for the pc in its slot.
    pub leave: DynamicLabel,
    /// Leaves from within a routine, before the instruction whose pc is in the slot of the previous one.
    pub fail: DynamicLabel,
    /// The mode's [own](Mode::routines).
    pub own: DynamicLabel,
    /// For loads and for stores, by the logarithm of their bytes: checks the address in `rax`, and does the
    /// mode's [`first_touch`](Mode::first_touch). It fails if the address is bad.
    pub touch: [[DynamicLabel; 3]; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Host(u8),
    /// A guest's register in memory, by its offset.
    Spilled(i8),
    Constant(i32),
}

/// A guest's address, as a host's register plus an offset.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: u8,
    pub offset: i32,
}

/// What compiled code does besides executing. Methods may change the scratch registers.
pub(super) trait Mode: Sized {
    /// Whether instructions outside RV32IM are blocks too.
    const HAS_CALLS: bool = false;

    /// Where a guest's register lives.
    fn operand(&self, register: u8) -> Operand;

    /// Sets up the mode's registers, and stores them back. `rcx` points to its part of the frame.
    fn enter(emitter: &mut Emitter<Self>);
    fn leave(emitter: &mut Emitter<Self>);

    /// Adds a routine of the mode's own.
    fn routines(_: &mut Emitter<Self>) {}

    /// Executes the instruction outside RV32IM at this word, in a mode that [has those](Self::HAS_CALLS).
    fn call(_: &mut Emitter<Self>, _index: usize) {}

    /// Follows the check of an access that has taken its rare path, with `rcx` as above. It keeps `rax` if the mode needs that.
    fn first_touch(emitter: &mut Emitter<Self>, is_store: bool);

    /// Begins the block of these `words`. It may instead jump to `refuse`, and change nothing.
    fn begin_block(emitter: &mut Emitter<Self>, words: Range<usize>, refuse: DynamicLabel);

    /// Comes before an instruction that is no load or store.
    fn before(_: &mut Emitter<Self>, _: Instruction, _pc: u32) {}

    /// Comes before the load or store at this word, and returns its address, which it has found to be aligned and inside memory.
    fn access(emitter: &mut Emitter<Self>, index: usize) -> Address;

    /// Comes after all of the above for a block, and before its jump.
    fn end_block(_: &mut Emitter<Self>) {}
}

/// Code that runs seldom, and so lies apart from the blocks.
pub(super) enum RarePath {
    /// The block at `pc` does not run, and gives its `length` back to the budget.
    Refuse { pc: u32, length: i8 },
    /// A jump to where no block of this text begins.
    Leave { from: u32, to: u32 },
    /// An access that has to be checked in full.
    Touch {
        pc: u32,
        routine: DynamicLabel,
        address: Address,
        back: DynamicLabel,
    },
}

pub(super) struct Emitter<'a, M> {
    pub out: VecAssembler<X64Relocation>,
    pub program: &'a Program,
    pub mode: M,
    pub routines: Routines,
    /// Within the block, for each register an offset at which it is known to give a multiple of 4.
    pub aligned_at: [Option<u32>; 32],
    /// The label of each block, by the word at which it begins, counted from the `first`.
    labels: Vec<Option<DynamicLabel>>,
    first: usize,
    rare_paths: Vec<(DynamicLabel, RarePath)>,
    constants: HashMap<u128, DynamicLabel>,
}

impl<'a, M: Mode> Emitter<'a, M> {
    /// The text of these neighbouring `blocks`, and where in it each begins.
    pub fn compile(
        program: &'a Program,
        blocks: &[Range<usize>],
        mode: M,
    ) -> io::Result<(Mmap, Vec<usize>)> {
        let (first, end) = blocks
            .first()
            .zip(blocks.last())
            .map_or((0, 0), |(first, last)| (first.start, last.end));
        let mut out = VecAssembler::new(0);
        let mut labels = vec![None; end - first];
        blocks
            .iter()
            .for_each(|block| labels[block.start - first] = Some(out.new_dynamic_label()));
        let mut emitter = Self {
            routines: Routines {
                leave: out.new_dynamic_label(),
                fail: out.new_dynamic_label(),
                own: out.new_dynamic_label(),
                touch: [[(); 3]; 2].map(|it| it.map(|()| out.new_dynamic_label())),
            },
            out,
            program,
            mode,
            aligned_at: [None; 32],
            labels,
            first,
            rare_paths: Vec::new(),
            constants: HashMap::new(),
        };
        emitter.routines();
        let offsets = blocks.iter().map(|it| emitter.block(it.clone())).collect();
        emitter.rare_paths();
        dynasm!(emitter.out; .align 64);
        for (value, label) in emitter.constants {
            dynasm!(emitter.out; =>label; .bytes value.to_le_bytes());
        }
        let bytes = emitter
            .out
            .finalize()
            .expect("every label is defined, and within reach");
        let unit = if bytes.len() >= HUGE_PAGE / 4 {
            HUGE_PAGE
        } else {
            1
        };
        let mut text = MmapMut::map_anon(bytes.len().next_multiple_of(unit))?;
        // A kernel that declines this is only slower.
        #[cfg(target_os = "linux")]
        let _ = text.advise(memmap2::Advice::HugePage);
        text[..bytes.len()].copy_from_slice(&bytes);
        Ok((text.make_exec()?, offsets))
    }

    /// Returns where it begins.
    fn block(&mut self, words: Range<usize>) -> usize {
        let pc = pc_of(self.program, words.start);
        let length = words.len() as i8;
        let offset = self.out.offset().0;
        let start = self.label(words.start).expect("every block has a label");
        let refuse = self.rare(RarePath::Refuse { pc, length });
        dynasm!(self.out; =>start; sub edi, BYTE length; jb =>refuse);
        M::begin_block(self, words.clone(), refuse);

        self.aligned_at = [None; 32];
        let last = words.end - 1;
        let it = self.program.instructions[last];
        let last_pc = pc_of(self.program, last);
        (words.start..last).for_each(|index| self.straight(index));
        if ends_block(it.op) {
            M::before(self, it, last_pc);
            M::end_block(self);
            self.jump(last, words.len() > 1);
        } else if it.op == Op::Call {
            M::call(self, last);
        } else {
            self.straight(last);
            M::end_block(self);
        }
        if self.label(words.end).is_none() && !matches!(it.op, Op::Jal | Op::Jalr) {
            self.leave(last_pc, last_pc + 4);
        }
        offset
    }

    fn label(&self, word: usize) -> Option<DynamicLabel> {
        *self.labels.get(word.checked_sub(self.first)?)?
    }

    /// Where a jump at `from` goes to reach `to`.
    pub fn target(&mut self, from: u32, to: u32) -> DynamicLabel {
        self.label(self.program.index(to))
            .unwrap_or_else(|| self.rare(RarePath::Leave { from, to }))
    }

    pub fn rare(&mut self, path: RarePath) -> DynamicLabel {
        let label = self.out.new_dynamic_label();
        self.rare_paths.push((label, path));
        label
    }

    /// Where these 16 bytes lie, aligned.
    pub fn constant(&mut self, value: u128) -> DynamicLabel {
        *self
            .constants
            .entry(value)
            .or_insert_with(|| self.out.new_dynamic_label())
    }

    /// Goes on at the word whose number is in `rax`, and whose pc is in its slot.
    pub fn dispatch(&mut self) {
        dynasm!(self.out
            ; mov rcx, [BYTE rsp + ENTRIES]
            ; mov rax, [rcx + rax * 8]
            ; test rax, rax
            ; jz =>self.routines.leave
            ; jmp rax
        );
    }

    /// Leaves this text, for another one if that has a block at `to`.
    fn leave(&mut self, from: u32, to: u32) {
        dynasm!(self.out
            ; mov DWORD [BYTE rsp + PREVIOUS_PC], from as i32
            ; mov DWORD [BYTE rsp + PC], to as i32
        );
        let word = self.program.index(to);
        if self
            .program
            .instructions
            .get(word)
            .is_some_and(|it| it.op.chip().is_some() || M::HAS_CALLS && it.op == Op::Call)
        {
            dynasm!(self.out; mov eax, word as i32);
            return self.dispatch();
        }
        dynasm!(self.out; jmp =>self.routines.leave);
    }

    fn rare_paths(&mut self) {
        for (label, path) in std::mem::take(&mut self.rare_paths) {
            dynasm!(self.out; =>label);
            match path {
                RarePath::Refuse { pc, length } => dynasm!(self.out
                    ; add edi, BYTE length
                    ; mov DWORD [BYTE rsp + PC], pc as i32
                    ; jmp =>self.routines.leave
                ),
                RarePath::Leave { from, to } => self.leave(from, to),
                RarePath::Touch {
                    pc,
                    routine,
                    address,
                    back,
                } => {
                    displaced!(self.out, address.offset; lea rax, [@ Rq(address.base)]);
                    dynasm!(self.out
                        ; mov DWORD [BYTE rsp + PREVIOUS_PC], pc as i32
                        ; call =>routine
                        ; jmp =>back
                    );
                }
            }
        }
    }
}
