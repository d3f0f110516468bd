//! Divides a program into basic blocks, and chooses the registers that live in the host's.

use std::{cmp::Reverse, ops::Range};

use crate::{
    Program,
    instruction::{Chip, DISCARD, Instruction, Op},
};

/// Blocks are cut at this length, which bounds what the interpreter takes at the end of an interval.
const MAX_LENGTH: usize = 127;

pub(super) fn ends_block(op: Op) -> bool {
    matches!(op, Op::Jal | Op::Jalr)
        || matches!(op.chip(), Some((Chip::BranchEqual | Chip::BranchLess, _)))
}

pub(super) fn pc_of(program: &Program, index: usize) -> u32 {
    program.pc_base + 4 * index as u32
}

/// The target of a `Jalr` at `index`, if it comes straight from an `Auipc`. That is how functions are called.
pub(super) fn call_target(program: &Program, index: usize) -> Option<u32> {
    let [upper, jump] = program.instructions[index.checked_sub(1)?..=index] else {
        return None;
    };
    let base = pc_of(program, index - 1).wrapping_add(upper.imm);
    (upper.op == Op::Auipc && upper.rd == jump.rs1).then_some(base.wrapping_add(jump.imm) & !1)
}

/// The runs of RV32IM that no jump with a known target enters, and that none leaves before their end. With
/// `has_calls`, each other instruction but a phantom is a block of its own.
pub(super) fn basic_blocks(program: &Program, has_calls: bool) -> Vec<Range<usize>> {
    let mut is_target = vec![false; program.instructions.len()];
    for (index, it) in program.instructions.iter().enumerate() {
        let relative = |offset| pc_of(program, index).wrapping_add(offset);
        let target = match it.op {
            Op::Jalr => call_target(program, index),
            Op::Call => program.calls[it.imm as usize].branch_offset().map(relative),
            op => ends_block(op).then(|| relative(it.imm)),
        };
        if let Some(is_target) = target.and_then(|pc| is_target.get_mut(program.index(pc))) {
            *is_target = true;
        }
    }
    let mut blocks = Vec::<Range<usize>>::new();
    let mut is_open = false;
    for (index, it) in program.instructions.iter().enumerate() {
        let is_rv32im = it.op.chip().is_some();
        match blocks.last_mut() {
            _ if has_calls && it.op == Op::Call && !program.calls[it.imm as usize].is_phantom() => {
                blocks.push(index..index + 1)
            }
            _ if !is_rv32im => {}
            Some(block) if is_open && !is_target[index] && block.len() < MAX_LENGTH => {
                block.end += 1
            }
            _ => blocks.push(index..index + 1),
        }
        is_open = is_rv32im && !ends_block(it.op);
    }
    blocks
}

/// Whether no instruction writes `x0`, as in every transpiled program.
pub(super) fn keeps_zero_register(program: &Program) -> bool {
    program.instructions.iter().all(|it| it.rd != 0)
        && !program.calls.iter().any(|it| it.writes_zero_register())
}

/// The `N` registers that the program names most often, without `x0`.
pub(super) fn busiest_registers<const N: usize>(program: &Program) -> [u8; N] {
    let mut uses = [0u32; DISCARD as usize + 1];
    for &Instruction {
        op, rd, rs1, rs2, ..
    } in &program.instructions
    {
        // A load names its target twice.
        let rs2 = if rs2 == rd && !op.has_immediate_operand() {
            0
        } else {
            rs2
        };
        [rd, rs1, rs2]
            .into_iter()
            .for_each(|it| uses[usize::from(it)] += 1);
    }
    let mut registers: Vec<u8> = (1..32).collect();
    registers.sort_by_key(|&it| Reverse(uses[usize::from(it)]));
    std::array::from_fn(|rank| registers[rank])
}
