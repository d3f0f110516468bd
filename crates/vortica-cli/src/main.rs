//! `vortica`, which links OpenVM's CPU chips and so starts on any machine.

use std::process::ExitCode;

use vortica_cli::Chips;
use vortica_vm::Prover;

fn main() -> ExitCode {
    vortica_cli::main(Chips::Own {
        open: Prover::new,
        open_for_host: Prover::with_host_traces,
    })
}
