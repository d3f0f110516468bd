//! The `vortica` command: arguments and display, over `vortica-vm`.

mod args;
mod console;
mod doctor;
mod prepare;
mod prove;
mod report;
mod stages;
mod verify;

use std::{env, error::Error, io, panic, process::ExitCode};

use clap::Parser;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    args::{Cli, Command, Prove, Verify},
    console::Console,
    stages::StageClock,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let clock = StageClock::default();
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("vortica=warn"));
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(log.with_filter(filter))
        .with(clock.layer())
        .init();

    // OpenVM reports some faults of a guest by panicking. They come back as errors, shown once.
    if env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        panic::set_hook(Box::new(|_| {}));
    }
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| run(cli, &clock)));
    let outcome = outcome.unwrap_or_else(|payload| {
        let message = vortica_vm::panic_message(&*payload);
        Err(format!("a bug in vortica: {message}; RUST_BACKTRACE=1 shows where").into())
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::say("error", error);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli, clock: &StageClock) -> Result<()> {
    let console = Console::new(cli.json)?;
    match cli.command {
        Command::Prove(Prove::App(args)) => console.show(&prove::app(args, clock)?),
        Command::Verify(Verify::App(args)) => console.show(&verify::app(args)?),
        Command::Prepare(args) => console.show(&prepare::run(args)?),
        Command::Doctor => console.show(&doctor::run()),
    }
}
