//! `vortica-gpu`: the `vortica` command with OpenVM's GPU chips. `vortica` starts it where it can run.

use std::process::ExitCode;

use vortica_cli::Chips;
use vortica_gpu_chips::GpuTraces;
use vortica_vm::Prover;

fn main() -> ExitCode {
    vortica_cli::main(Chips::Gpu(|keys, card, options| {
        Prover::with_traces(keys, GpuTraces::open(card, options)?)
    }))
}
