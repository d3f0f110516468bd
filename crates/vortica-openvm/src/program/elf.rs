//! From an ELF to OpenVM's executable. Its words are judged here, and translated by OpenVM's own transpiler.

use std::ops::Range;

use elf::abi::{SHF_ALLOC, SHF_EXECINSTR};
use openvm_circuit::arch::instructions::{
    exe::{SparseMemoryImage, VmExe},
    program::Program,
    riscv::RV32_MEMORY_AS,
};
use openvm_sdk_config::TranspilerConfig;

use super::{
    foreign::{self, COMPRESSED, MOVE_DATA},
    segments::{self, Parsed, Segment},
    words,
};
use crate::{Config, Error, F, Step, calls::attempt};

/// The executable, and the addresses of the zeros that it leaves out.
pub(super) fn load(bytes: &[u8], config: &Config) -> Result<(VmExe<F>, Vec<Range<u32>>), Error> {
    let parsed = segments::parse(bytes).map_err(Error::BadProgram)?;
    let segments = segments::load(bytes, &parsed).map_err(Error::BadProgram)?;
    let code_segments = || segments.iter().filter(|it| it.is_code);
    let mut code = Vec::new();
    for segment in code_segments() {
        for (pc, word) in segment.words() {
            let Some(needs) = words::needs(word) else {
                let what = describe(word, pc, segment, &parsed);
                return Err(Error::BadProgram(format!(
                    "the word {word:#010x} at pc {pc:#x} is {what}"
                )));
            };
            needs.check(config, pc)?;
            code.push(words::quiet(word));
        }
    }
    let transpiler = config.vm().transpiler();
    let instructions = attempt(Step::Transpile, || transpiler.transpile(&code))?;
    let mut memory = initial_memory(&segments);
    attempt(Step::Transpile, || {
        transpiler.modify_initial_memory(&mut memory)
    })?;

    let first_pc = code_segments().next().map_or(0, |it| it.address);
    let exe = VmExe::new(Program::new_without_debug_infos_with_option(
        &instructions,
        first_pc,
    ))
    .with_pc_start(parsed.ehdr.e_entry as u32)
    .with_init_memory(memory);
    let left_out = segments
        .iter()
        .filter(|it| !it.zeros_overwrite && !it.zeros.is_empty());
    Ok((exe, left_out.map(|it| it.zeros.clone()).collect()))
}

/// A later segment replaces an earlier one. Zeros that replace nothing are left out, since all memory starts so.
fn initial_memory(segments: &[Segment]) -> SparseMemoryImage {
    let bytes = segments.iter().flat_map(|segment| {
        let contents = segment
            .words()
            .flat_map(|(address, word)| (address..).zip(word.to_le_bytes()));
        let zeros = segment.zeros_overwrite.then(|| segment.zeros.clone());
        contents.chain(zeros.into_iter().flatten().map(|address| (address, 0)))
    });
    bytes
        .map(|(address, byte)| ((RV32_MEMORY_AS, address), byte))
        .collect()
}

/// What the `word` at `pc` is, which is no instruction. The ELF's headers and sections tell more than its bits.
fn describe(word: u32, pc: u32, segment: &Segment, parsed: &Parsed) -> String {
    if segment.offset == 0 && pc == segment.address {
        return "the ELF's own header, which the linker has put into the executable segment; link with \
                -Wl,-n,-Ttext=0x200800, or with a script that gives the code a segment of its own"
            .into();
    }
    if let Some(section) = data_section_at(pc, parsed) {
        return format!("data of the section {section:?}, not an instruction; {MOVE_DATA}");
    }
    if word == 0 {
        let zeros = segment
            .words()
            .skip_while(|it| it.0 < pc)
            .take_while(|it| it.1 == 0);
        let last = zeros.last().map_or(pc, |it| it.0) + 3;
        return format!(
            "padding: the zeros up to {last:#x} are what a linker puts before code that is aligned. OpenVM decodes \
             every word of an executable segment, and zero is no instruction; align code to 4 bytes only, or have \
             the linker script fill with nop, as in `.text : {{ *(.text*) }} =0x13000000`"
        );
    }
    if word & 3 != 3 && segments::is_compressed(parsed) {
        return COMPRESSED.into();
    }
    foreign::describe(word)
}

/// The name of the section that holds `address`, if that is not code.
fn data_section_at<'a>(address: u32, parsed: &Parsed<'a>) -> Option<&'a str> {
    let (sections, names) = parsed.section_headers_with_strtab().ok()?;
    let section = sections?.iter().find(|it| {
        it.sh_flags as u32 & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC
            && u64::from(address).wrapping_sub(it.sh_addr) < it.sh_size
    })?;
    names?.get(section.sh_name as usize).ok()
}
