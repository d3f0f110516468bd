//! Why a guest cannot go on, and why a program cannot be run here.

use std::io;

/// A step that no proof can contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at pc {pc:#x}, {cause}")]
pub struct Fault {
    /// The address of the instruction at fault.
    pub pc: u32,
    /// What is wrong with it.
    pub cause: Cause,
}

/// What an instruction did wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Cause {
    #[error("it goes on to address {target:#x}, where there is no instruction")]
    NoInstruction { target: u32 },
    #[error("it accesses address {address:#x}, which is not a multiple of {alignment}")]
    Misaligned { address: u32, alignment: u32 },
    #[error("it accesses {bytes} bytes at address {address:#x}, and memory ends at {end:#x}")]
    OutsideMemory { address: u32, bytes: u32, end: u32 },
    #[error(
        "it reveals a value at offset {address:#x}, and the config has {end} bytes of public values"
    )]
    OutsidePublicValues { address: u32, end: u32 },
    #[error("it reads more input or hints than there are")]
    HintsExhausted,
    #[error("it reads {words} words of hints to address {address:#x}, and 1 to 1023 are allowed")]
    HintLength { address: u32, words: u32 },
    #[error(
        "it absorbs {bytes} bytes from address {address:#x}, and a multiple of 4 up to 136 is allowed"
    )]
    AbsorbLength { address: u32, bytes: u32 },
    #[error("it divides by the value at address {address:#x}, which has no inverse")]
    NoInverse { address: u32 },
    #[error("it adds the point at address {address:#x} to one with the same x")]
    SameX { address: u32 },
    #[error("it doubles the point at address {address:#x}, whose y has no inverse")]
    NoTangent { address: u32 },
    #[error("it compares the value at address {address:#x}, which is not below the modulus")]
    Unreduced { address: u32 },
    #[error(
        "it sets up the modulus or curve at address {address:#x}, and the config has another in that place"
    )]
    WrongSetup { address: u32 },
    #[error(
        "it sets up Fp2's multiplication with the value at address {address:#x}, whose second half must be a multiple of the modulus too"
    )]
    WrongFp2Setup { address: u32 },
    #[error(
        "it calls deferral circuit {circuit} with the commitment at address {address:#x}, which is not that of the next input"
    )]
    UnexpectedDeferral { circuit: u32, address: u32 },
    #[error("it reads a deferral's output by the key at address {address:#x}, which no call gives")]
    UnknownOutput { address: u32 },
    /// No fault of the guest's: the arenas were made for another segment.
    #[error("its record does not fit the rows that were counted")]
    ArenaFull,
}

/// Why a program cannot be decoded, compiled or run here.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unsupported {
    #[error("the processor is not an x86-64")]
    Processor,
    #[error(
        "the instruction at pc {pc:#x}, with opcode {opcode:#x}, is not one that the executor knows"
    )]
    Instruction { pc: u32, opcode: u32 },
    #[error("the program lies at addresses that no pc can have")]
    Addresses,
    #[error("the config's address spaces are not those of RV32")]
    Memory,
    #[error("the system gives no memory for the executor's code or tables ({0})")]
    System(#[from] io::Error),
}
