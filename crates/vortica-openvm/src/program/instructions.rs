//! OpenVM's instructions as an executable holds them: what each needs of the config, and which operands it allows.
//!
//! An AIR fixes most operands, so an instruction with any other value could be executed but never proved.

use std::{fmt, iter::zip};

use openvm_circuit::arch::instructions::{
    instruction::Instruction,
    program::{DEFAULT_PC_STEP, MAX_ALLOWED_PC, Program},
};
use openvm_stark_backend::p3_field::PrimeField32;
use vortica_executor::opcode::*;

use super::{
    tables::{Needs, Table},
    words::REBUILD,
};
use crate::{Config, Error, F};

/// The 256-bit forms of arithmetic and of branches.
const ALU_256: u32 = INT256 + ALU;
const MUL_256: u32 = INT256 + MUL;
const BRANCH_EQUAL_256: u32 = INT256 + BRANCH_EQUAL;
const BRANCH_LESS_256: u32 = INT256 + BRANCH_LESS;

/// What a phantom instruction does. Its operand `c` says so in the low half, and picks a curve or a modulus with
/// the high half.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phantom {
    /// The no-op, or a mark for OpenVM's profiler.
    Idle,
    Panic,
    NextItem,
    Print,
    Random,
    Bn254Pairing,
    Bls12_381Pairing,
    NonResidue {
        modulus: u32,
    },
    SquareRoot {
        modulus: u32,
    },
}

impl Phantom {
    /// `None` if OpenVM has no phantom instruction with this operand `c`.
    pub fn of(c: F) -> Option<Self> {
        let c = c.as_canonical_u32();
        Some(match (c & 0xffff, c >> 16) {
            (0 | 2 | 3, _) => Self::Idle,
            (1, _) => Self::Panic,
            (0x20, _) => Self::NextItem,
            (0x21, _) => Self::Print,
            (0x22, _) => Self::Random,
            (0x30, 0) => Self::Bn254Pairing,
            (0x30, 1) => Self::Bls12_381Pairing,
            (0x50, modulus) => Self::NonResidue { modulus },
            (0x51, modulus) => Self::SquareRoot { modulus },
            _ => return None,
        })
    }
}

/// The values that an operand may have.
#[derive(Clone, Copy)]
enum Rule {
    Any,
    Is(u32),
    Either(u32, u32),
    Bits(u32),
    /// The address of one of the 32 registers.
    Register,
    /// A signed number of 16 bits, extended to 24.
    Immediate,
}

impl Rule {
    fn allows(self, value: u32) -> bool {
        match self {
            Self::Any => true,
            Self::Is(only) => value == only,
            Self::Either(first, second) => value == first || value == second,
            Self::Bits(bits) => value >> bits == 0,
            Self::Register => value.is_multiple_of(4) && value < 128,
            Self::Immediate => matches!(value >> 16, 0 | 0xff),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => write!(f, "any value"),
            Self::Is(only) => write!(f, "{only}"),
            Self::Either(first, second) => write!(f, "{first} or {second}"),
            Self::Bits(bits) => write!(f, "a number below 2^{bits}"),
            Self::Register => write!(f, "a register's address, a multiple of 4 below 128"),
            Self::Immediate => write!(f, "a number of 16 bits whose sign is extended to 24"),
        }
    }
}

/// What an instruction needs of the config, and the rules of its operands from `a` on. Those after the last rule
/// are zero. `None` if OpenVM has no such instruction.
fn signature(it: &Instruction<F>) -> Option<(Option<Needs>, [Rule; 7])> {
    use Rule::*;
    use Table::*;
    let new = |needs: Option<Needs>, rules: &[Rule]| {
        let mut all = [Is(0); 7];
        all[..rules.len()].copy_from_slice(rules);
        Some((needs, all))
    };
    let of = |table: Table, rules: &[Rule]| new(Some(table.into()), rules);
    // Operands d and e are address spaces: 1 has the registers, 2 memory, and 3 the public values.
    let pointers = |needs: Needs, [a, b, c]: [Rule; 3]| new(Some(needs), &[a, b, c, Is(1), Is(2)]);
    let flag = Either(0, 1);
    // Operand f says whether a load or a jump writes its register, which it must otherwise leave unnamed.
    let written = match it.f.as_canonical_u32() {
        0 => Is(0),
        _ => Register,
    };
    let second = match it.e.as_canonical_u32() {
        0 => Immediate,
        _ => Register,
    };
    let opcode = u32::try_from(it.opcode.as_usize()).ok()?;
    let among = |first: u32, count: u32| (first..first + count).contains(&opcode);
    match opcode {
        TERMINATE => new(None, &[Is(0), Is(0), Any]),
        PHANTOM => match Phantom::of(it.c)? {
            Phantom::Idle | Phantom::Panic => new(None, &[Any; 3]),
            Phantom::NextItem => of(Rv32i, &[Any; 3]),
            Phantom::Print => of(Rv32i, &[Register, Register, Any]),
            Phantom::Random => of(Rv32i, &[Register, Any, Any]),
            Phantom::Bn254Pairing | Phantom::Bls12_381Pairing => {
                of(Pairing, &[Register, Register, Any])
            }
            Phantom::NonResidue { modulus } => new(Some(Modular.entry(modulus)), &[Any; 3]),
            Phantom::SquareRoot { modulus } => {
                new(Some(Modular.entry(modulus)), &[Register, Any, Any])
            }
        },
        // Arithmetic, shifts and comparisons.
        _ if among(ALU, 10) => of(Rv32i, &[Register, Register, second, Is(1), flag]),
        // Loads, and then stores.
        _ if among(LOAD_STORE, 3) || among(LOAD_SIGNED, 2) => of(
            Rv32i,
            &[written, Register, Bits(16), Is(1), Is(2), flag, flag],
        ),
        _ if among(LOAD_STORE + 3, 3) => {
            let space = Either(2, 3);
            of(
                Rv32i,
                &[Register, Register, Bits(16), Is(1), space, Is(1), flag],
            )
        }
        _ if among(BRANCH_EQUAL, 2) || among(BRANCH_LESS, 4) => {
            of(Rv32i, &[Register, Register, Any, Is(1), Is(1)])
        }
        JAL => of(Rv32i, &[written, Is(0), Any, Is(1), Is(0), flag]),
        LUI => of(Rv32i, &[Register, Is(0), Bits(20), Is(1), Is(0), Is(1)]),
        JALR => of(
            Rv32i,
            &[written, Register, Bits(16), Is(1), Is(0), flag, flag],
        ),
        AUIPC => of(Rv32i, &[Register, Is(0), Bits(24), Is(1)]),
        _ if among(MUL, 8) => of(Rv32m, &[Register, Register, Register, Is(1)]),
        HINT_WORD => pointers(Io.into(), [Is(0), Register, Is(0)]),
        HINT_BUFFER => pointers(Io.into(), [Register, Register, Is(0)]),
        KECCAK_F => pointers(Keccak.into(), [Register, Is(0), Is(0)]),
        XOR_IN => pointers(Keccak.into(), [Register; 3]),
        SHA256 | SHA512 => pointers(Sha2.into(), [Register; 3]),
        _ if among(ALU_256, 10) || opcode == MUL_256 => pointers(Bigint.into(), [Register; 3]),
        _ if among(BRANCH_EQUAL_256, 2) || among(BRANCH_LESS_256, 4) => {
            pointers(Bigint.into(), [Register, Register, Any])
        }
        MODULAR..CURVE => pointers(Modular.entry((opcode - MODULAR) / 8), [Register; 3]),
        // A curve has an addition and a doubling, each followed by its setup.
        _ if among(CURVE, 0x100) => {
            let other_point = if opcode % 4 < 2 { Register } else { Is(0) };
            let curve = Ecc.entry((opcode - CURVE) / 4);
            pointers(curve, [Register, Register, other_point])
        }
        FP2..DEFERRAL_CALL => pointers(Fp2.entry((opcode - FP2) / 6), [Register; 3]),
        DEFERRAL_CALL | DEFERRAL_OUTPUT => pointers(
            Deferral.entry(it.c.as_canonical_u32()),
            [Register, Register, Any],
        ),
        _ => None,
    }
}

/// Each instruction of a `program` that lies below the highest pc, with its own pc.
pub(super) fn by_pc(program: &Program<F>) -> impl Iterator<Item = (u32, &Instruction<F>)> {
    let pcs = (program.pc_base..=MAX_ALLOWED_PC).step_by(DEFAULT_PC_STEP as usize);
    zip(pcs, &program.instructions_and_debug_infos)
        .filter_map(|(pc, entry)| Some((pc, &entry.as_ref()?.0)))
}

/// Fails unless each instruction of `program` can be proved under `config`, and means what its author meant.
pub(super) fn check(program: &Program<F>, config: &Config) -> Result<(), Error> {
    let first = program.pc_base;
    let end = u64::from(first) + u64::from(DEFAULT_PC_STEP) * program.len() as u64;
    if !first.is_multiple_of(DEFAULT_PC_STEP) || end > MAX_ALLOWED_PC.into() {
        return Err(Error::BadProgram(format!(
            "its code lies from {first:#x} to {end:#x}, and a pc is a multiple of 4 below 2^30"
        )));
    }
    let mut first_xor_in = None;
    let mut has_keccak_f = false;
    for (pc, instruction) in by_pc(program) {
        check_one(instruction, pc, config)?;
        match instruction.opcode.as_usize() as u32 {
            KECCAK_F => has_keccak_f = true,
            XOR_IN => first_xor_in = first_xor_in.or(Some(pc)),
            _ => {}
        }
    }
    // OpenVM 1.x's `sha256` has the word of 2.0's `xorin`. A guest for 2.0 absorbs only in order to permute.
    match first_xor_in {
        Some(pc) if !has_keccak_f => Err(Error::BadProgram(format!(
            "the instruction at pc {pc:#x} is sha256 of OpenVM 1.x, which 2.0 would take for Keccak's xorin and so \
             give a wrong digest (a guest for 2.0 that has xorin has keccakf too); {REBUILD}"
        ))),
        _ => Ok(()),
    }
}

fn check_one(it: &Instruction<F>, pc: u32, config: &Config) -> Result<(), Error> {
    const REMEDY: &str = "the file is damaged, or is not from the transpiler of OpenVM 2.0";
    let opcode = it.opcode.as_usize() as u32;
    let Some((needs, rules)) = signature(it) else {
        let what = match opcode {
            PHANTOM => format!(
                "a phantom one with the operand c = {:#x}",
                it.c.as_canonical_u32()
            ),
            _ => format!("of the opcode {opcode:#x}"),
        };
        return Err(Error::BadProgram(format!(
            "the instruction at pc {pc:#x} is {what}, which none of OpenVM's own extensions has; \
             prove a custom extension with openvm-sdk and the drop-in"
        )));
    };
    if let Some(needs) = needs {
        needs.check(config, pc)?;
    }
    let operands = [it.a, it.b, it.c, it.d, it.e, it.f, it.g].map(|it| it.as_canonical_u32());
    match zip('a'..='g', zip(operands, rules)).find(|(_, (value, rule))| !rule.allows(*value)) {
        None => Ok(()),
        Some(('b' | 'c', _)) if opcode == KECCAK_F => Err(Error::BadProgram(format!(
            "the instruction at pc {pc:#x} is keccak256 of OpenVM 1.x, which 2.0 would take for keccakf; {REBUILD}"
        ))),
        Some((name, (value, rule))) => {
            let role = if matches!(name, 'd' | 'e') {
                ", an address space,"
            } else {
                ""
            };
            Err(Error::BadProgram(format!(
                "the instruction at pc {pc:#x}, of the opcode {opcode:#x}, has {value:#x} as its operand {name}{role} \
                 where OpenVM allows only {rule}; {REMEDY}"
            )))
        }
    }
}
