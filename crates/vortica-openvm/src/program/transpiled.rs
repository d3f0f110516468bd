//! What a large ELF transpiles to, kept in the cache on disk. For a block's guest, OpenVM's transpiler and the
//! hash of its result take a second.

use std::ops::Range;

use openvm_circuit::arch::instructions::exe::VmExe;
use serde::{Deserialize, Serialize};

use super::{elf, hash_of};
use crate::{
    Config, Error, F,
    cache::cached_in,
    checkpoint::{Checkpoint, Stretch, stretches},
    files::MIB,
    wire::{self, Hash},
};

/// A smaller ELF is not worth a file.
const LEAST_CACHED_BYTES: u64 = MIB / 4;

pub(super) struct Transpiled {
    pub exe: VmExe<F>,
    /// The addresses of the zeros that it leaves out.
    pub zeros: Vec<Range<u32>>,
    /// These come with a cached one, which has them almost for nothing.
    pub hash: Option<Hash>,
    pub start: Option<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Without its memory, whose map serde would fill a byte at a time.
    exe: VmExe<F>,
    memory: Vec<Stretch>,
    zeros: Vec<Range<u32>>,
    hash: Hash,
}

impl Transpiled {
    pub fn new(bytes: &[u8], config: &Config) -> Result<Self, Error> {
        elf::load(bytes, config).map(|(exe, zeros)| Self {
            exe,
            zeros,
            hash: None,
            start: None,
        })
    }

    /// Takes a large ELF's executable from the cache, or leaves it there.
    pub fn cached(bytes: &[u8], config: &Config) -> Result<Self, Error> {
        if (bytes.len() as u64) < LEAST_CACHED_BYTES {
            return Self::new(bytes, config);
        }
        let inputs = (wire::hash(bytes), config.vm());
        let make = || Entry::new(elf::load(bytes, config)?);
        cached_in("programs", "transpiled ELF", &inputs, make).map(Entry::unpack)
    }
}

impl Entry {
    fn new((mut exe, zeros): (VmExe<F>, Vec<Range<u32>>)) -> Result<Self, Error> {
        let hash = hash_of(&exe)?;
        let memory = stretches(&std::mem::take(&mut exe.init_memory));
        Ok(Self {
            exe,
            memory,
            zeros,
            hash,
        })
    }

    fn unpack(mut self) -> Transpiled {
        let start = Checkpoint::initial(self.exe.pc_start, &self.memory);
        let bytes = self.memory.into_iter().flat_map(|((space, first), run)| {
            run.into_iter()
                .zip(first..)
                .map(move |(byte, address)| ((space, address), byte))
        });
        self.exe.init_memory = bytes.collect();
        Transpiled {
            exe: self.exe,
            zeros: self.zeros,
            hash: Some(self.hash),
            start: Some(start),
        }
    }
}
