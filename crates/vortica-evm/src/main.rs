//! Vortica's worker for EVM proofs. The SNARKs, the keys and the contract are all made by OpenVM's own crates.

mod files;
mod serve;
mod setup;

use std::{panic, process::ExitCode};

use clap::Parser;
use vortica_failure::catch_panic;

/// Makes and verifies EVM proofs for `vortica`, which finds it on PATH
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Make halo2's keys and the contract for a config that `cargo openvm setup --evm` does not cover
    Setup(setup::Args),
    /// Answer the requests of the `vortica` that has started it
    #[command(hide = true)]
    Serve { version: u32 },
}

fn main() -> ExitCode {
    // OpenVM's panics are caught, and become errors.
    panic::set_hook(Box::new(|_| {}));
    let result = catch_panic(|| match Command::parse() {
        Command::Setup(args) => setup::run(&args),
        Command::Serve { version } => serve::run(version),
    });
    result
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_or_else(
            |failure| {
                eprintln!("error: {failure}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
}
