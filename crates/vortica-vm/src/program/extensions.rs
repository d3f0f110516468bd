//! Which table of the config each of OpenVM's instructions needs, and which are those of OpenVM 1.x.

use std::path::Path;

use openvm_circuit::arch::instructions::{
    instruction::Instruction,
    program::{DEFAULT_PC_STEP, Program},
};
use openvm_stark_backend::p3_field::{Field, PrimeField32};

use crate::{Config, Error, F, files::bad_file};

pub(super) const REBUILD: &str = "build the guest again with the libraries of OpenVM 2.0";

const PHANTOM: usize = 1;
const KECCAK_F: usize = 0x310;
const XOR_IN: usize = 0x311;

/// A table under `app_vm_config`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Table {
    Rv32i,
    Rv32m,
    Io,
    Keccak,
    Sha2,
    Bigint,
    Modular,
    Fp2,
    Ecc,
    Pairing,
    Deferral,
}

impl Table {
    /// The number of its moduli or curves in `config`, or else whether it is there.
    pub(super) fn entries(self, config: &Config) -> usize {
        let vm = config.vm();
        match self {
            Self::Rv32i => vm.rv32i.iter().len(),
            Self::Rv32m => vm.rv32m.iter().len(),
            Self::Io => vm.io.iter().len(),
            Self::Keccak => vm.keccak.iter().len(),
            Self::Sha2 => vm.sha2.iter().len(),
            Self::Bigint => vm.bigint.iter().len(),
            Self::Modular => vm
                .modular
                .as_ref()
                .map_or(0, |it| it.supported_moduli.len()),
            Self::Fp2 => vm.fp2.as_ref().map_or(0, |it| it.supported_moduli.len()),
            Self::Ecc => vm.ecc.as_ref().map_or(0, |it| it.supported_curves.len()),
            Self::Pairing => vm.pairing.iter().len(),
            Self::Deferral => vm.deferral.iter().len(),
        }
    }

    /// The table that `instruction` needs, and the number of the entry there, from 0.
    pub fn of(instruction: &Instruction<F>) -> Option<(Self, usize)> {
        let opcode = instruction.opcode.as_usize();
        Some(match opcode {
            PHANTOM => match instruction.c.as_canonical_u32() as u16 {
                0x20..=0x22 => (Self::Rv32i, 0),
                0x30 => (Self::Pairing, 0),
                0x50 | 0x51 => (Self::Modular, 0),
                _ => return None,
            },
            0x200..0x250 => (Self::Rv32i, 0),
            0x250..0x260 => (Self::Rv32m, 0),
            0x260..0x270 => (Self::Io, 0),
            KECCAK_F | XOR_IN => (Self::Keccak, 0),
            0x320 | 0x321 => (Self::Sha2, 0),
            0x400..0x500 => (Self::Bigint, 0),
            0x500..0x600 => (Self::Modular, (opcode - 0x500) / 8),
            0x600..0x700 => (Self::Ecc, (opcode - 0x600) / 4),
            0x710..0x800 => (Self::Fp2, (opcode - 0x710) / 6),
            0x800..0x810 => (Self::Deferral, 0),
            _ => return None,
        })
    }
}

/// The error for an instruction at `pc` that needs this `entry` of a `table`.
pub(crate) fn lacking(table: Table, entry: usize, pc: u32) -> Error {
    let name = format!("[app_vm_config.{}]", format!("{table:?}").to_lowercase());
    let number = entry + 1;
    let needed = match table {
        Table::Modular | Table::Fp2 => format!("modulus {number} in the table {name}"),
        Table::Ecc => format!("curve {number} in the table {name}"),
        _ => format!("the table {name}"),
    };
    Error::UnknownInstruction(format!("at pc {pc:#x} it needs {needed}"))
}

/// Fails if `config` lacks one of the program's extensions, or the program is for OpenVM 1.x. Where that cannot
/// be told for certain, it returns a warning.
///
/// The two hashes of 1.x have the encodings of 2.0's Keccak instructions. Its `keccak256` is a `keccakf` with
/// two registers too many. Its `sha256` is a legal `xorin`, but a guest of 2.0 has no use for that without a `keccakf`.
pub(super) fn check(
    program: &Program<F>,
    config: &Config,
    path: &Path,
) -> Result<Option<String>, Error> {
    let (mut xor_in, mut has_keccak_f) = (None, false);
    for (index, entry) in program.instructions_and_debug_infos.iter().enumerate() {
        let Some((instruction, _)) = entry else {
            continue;
        };
        let pc = program
            .pc_base
            .wrapping_add((index as u32).wrapping_mul(DEFAULT_PC_STEP));
        if let Some((table, entry)) = Table::of(instruction)
            && entry >= table.entries(config)
        {
            return Err(lacking(table, entry, pc));
        }
        match instruction.opcode.as_usize() {
            KECCAK_F if !(instruction.b.is_zero() && instruction.c.is_zero()) => {
                return Err(bad_file(
                    path,
                    format!(
                        "the instruction at pc {pc:#x} is keccak256 of OpenVM 1.x, which 2.0 would take for keccakf; {REBUILD}"
                    ),
                ));
            }
            KECCAK_F => has_keccak_f = true,
            XOR_IN => xor_in = xor_in.or(Some(pc)),
            _ => {}
        }
    }
    Ok(xor_in.filter(|_| !has_keccak_f).map(|pc| format!(
        "the instruction at pc {pc:#x} is most likely sha256 of OpenVM 1.x. In 2.0 that word is xorin, so the guest \
         would compute a WRONG DIGEST, and its proof would verify; {REBUILD}"
    )))
}
