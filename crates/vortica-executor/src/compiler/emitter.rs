//! Lays out the text: the routines, the blocks in the program's order, the rare paths, and the constants.

use std::{collections::HashMap, ops::Range};

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, VecAssembler, dynasm, x64::X64Relocation};

use super::{
    blocks::{basic_blocks, busiest_registers, ends_block, pc_of},
    frame::{KEPT, PC, PREVIOUS_PC, Routines},
};
use crate::{Program, instruction::Op};

/// Code that runs seldom, and so lies apart from the blocks.
pub(super) enum RarePath {
    /// The budget does not cover the block at `pc`, which has taken its `length` from it.
    OutOfBudget { pc: u32, length: i8 },
    /// A jump to where no block begins.
    Leave { from: u32, to: u32 },
    /// An access that is misaligned, or to a leaf without the flags that it needs.
    Touch {
        pc: u32,
        routine: DynamicLabel,
        back: DynamicLabel,
    },
}

pub(super) struct Emitter<'a> {
    pub out: VecAssembler<X64Relocation>,
    pub program: &'a Program,
    pub routines: Routines,
    /// The guest's registers that live in the host's.
    pub kept: [u8; KEPT],
    pub assumes_zero_register: bool,
    /// For each word, the distance from here to its block, or to the routine that leaves.
    pub jump_table: DynamicLabel,
    /// Within the block: the words that it has added to the list of overwritten ones, and for each register
    /// an offset at which it is known to give a multiple of 4.
    pub stores: i32,
    pub aligned_at: [Option<u32>; 32],
    /// By the word at which a block begins.
    labels: Vec<Option<DynamicLabel>>,
    rare_paths: Vec<(DynamicLabel, RarePath)>,
    row_counts: HashMap<u128, DynamicLabel>,
}

impl<'a> Emitter<'a> {
    /// The text, and for each word where its block begins in that, or 0.
    pub fn compile(program: &'a Program, assumes_zero_register: bool) -> (Vec<u8>, Vec<u32>) {
        let (blocks, words) = (basic_blocks(program), program.instructions.len());
        let mut out = VecAssembler::new(0);
        let mut labels = vec![None; words];
        (blocks.iter()).for_each(|block| labels[block.start] = Some(out.new_dynamic_label()));
        let mut emitter = Self {
            routines: Routines {
                leave: out.new_dynamic_label(),
                touch: [[(); 3]; 2].map(|it| it.map(|()| out.new_dynamic_label())),
            },
            jump_table: out.new_dynamic_label(),
            out,
            program,
            kept: busiest_registers(program),
            assumes_zero_register,
            stores: 0,
            aligned_at: [None; 32],
            labels,
            rare_paths: Vec::new(),
            row_counts: HashMap::new(),
        };
        emitter.routines();
        let mut entries = vec![0; words];
        for block in blocks {
            entries[block.start] = emitter.out.offset().0 as u32;
            emitter.block(block);
        }
        emitter.rare_paths();
        emitter.constants(&entries);
        let text = emitter.out.finalize();
        (
            text.expect("every label is defined, and within reach"),
            entries,
        )
    }

    fn block(&mut self, words: Range<usize>) {
        let (pc, length) = (pc_of(self.program, words.start), words.len() as i8);
        let start = self.labels[words.start].expect("every block has a label");
        let out_of_budget = self.rare(RarePath::OutOfBudget { pc, length });
        dynasm!(self.out; =>start; sub edi, BYTE length; jb =>out_of_budget);

        let instructions = &self.program.instructions[words.clone()];
        let mut rows = [0u128; 2];
        for (chip, _) in instructions.iter().filter_map(|it| it.op.chip()) {
            rows[chip as usize / 8] += 1 << (16 * (chip as usize % 8));
        }
        for (register, rows) in (0u8..).zip(rows).filter(|&(_, rows)| rows != 0) {
            let constant =
                *(self.row_counts.entry(rows)).or_insert_with(|| self.out.new_dynamic_label());
            dynasm!(self.out; paddw Rx(register), [=>constant]);
        }

        self.aligned_at = [None; 32];
        let (last, op) = (words.end - 1, instructions[instructions.len() - 1].op);
        let straight = words.start..words.end - usize::from(ends_block(op));
        straight.for_each(|index| self.straight(index));
        match std::mem::take(&mut self.stores) {
            0 => {}
            stores @ ..16 => dynasm!(self.out; add rsi, BYTE 8 * stores as i8),
            stores => dynasm!(self.out; add rsi, 8 * stores),
        }
        if ends_block(op) {
            self.jump(last, words.len() > 1);
        }
        let block_follows = self.labels.get(words.end).is_some_and(Option::is_some);
        if !block_follows && !matches!(op, Op::Jal | Op::Jalr) {
            self.leave(pc_of(self.program, last), pc_of(self.program, words.end));
        }
    }

    /// Where a jump at `from` goes to reach `to`.
    pub fn target(&mut self, from: u32, to: u32) -> DynamicLabel {
        let block = self.labels.get(self.program.index(to)).copied().flatten();
        block.unwrap_or_else(|| self.rare(RarePath::Leave { from, to }))
    }

    pub fn rare(&mut self, path: RarePath) -> DynamicLabel {
        let label = self.out.new_dynamic_label();
        self.rare_paths.push((label, path));
        label
    }

    fn leave(&mut self, from: u32, to: u32) {
        dynasm!(self.out
            ; mov DWORD [BYTE rsp + PREVIOUS_PC], from as i32
            ; mov DWORD [BYTE rsp + PC], to as i32
            ; jmp =>self.routines.leave
        );
    }

    fn rare_paths(&mut self) {
        for (label, path) in std::mem::take(&mut self.rare_paths) {
            dynasm!(self.out; =>label);
            match path {
                RarePath::OutOfBudget { pc, length } => dynasm!(self.out
                    ; add edi, BYTE length
                    ; mov DWORD [BYTE rsp + PC], pc as i32
                    ; jmp =>self.routines.leave
                ),
                RarePath::Leave { from, to } => self.leave(from, to),
                RarePath::Touch { pc, routine, back } => dynasm!(self.out
                    ; mov DWORD [BYTE rsp + PREVIOUS_PC], pc as i32
                    ; call =>routine
                    ; jmp =>back
                ),
            }
        }
    }

    fn constants(&mut self, entries: &[u32]) {
        let leave = self.out.offset().0 as i32;
        dynasm!(self.out; jmp =>self.routines.leave; .align 64);
        for (rows, &label) in &self.row_counts {
            dynasm!(self.out; =>label; .bytes rows.to_le_bytes());
        }
        let table = self.out.offset().0 as i32;
        dynasm!(self.out; =>self.jump_table);
        for &entry in entries {
            (self.out).push_i32(if entry == 0 { leave } else { entry as i32 } - table);
        }
    }
}
