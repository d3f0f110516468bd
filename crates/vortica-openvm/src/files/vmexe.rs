//! Reading a `.vmexe`.
//!
//! The file lists its instructions, each with its place, and then the length of the program. OpenVM's own reader
//! allocates that length before it has seen whether the file bears it out, so the types here mirror the format.

use std::fmt;

use openvm_circuit::arch::instructions::{
    exe::{FnBounds, SparseMemoryImage, VmExe},
    instruction::Instruction,
    program::Program,
};
use serde::{
    Deserialize, Deserializer,
    de::{Error as _, SeqAccess, Visitor},
};

use crate::{Error, F, calls::caught};

/// As many instructions as the tallest trace has rows under OpenVM's parameters.
const MAX_WORDS: usize = 1 << 24;
/// The words without an instruction that a program may have. OpenVM's own transpiler makes none.
const MAX_GAPS: usize = 1 << 16;

/// The fields of a `VmExe`, in its order.
#[derive(Deserialize)]
pub(crate) struct StoredExe {
    code: StoredCode,
    pc_start: u32,
    init_memory: SparseMemoryImage,
    fn_bounds: FnBounds,
}

/// The fields of OpenVM's `Program`, in its order.
#[derive(Deserialize)]
pub struct StoredCode {
    instructions_and_length: (Instructions, u32),
    pc_base: u32,
}

/// Each instruction with the number of its word, in rising order.
struct Instructions(Vec<(Instruction<F>, u32)>);

impl StoredExe {
    /// `None` unless `bytes` are a whole `.vmexe`.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        caught(|| bitcode::deserialize(bytes)).ok()
    }

    pub fn unpack(self) -> Result<VmExe<F>, Error> {
        Ok(VmExe {
            program: self.code.unpack()?,
            pc_start: self.pc_start,
            init_memory: self.init_memory,
            fn_bounds: self.fn_bounds,
        })
    }
}

impl StoredCode {
    /// The code, unless its length is not borne out.
    pub fn unpack(self) -> Result<Program<F>, Error> {
        let (Instructions(instructions), length) = self.instructions_and_length;
        let count = instructions.len();
        let reached = instructions
            .last()
            .map_or(0, |&(_, word)| word as usize + 1);
        if !(reached..=count + MAX_GAPS).contains(&(length as usize)) {
            return Err(Error::BadProgram(format!(
                "it is damaged: it gives the length of its code as {length} words, and has {count} instructions"
            )));
        }
        let mut words = vec![None; length as usize];
        for (instruction, word) in instructions {
            words[word as usize] = Some((instruction, None));
        }
        Ok(Program {
            instructions_and_debug_infos: words,
            pc_base: self.pc_base,
        })
    }
}

impl<'de> Deserialize<'de> for Instructions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

/// The format packs a repeated instruction into nine bits. Numbers that rise do not pack, so the list takes memory
/// in proportion to the file.
impl<'de> Visitor<'de> for Instructions {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of instructions")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        if list.size_hint().is_some_and(|count| count > MAX_WORDS) {
            return Err(A::Error::custom("there are too many instructions"));
        }
        while let Some((instruction, word)) = list.next_element()? {
            if self.0.last().is_some_and(|&(_, before)| before >= word) {
                return Err(A::Error::custom("the instructions are out of order"));
            }
            self.0.push((instruction, word));
        }
        Ok(self)
    }
}
