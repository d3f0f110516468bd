//! `vortica`, which links OpenVM's CPU chips and so starts on any machine.

use std::process::ExitCode;

use vortica_cli::Chips;
use vortica_vm::Prover;

fn main() -> ExitCode {
    vortica_cli::main(Chips::Host(Prover::new))
}
