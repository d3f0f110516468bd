//! The meter's code for loads and stores.
//!
//! A block's accesses through one value of a register form a group. Before the first of them, the code tests the journal's flags
//! for all, and saves all that they overwrite. Neighbours share that work, as in copies and in the frames of
//! functions.

use std::ops::Range;

use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

use super::{
    blocks::pc_of,
    emitter::{Address, Emitter, RarePath},
    instructions::RCX,
    metering::Metering,
};
use crate::{
    instruction::Instruction,
    journal::{LEAF_BITS, LONGEST_RUN_BITS, flag},
};

/// The block under way.
#[derive(Clone, Default)]
pub(super) struct Groups {
    end: usize,
    /// The accesses whose group has been prepared, with a bit for each distance from the end.
    prepared: u128,
}

impl Groups {
    pub fn of_block(words: &Range<usize>) -> Self {
        Self {
            end: words.end,
            prepared: 0,
        }
    }

    /// The group that begins with the access at `index`, or nothing if that is in an earlier one.
    fn take(&mut self, instructions: &[Instruction], index: usize) -> Vec<Instruction> {
        let bit = |at: usize| 1 << (self.end - 1 - at);
        let mut group = Vec::new();
        if self.prepared & bit(index) != 0 {
            return group;
        }
        let base = instructions[index].rs1;
        for (at, &it) in (index..).zip(&instructions[index..self.end]) {
            if it.op.is_access() && it.rs1 == base {
                group.push(it);
                self.prepared |= bit(at);
            }
            if it.rd == base {
                break;
            }
        }
        group
    }
}

/// Leaves out of ascending `offsets` each that is aligned if its neighbours are, and that lies in the `span` of bytes of one of
/// them, wherever those spans begin.
fn covering(offsets: &[i32], bytes: u32, span: i32) -> impl Iterator<Item = i32> {
    let mut latest: Option<i32> = None;
    (0..offsets.len()).filter_map(move |at| {
        let offset = offsets[at];
        let is_covered = latest.zip(offsets.get(at + 1)).is_some_and(|(low, high)| {
            high - low <= span && (offset - low).unsigned_abs().is_multiple_of(bytes)
        });
        (!is_covered).then(|| *latest.insert(offset))
    })
}

impl Emitter<'_, Metering> {
    /// The address of the access at `index`, which is then known to be aligned and inside memory.
    pub(super) fn journaled_address(&mut self, index: usize) -> Address {
        let it = self.program.instructions[index];
        let base = self.in_host(it.rs1, RCX);
        let mut group = self.mode.groups.take(&self.program.instructions, index);
        // Stores come first, since a leaf that is written counts as read.
        group.sort_unstable_by_key(|it| (!it.op.is_store(), it.op.bytes(), it.imm as i32));
        let kind = |it: &Instruction| (it.op.is_store(), it.op.bytes());
        for alike in group.chunk_by(|a, b| kind(a) == kind(b)) {
            let (is_store, bytes) = kind(&alike[0]);
            let mut offsets: Vec<_> = alike.iter().map(|it| it.imm as i32).collect();
            offsets.dedup();
            for offset in covering(&offsets, bytes, 1 << LEAF_BITS) {
                self.test_flag(index, Address { base, offset }, bytes, is_store);
            }
            match bytes {
                _ if !is_store => {}
                4 => self.save_words(base, &offsets),
                _ => self.save_parts_of_words(base, &offsets),
            }
        }
        Address {
            base,
            offset: it.imm as i32,
        }
    }

    /// A sum that wraps around finds no flag, and so is left to the interpreter like a bad address.
    fn test_flag(&mut self, index: usize, address: Address, bytes: u32, is_store: bool) {
        let back = self.out.new_dynamic_label();
        let touch = self.rare(RarePath::Touch {
            pc: pc_of(self.program, index),
            routine: self.routines.touch[usize::from(is_store)][bytes.ilog2() as usize],
            address,
            back,
        });
        let flag = flag(bytes, is_store) as i8;
        displaced!(self.out, address.offset; test BYTE [@ rdx + Rq(address.base)], flag);
        dynasm!(self.out; jz =>touch; =>back);
    }

    fn save_words(&mut self, base: u8, offsets: &[i32]) {
        let mut saved = 0;
        for mut run in offsets.chunk_by(|a, b| a + 4 == *b) {
            while !run.is_empty() {
                let bits = run.len().ilog2().min(LONGEST_RUN_BITS);
                for part in (0..4 << bits).step_by(16) {
                    let (from, to) = (run[0] + part, saved + part);
                    match bits {
                        0 => {
                            displaced!(self.out, from; mov eax, [@ rbp + Rq(base)]);
                            displaced!(self.out, to; mov [@ rsi], eax);
                        }
                        1 => {
                            displaced!(self.out, from; mov rax, [@ rbp + Rq(base)]);
                            displaced!(self.out, to; mov [@ rsi], rax);
                        }
                        _ => {
                            displaced!(self.out, from; movups xmm2, [@ rbp + Rq(base)]);
                            displaced!(self.out, to; movups [@ rsi], xmm2);
                        }
                    }
                }
                saved += 4 << bits;
                displaced!(self.out, run[0] + bits as i32; lea eax, [@ Rq(base)]);
                displaced!(self.out, saved; mov [@ rsi], eax);
                saved += 4;
                run = &run[1 << bits..];
            }
        }
        displaced!(self.out, saved; lea rsi, [@ rsi]);
    }

    fn save_parts_of_words(&mut self, base: u8, offsets: &[i32]) {
        let mut saved = 0;
        for offset in covering(offsets, 1, 4) {
            displaced!(self.out, offset; lea eax, [@ Rq(base)]);
            dynasm!(self.out; and eax, BYTE -4);
            displaced!(self.out, saved + 4; mov [@ rsi], eax);
            dynasm!(self.out; mov eax, [rbp + rax]);
            displaced!(self.out, saved; mov [@ rsi], eax);
            saved += 8;
        }
        displaced!(self.out, saved; lea rsi, [@ rsi]);
    }
}
