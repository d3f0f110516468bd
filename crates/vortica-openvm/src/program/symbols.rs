//! The names of an ELF's functions, to say where a guest has failed.

use elf::{
    ElfBytes,
    abi::{STT_FUNC, STT_NOTYPE},
    endian::LittleEndian,
    string_table::StringTable,
};

/// More of a name would only bury the message.
const LONGEST_NAME: usize = 200;

#[derive(Default)]
pub(super) struct Symbols {
    /// The address, the size and the place in `names` of each. A label of an assembler has the size 0.
    functions: Vec<(u32, u32, u32)>,
    names: Vec<u8>,
}

impl Symbols {
    /// The symbols of an ELF. There are none if it is stripped, or if its tables are damaged.
    pub fn read(bytes: &[u8]) -> Self {
        let read = || {
            let elf = ElfBytes::<LittleEndian>::minimal_parse(bytes).ok()?;
            let (symbols, names) = elf.symbol_table().ok()??;
            // Mapping symbols and local labels name no function.
            let is_named = |at: u32| {
                names
                    .get_raw(at as usize)
                    .is_ok_and(|it| !matches!(it, [] | [b'$' | b'.', ..]))
            };
            let functions = symbols.iter().filter(|it| {
                matches!(it.st_symtype(), STT_FUNC | STT_NOTYPE)
                    && !it.is_undefined()
                    && is_named(it.st_name)
            });
            let sections = elf.section_headers()?;
            let table = sections
                .iter()
                .find(|it| it.sh_type == elf::abi::SHT_SYMTAB)?;
            let (names, _) = elf
                .section_data(&sections.get(table.sh_link as usize).ok()?)
                .ok()?;
            Some(Self {
                functions: functions
                    .map(|it| (it.st_value as u32, it.st_size as u32, it.st_name))
                    .collect(),
                names: names.to_vec(),
            })
        };
        read().unwrap_or_default()
    }

    /// The function that holds `pc`, or else the last label before it.
    pub fn function_at(&self, pc: u32) -> Option<String> {
        let candidates = self
            .functions
            .iter()
            .filter(|&&(start, size, _)| start <= pc && (size == 0 || pc - start < size));
        let &(.., name) = candidates.max_by_key(|&&(start, size, _)| (size > 0, start))?;
        let name = StringTable::new(&self.names).get(name as usize).ok()?;
        Some(
            format!("{:#}", rustc_demangle::demangle(name))
                .chars()
                .take(LONGEST_NAME)
                .collect(),
        )
    }
}
