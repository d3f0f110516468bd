//! The `vortica` command: arguments and display, over `vortica-vm`.
//!
//! It is a library only so that `vortica-gpu` can share it, and offers no stable interface.

mod args;
mod check;
mod console;
mod doctor;
mod handover;
mod keygen;
mod prepare;
mod prove;
mod report;
mod settings;
mod stages;
mod verify;

use std::{env, error::Error, io, panic, process::ExitCode};

use clap::Parser;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};
use vortica::Options;
use vortica_vm::{DeviceRequest, Keys, Prover};

use crate::{
    args::{Cli, Command, Verify},
    console::Console,
    stages::StageClock,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Open<Device> = fn(Keys, Device, Options) -> std::result::Result<Prover, vortica_vm::Error>;

/// The chips that an executable links, and how it opens a prover for their traces.
#[derive(Clone, Copy)]
pub enum Chips {
    /// OpenVM's CPU chips.
    Host(Open<DeviceRequest>),
    /// Its GPU chips, which work on the first visible card. The user knows it by this number.
    Gpu(Open<u32>),
}

impl Chips {
    fn open(self, keys: Keys, device: DeviceRequest, options: Options) -> Result<Prover> {
        Ok(match self {
            Self::Host(open) => open(keys, device, options),
            Self::Gpu(open) => open(keys, handover::own_card(&device)?, options),
        }?)
    }
}

/// Runs the command line of this process.
pub fn main(chips: Chips) -> ExitCode {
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
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| run(cli, chips, &clock)));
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

fn run(cli: Cli, chips: Chips, clock: &StageClock) -> Result<()> {
    let run = match &cli.command {
        Command::Prove(prove) => Some(&prove.common().run),
        Command::Check(check) => Some(&check.run),
        _ => None,
    };
    match (run, chips) {
        (Some(run), Chips::Host(_)) if !run.host_traces => {
            handover::try_gpu_chips(&run.device.device)?
        }
        (Some(run), Chips::Gpu(_)) if run.host_traces => {
            return Err("vortica-gpu has no CPU chips; run vortica for --host-traces".into());
        }
        _ => {}
    }
    let console = Console::new(cli.json)?;
    match cli.command {
        Command::Prove(args) => console.show(&prove::run(&args, chips, clock)?),
        Command::Verify(Verify::App(args)) => console.show(&verify::app(&args)?),
        Command::Verify(Verify::Stark(args)) => console.show(&verify::stark(&args)?),
        Command::Check(args) => console.show(&check::run(&args, chips, clock)?),
        Command::Keygen(args) => console.show(&keygen::run(&args)?),
        Command::Prepare(args) => console.show(&prepare::run(args, chips)?),
        Command::Doctor => console.show(&doctor::run()),
    }
}
