//! What an ELF loads, if it is one that OpenVM can run. Each refusal names the rule and the address.

use std::ops::Range;

use bytesize::ByteSize;
use elf::{
    ElfBytes,
    abi::{
        EF_RISCV_RVC, EI_CLASS, EI_DATA, ELFCLASS64, ELFDATA2MSB, EM_RISCV, ET_DYN, ET_EXEC,
        ET_REL, PF_X, PT_INTERP, PT_LOAD,
    },
    endian::LittleEndian,
    segment::ProgramHeader,
    to_str::e_machine_to_human_str,
};
use itertools::Itertools;
use openvm_transpiler::openvm_platform::memory::MEM_SIZE;

use super::foreign::COMPRESSED;
use crate::files::MIB;

/// OpenVM keeps a map entry for each byte that an ELF loads.
const MAX_IMAGE: u64 = 64 * MIB;
/// The most zeros that may lie over another segment's contents, which no linker does.
const MAX_STORED_ZEROS: u32 = MIB as u32;
/// OpenVM's limit on the program headers.
const MAX_HEADERS: usize = 256;
const TARGET: &str = "build it with -march=rv32im -mabi=ilp32";

pub(super) type Parsed<'a> = ElfBytes<'a, LittleEndian>;

/// A segment that is loaded. OpenVM loads whole words, so its contents are followed by zeros up to one.
pub(super) struct Segment<'a> {
    pub address: u32,
    pub contents: &'a [u8],
    /// Where those lie in the file.
    pub offset: u64,
    pub is_code: bool,
    /// The addresses of the zeros after its last word.
    pub zeros: Range<u32>,
    /// Whether those replace the contents of a segment that is loaded before it.
    pub zeros_overwrite: bool,
}

impl Segment<'_> {
    /// Each word of its contents, with its address.
    pub fn words(&self) -> impl Iterator<Item = (u32, u32)> {
        let words = self.contents.chunks(4).map(|bytes| {
            let mut word = [0; 4];
            word[..bytes.len()].copy_from_slice(bytes);
            u32::from_le_bytes(word)
        });
        (self.address..).step_by(4).zip(words)
    }
}

/// Whether the ELF says that it may have compressed instructions.
pub(super) fn is_compressed(parsed: &Parsed) -> bool {
    parsed.ehdr.e_flags & EF_RISCV_RVC != 0
}

/// Parses an executable for RV32. The error is what is wrong with the file.
pub(super) fn parse(bytes: &[u8]) -> Result<Parsed<'_>, String> {
    if bytes.get(EI_DATA) == Some(&ELFDATA2MSB) {
        return Err(format!(
            "it is big-endian, and OpenVM runs little-endian RV32; {TARGET}"
        ));
    }
    let parsed = Parsed::minimal_parse(bytes).map_err(|cause| {
        format!(
            "it is cut short or damaged: the ELF's headers do not fit its {} bytes ({cause})",
            bytes.len()
        )
    })?;
    let header = &parsed.ehdr;
    if header.e_machine != EM_RISCV {
        let machine = e_machine_to_human_str(header.e_machine).unwrap_or("an unknown processor");
        return Err(format!(
            "it is built for {machine}, and a guest must be RISC-V; {TARGET}"
        ));
    }
    if bytes[EI_CLASS] == ELFCLASS64 {
        return Err(format!(
            "it is built for RV64, and OpenVM 2.0 runs RV32; {TARGET}"
        ));
    }
    let is_dynamic = parsed
        .segments()
        .into_iter()
        .flatten()
        .any(|it| it.p_type == PT_INTERP);
    match header.e_type {
        ET_EXEC if !is_dynamic => Ok(parsed),
        ET_EXEC | ET_DYN => Err(
            "it is position-independent or linked dynamically, and OpenVM runs only static executables; link it with -static -no-pie".into(),
        ),
        ET_REL => Err("it is an object file, and OpenVM runs only executables; link it".into()),
        other => Err(format!("it is an ELF of the type {other}, and OpenVM runs only executables")),
    }
}

/// The segments in the order of their addresses, which is the order in which OpenVM loads them.
pub(super) fn load<'a>(bytes: &'a [u8], parsed: &Parsed) -> Result<Vec<Segment<'a>>, String> {
    let headers = parsed.segments().into_iter().flatten().collect_vec();
    if headers.len() > MAX_HEADERS {
        return Err(format!(
            "it has {} program headers, and OpenVM allows {MAX_HEADERS}",
            headers.len()
        ));
    }
    let loaded = headers.into_iter().filter(|it| it.p_type == PT_LOAD);
    let loaded = loaded.sorted_by_key(|it| it.p_vaddr).collect_vec();
    let size: u64 = loaded.iter().map(|it| it.p_filesz).sum();
    if size > MAX_IMAGE {
        let [size, limit] = [size, MAX_IMAGE].map(ByteSize::b);
        return Err(format!(
            "its code and static data take {size}, above the limit of {limit}; it is damaged, or should keep \
             large buffers on the heap"
        ));
    }
    let segments = loaded.iter().map(|it| segment(bytes, it, &loaded));
    let segments: Vec<_> = segments.collect::<Result<_, _>>()?;
    check_code(&loaded, parsed)?;
    Ok(segments)
}

fn segment<'a>(
    bytes: &'a [u8],
    header: &ProgramHeader,
    all: &[ProgramHeader],
) -> Result<Segment<'a>, String> {
    let &ProgramHeader {
        p_vaddr: address,
        p_offset: offset,
        p_filesz: stored,
        p_memsz: size,
        ..
    } = header;
    if !address.is_multiple_of(4) {
        return Err(format!(
            "its segment at {address:#x} does not start at a multiple of 4, as OpenVM demands; align it in the linker script"
        ));
    }
    if stored > size {
        return Err(format!(
            "it is damaged: its segment at {address:#x} stores {stored} bytes, and has room for {size}"
        ));
    }
    let contents = match stored {
        0 => Some(&[][..]),
        _ => bytes.get(offset as usize..(offset + stored) as usize),
    };
    let contents = contents.ok_or_else(|| {
        format!(
            "it is cut short: its segment at {address:#x} ends at byte {} of the file, which has {}",
            offset + stored,
            bytes.len()
        )
    })?;
    let end = |it: &ProgramHeader, length: u64| it.p_vaddr + length.next_multiple_of(4);
    let zeros = end(header, stored)..end(header, size);
    if size > 0 && zeros.end > MEM_SIZE as u64 {
        return Err(format!(
            "its segment at {address:#x} ends at {:#x}, beyond memory, which ends at {MEM_SIZE:#x}; link it at a \
             lower address, such as -Wl,-Ttext=0x200800, and keep large buffers on the heap",
            address + size
        ));
    }
    let zeros_overwrite = !zeros.is_empty()
        && all
            .iter()
            .any(|it| it.p_vaddr <= address && zeros.start < end(it, it.p_filesz));
    let zeros = zeros.start as u32..zeros.end as u32;
    if zeros_overwrite && zeros.end - zeros.start > MAX_STORED_ZEROS {
        return Err(format!(
            "it is damaged: its zeroed data at {:#x} reaches into another segment",
            zeros.start
        ));
    }
    Ok(Segment {
        address: address as u32,
        contents,
        offset,
        is_code: header.p_flags & PF_X != 0,
        zeros,
        zeros_overwrite,
    })
}

/// OpenVM joins the contents of the executable segments into one list of instructions.
fn check_code(loaded: &[ProgramHeader], parsed: &Parsed) -> Result<(), String> {
    let code = loaded
        .iter()
        .filter(|it| it.p_flags & PF_X != 0)
        .collect_vec();
    for (first, next) in code.iter().tuple_windows() {
        let end = first.p_vaddr + first.p_filesz;
        if end != next.p_vaddr || first.p_filesz != first.p_memsz {
            return Err(format!(
                "its code ends at {end:#x} and goes on at {:#x}, and OpenVM needs the executable segments to lie \
                 end to end; link all code into one",
                next.p_vaddr
            ));
        }
    }
    let (Some(first), Some(last)) = (code.first(), code.last()) else {
        return Err("it has no executable segment".into());
    };
    let start = first.p_vaddr;
    let end = last.p_vaddr + last.p_filesz;
    match parsed.ehdr.e_entry {
        entry if entry.is_multiple_of(4) && (start..end).contains(&entry) => Ok(()),
        entry if entry % 4 == 2 && is_compressed(parsed) => Err(format!(
            "it starts at {entry:#x}, in the middle of a word and so after {COMPRESSED}"
        )),
        entry => Err(format!(
            "its entry point, {entry:#x}, is no word of its code, which lies from {start:#x} to {end:#x}; give it a \
             global _start, or name another with -Wl,-e"
        )),
    }
}
