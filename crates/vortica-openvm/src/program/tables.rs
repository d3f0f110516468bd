//! The tables of an `openvm.toml`, each of which enables one extension's instructions.

use crate::{Config, Error};

/// A table under `app_vm_config`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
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
    /// The number of its moduli, curves or circuits in `config`, or else whether it is there.
    fn entries(self, config: &Config) -> usize {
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
            Self::Deferral => config.deferral_circuits().len(),
        }
    }

    /// The table's modulus, curve or circuit of this number, from 0.
    pub fn entry(self, number: u32) -> Needs {
        Needs {
            table: self,
            entry: number as usize,
        }
    }
}

/// What an instruction needs of the config.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    table: Table,
    entry: usize,
}

impl From<Table> for Needs {
    fn from(table: Table) -> Self {
        table.entry(0)
    }
}

impl Needs {
    /// Fails unless `config` has what the instruction at `pc` needs.
    pub fn check(self, config: &Config, pc: u32) -> Result<(), Error> {
        let Self { table, entry } = self;
        if entry < table.entries(config) {
            return Ok(());
        }
        let name = format!("[app_vm_config.{}]", format!("{table:?}").to_lowercase());
        let number = entry + 1;
        let needed = match table {
            Table::Modular | Table::Fp2 => format!("modulus {number} in the table {name}"),
            Table::Ecc => format!("curve {number} in the table {name}"),
            Table::Deferral => {
                format!(
                    "circuit {entry}, counted from 0, in the table {name}, which `vortica deferrals` prints"
                )
            }
            _ => format!("the table {name}"),
        };
        Err(Error::UnknownInstruction(format!(
            "at pc {pc:#x} it needs {needed}"
        )))
    }
}
