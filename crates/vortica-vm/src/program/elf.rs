//! From an ELF to OpenVM's executable, by OpenVM's own transpiler.

use std::{ops::Range, path::Path};

use bytesize::ByteSize;
use elf::{
    ElfBytes,
    abi::{EF_RISCV_RVC, EM_RISCV, PF_X, PT_LOAD, SHF_ALLOC, SHF_EXECINSTR},
    endian::LittleEndian,
    file::Class,
    segment::ProgramHeader,
};
use openvm_circuit::arch::instructions::exe::VmExe;
use openvm_sdk_config::TranspilerConfig;
use openvm_transpiler::{FromElf, elf::Elf, openvm_platform::memory::MEM_SIZE};

use super::words::{self, COMPRESSED, Place};
use crate::{
    Config, Error, F,
    error::{TRANSPILE, caught},
    files::{MIB, bad_file},
};

/// OpenVM keeps a map entry for each byte that an ELF loads.
const MAX_IMAGE: u64 = 64 * MIB;
/// The most zeros in an ELF segment that has to stay whole, which no linker makes.
const MAX_KEPT_ZEROS: u64 = MIB;
/// The size of a 32-bit program header, and the places of `p_offset` and `p_memsz` in it.
const HEADER_BYTES: usize = 32;
const OFFSET_AT: usize = 4;
const MEMORY_SIZE_AT: usize = 20;

type Parsed<'a> = ElfBytes<'a, LittleEndian>;

/// The executable, and the addresses of the zeros that it leaves out.
pub(super) fn load(
    bytes: &[u8],
    path: &Path,
    config: &Config,
) -> Result<(VmExe<F>, Vec<Range<u32>>), Error> {
    let incomplete = |cause| {
        bad_file(
            path,
            format!("not a complete 32-bit RISC-V executable ({cause})"),
        )
    };
    let parsed = Parsed::minimal_parse(bytes).map_err(|cause| incomplete(cause.to_string()))?;
    let is_riscv = parsed.ehdr.e_machine == EM_RISCV;
    if is_riscv && parsed.ehdr.class == Class::ELF64 {
        return Err(bad_file(
            path,
            "it is built for RV64, and OpenVM 2.0 runs RV32; build it with -march=rv32im -mabi=ilp32",
        ));
    }
    let is_compressed = is_riscv && parsed.ehdr.e_flags & EF_RISCV_RVC != 0;
    if is_compressed && !parsed.ehdr.e_entry.is_multiple_of(4) {
        return Err(bad_file(path, format!("it starts at {COMPRESSED}")));
    }
    let (trimmed, zeros) = without_zeros(bytes, &parsed, path)?;
    let mut elf = caught(|| Elf::decode(&trimmed, MEM_SIZE as u32)).map_err(incomplete)?;
    if config.vm().rv32i.is_some() {
        (elf.instructions.iter_mut()).for_each(|word| *word = words::quiet(*word));
    }
    let (code, transpiler) = (elf.instructions.clone(), config.vm().transpiler());
    let cause = match caught(|| VmExe::from_elf(elf, transpiler.clone())) {
        Ok(exe) => return Ok((exe, zeros)),
        Err(cause) => cause,
    };
    let is_refused = |word: &u32| caught(|| transpiler.transpile(&[*word])).is_err();
    let Some(index) = code.iter().position(is_refused) else {
        return Err(Error::OpenVm {
            action: TRANSPILE,
            cause,
        });
    };
    let first = loaded(&parsed)
        .filter(|(_, it)| it.p_flags & PF_X != 0)
        .min_by_key(|(_, it)| it.p_vaddr);
    let first = first.expect("the code is from such a segment").1;
    let pc = first.p_vaddr + 4 * index as u64;
    let place = match index == 0 && first.p_offset == 0 {
        true => Place::Header,
        false if is_data(&parsed, pc) => Place::Data,
        false => Place::Code { is_compressed },
    };
    Err(words::explain(code[index], pc as u32, place, config, path))
}

/// The ELF's loaded segments, each with its number among the program headers.
fn loaded<'a>(parsed: &Parsed<'a>) -> impl Iterator<Item = (usize, ProgramHeader)> + Clone + 'a {
    let all: Vec<_> = parsed.segments().into_iter().flatten().collect();
    all.into_iter()
        .enumerate()
        .filter(|(_, it)| it.p_type == PT_LOAD)
}

/// Whether a section that is not code holds `address`.
fn is_data(parsed: &Parsed, address: u64) -> bool {
    let mut sections = parsed.section_headers().into_iter().flatten();
    sections.any(|it| {
        it.sh_flags as u32 & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC
            && address.wrapping_sub(it.sh_addr) < it.sh_size
    })
}

/// A copy of the ELF whose segments end with their contents, and the addresses that they no longer cover. A
/// segment stays whole if that would change what OpenVM makes of it.
///
/// A linker may load the program headers too, which makes them part of the program's commitment. So the
/// segments take their contents from a second, unchanged copy of the file.
fn without_zeros(
    bytes: &[u8],
    parsed: &Parsed,
    path: &Path,
) -> Result<(Vec<u8>, Vec<Range<u32>>), Error> {
    // OpenVM refuses more, and any other class.
    let segments = loaded(parsed).take(if parsed.ehdr.class == Class::ELF32 {
        256
    } else {
        0
    });
    let (mut trimmed, mut left_out, mut size) = (bytes.repeat(2), Vec::new(), 0);
    for (number, segment) in segments.clone() {
        let mut set = |field: usize, value: u32| {
            let at = parsed.ehdr.e_phoff as usize + number * HEADER_BYTES + field;
            trimmed[at..at + 4].copy_from_slice(&value.to_le_bytes());
        };
        set(
            OFFSET_AT,
            (segment.p_offset as u32).saturating_add(bytes.len() as u32),
        );
        let end = |it: &ProgramHeader, length: u64| it.p_vaddr + length.next_multiple_of(4);
        let zeros = end(&segment, segment.p_filesz)..end(&segment, segment.p_memsz);
        // Segments are loaded in the order of their addresses, and executable ones must lie end to end.
        let is_met = segments.clone().any(|(other, it)| {
            let is_overwritten =
                it.p_vaddr <= segment.p_vaddr && zeros.start < end(&it, it.p_filesz);
            let is_later_code =
                it.p_vaddr >= segment.p_vaddr && it.p_flags & segment.p_flags & PF_X != 0;
            other != number && (is_overwritten || is_later_code)
        });
        if !zeros.is_empty()
            && (zeros.end > MEM_SIZE as u64 || is_met && zeros.end - zeros.start > MAX_KEPT_ZEROS)
        {
            return Err(bad_file(
                path,
                format!(
                    "its zeroed data at {:#x} reaches into another segment or beyond memory; it is damaged, or should keep large buffers on the heap",
                    zeros.start
                ),
            ));
        }
        if zeros.is_empty() || is_met {
            size += segment.p_memsz;
            continue;
        }
        set(MEMORY_SIZE_AT, segment.p_filesz as u32);
        left_out.push(zeros.start as u32..zeros.end as u32);
        size += segment.p_filesz;
    }
    if size > MAX_IMAGE {
        let [size, limit] = [size, MAX_IMAGE].map(ByteSize::b);
        let problem = format!(
            "its code and static data take {size}, above the limit of {limit}; it is damaged, or should keep \
             large buffers on the heap"
        );
        return Err(bad_file(path, problem));
    }
    Ok((trimmed, left_out))
}
