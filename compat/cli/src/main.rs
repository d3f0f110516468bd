//! `vortica-gpu`: the `vortica` command with OpenVM's GPU chips. `vortica` starts it where it can run.

mod traces;

use std::process::ExitCode;

use vortica_cli::Chips;
use vortica_vm::Prover;

use crate::traces::GpuTraces;

fn main() -> ExitCode {
    vortica_cli::main(Chips::Gpu(|keys, card, options| {
        Prover::with_traces(keys, GpuTraces::open(card, options)?)
    }))
}
