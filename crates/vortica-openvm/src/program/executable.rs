//! What must hold of a whole executable, whether it comes from an ELF, a `.vmexe` or the SDK.

use itertools::Itertools;
use openvm_circuit::arch::{
    AddressSpaceHostLayout,
    instructions::{exe::VmExe, riscv::RV32_MEMORY_AS},
};
use openvm_sdk_config::TranspilerConfig;
use vortica_executor::Space;

use super::{
    foreign,
    instructions::{self, by_pc},
    words,
};
use crate::{Config, Error, F, calls::caught};

/// Fails unless `exe` can be loaded and proved under `config`.
pub(super) fn check(exe: &VmExe<F>, config: &Config) -> Result<(), Error> {
    instructions::check(&exe.program, config)?;
    if by_pc(&exe.program).next().is_none() {
        return Err(Error::BadProgram("it has no instructions".into()));
    }
    if by_pc(&exe.program).all(|(pc, _)| pc != exe.pc_start) {
        return Err(Error::BadProgram(format!(
            "it starts at pc {:#x}, where it has no instruction",
            exe.pc_start
        )));
    }
    check_memory(exe, config)?;
    check_accumulators(exe, config)
}

/// The initial memory names the deferral circuits that the program's proofs rest on. Those must be the config's.
fn check_accumulators(exe: &VmExe<F>, config: &Config) -> Result<(), Error> {
    let commits = config
        .deferral_circuits()
        .iter()
        .map(|it| it.commit.to_field_le_bytes());
    let expected = (0..).zip(commits.flat_map(|commit| [commit, [0; 32]]).flatten());
    let space = Space::Accumulators as u32;
    let found = exe.init_memory.range((space, 0)..(space + 1, 0));
    let found = found.map(|(&(_, address), &byte)| (address, byte));
    let is_set = |&(_, byte): &(u32, u8)| byte != 0;
    if config.has_deferrals() && !found.filter(is_set).eq(expected.filter(is_set)) {
        return Err(Error::BadProgram(
            "it was transpiled for other deferral circuits than the config's; pass the config that it was made with, or its ELF".into(),
        ));
    }
    Ok(())
}

/// OpenVM loads the initial memory without a test of its address spaces.
fn check_memory(exe: &VmExe<F>, config: &Config) -> Result<(), Error> {
    let memory = &config.system().memory_config;
    let mut rest = exe.init_memory.range(..);
    // The bytes are in order, so the last one of each address space decides.
    while let Some((&(space, address), _)) = rest.next_back() {
        let size = memory.addr_spaces.get(space as usize).map_or(0, |it| {
            it.num_cells.min(1 << memory.pointer_max_bits) * it.layout.size()
        });
        if address as usize >= size {
            return Err(Error::BadProgram(format!(
                "its initial memory has a byte at {address:#x} of address space {space}, which has {size:#x} bytes \
                 under this config; it is damaged, or was built for another config"
            )));
        }
        rest = exe.init_memory.range(..(space, 0));
    }
    Ok(())
}

/// The word of the initial memory at `address`. A transpiled program has its own code there.
pub(super) fn word_at(exe: &VmExe<F>, address: u32) -> u32 {
    let byte = |offset| {
        exe.init_memory
            .get(&(RV32_MEMORY_AS, address.wrapping_add(offset)))
    };
    u32::from_le_bytes([0, 1, 2, 3].map(|offset| byte(offset).copied().unwrap_or(0)))
}

/// Fails if OpenVM's transpiler, elsewhere, has made an instruction of `exe` from a word that is none.
pub(super) fn check_source_words(exe: &VmExe<F>, config: &Config) -> Result<(), Error> {
    let code = &exe.program;
    let transpiler = config.vm().transpiler();
    let from_code = exe
        .init_memory
        .range((RV32_MEMORY_AS, code.pc_base)..(RV32_MEMORY_AS + 1, 0));
    let by_word = from_code.chunk_by(|&(&(_, address), _)| (address - code.pc_base) as usize / 4);
    for (index, bytes) in by_word
        .into_iter()
        .take_while(|(index, _)| *index < code.len())
    {
        let word = bytes.fold(0, |word, (&(_, address), &byte)| {
            word | u32::from(byte) << (address % 4 * 8)
        });
        let Some((instruction, _)) = code.get_instruction_and_debug_info(index) else {
            continue;
        };
        // Memory may also hold data at the addresses of the code, so the word must give this very instruction.
        if words::needs(word).is_none()
            && caught(|| transpiler.transpile(&[word]))
                .is_ok_and(|it| it == [Some(instruction.clone())])
        {
            let pc = code.pc_base + 4 * index as u32;
            return Err(Error::BadProgram(format!(
                "the instruction at pc {pc:#x} was transpiled from the word {word:#010x}, which is {}",
                foreign::describe(word)
            )));
        }
    }
    Ok(())
}
