//! The `vortica` command: arguments and display, over `vortica-vm`.

mod args;
mod check;
mod cluster;
mod console;
mod devices;
mod doctor;
mod error;
mod fetch_nvrtc;
mod host_memory;
mod input;
mod keygen;
mod place;
mod prepare;
mod project;
mod prove;
mod report;
mod run;
mod serve;
mod settings;
mod stages;
mod timeline;
mod turn;
mod verify;

use std::{
    env,
    io::{self, IsTerminal},
    panic,
    process::ExitCode,
};

use clap::Parser;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};
use vortica::device::Timeline;

use crate::{
    args::{Cli, Command, Prove, ProveStarkArgs, Verify},
    console::Console,
    devices::Devices,
    error::{Error, Kind, Result},
    stages::StageClock,
};

/// An aggregation node takes and frees hundreds of megabytes. glibc would give those back at once, and then fault them
/// in again in small pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| exit_with_usage(&error));
    let console = match Console::new(cli.json) {
        Ok(console) => console,
        Err(error) => {
            console::say("error", format_args!("cannot use standard output: {error}"));
            return ExitCode::FAILURE;
        }
    };
    host_memory::report_exhaustion(&console);
    let clock = StageClock::default();
    let is_traced = matches!(&cli.command, Command::Prove(it) if it.common().trace.is_some());
    let timeline = is_traced.then(Timeline::new);
    let usual = |_| EnvFilter::new("vortica=warn,vortica_cluster=info,vortica_server=info");
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(usual);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(log.with_filter(filter))
        .with(clock.layer())
        .with(timeline::layer(timeline.clone()))
        .init();

    // OpenVM reports some faults of a file or a config by panicking. They come back as errors, shown once.
    if env::var_os("RUST_BACKTRACE").is_none_or(|value| value == "0") {
        panic::set_hook(Box::new(|_| {}));
    }
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        run(cli, &console, &clock, timeline)
    }));
    let outcome = outcome
        .unwrap_or_else(|payload| Err(vortica_vm::Error::from_panic("go on", &*payload).into()));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console.show_error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Shows the help, the version, or what is wrong with the command line.
fn exit_with_usage(error: &clap::Error) -> ! {
    let mut options = env::args_os().take_while(|it| it != "--");
    if error.use_stderr()
        && let Ok(console) = Console::new(options.any(|it| it == "--json"))
    {
        let text = error.to_string();
        console.write_error(&Error::new(
            Kind::Usage,
            text.trim_start_matches("error: ").trim_end(),
        ));
    }
    error.exit()
}

/// Ends a worker's process without CUDA's exit handlers, which would wait for a card that hangs.
fn exit_at_once(console: &Console, error: Option<impl Into<Error>>) -> ! {
    let status = error
        .map(|error| console.show_error(&error.into()))
        .is_some();
    // SAFETY: it takes no pointers.
    unsafe { libc::_exit(status.into()) }
}

/// `--device all` on a machine of one card needs no child process.
fn use_only_card(command: &mut Command) -> Result<()> {
    let devices =
        match command {
            Command::Prove(
                Prove::App(args) | Prove::Stark(ProveStarkArgs { common: args, .. }),
            ) if args.nats.is_none() => &mut args.run.device,
            Command::Check(args) => &mut args.run.device,
            _ => return Ok(()),
        };
    if matches!(devices, Devices::All)
        && let [card] = &devices.names()?[..]
    {
        *devices = Devices::parse(card).map_err(Error::input)?;
    }
    Ok(())
}

fn run(
    mut cli: Cli,
    console: &Console,
    clock: &StageClock,
    timeline: Option<Timeline>,
) -> Result<()> {
    use_only_card(&mut cli.command)?;
    match &mut cli.command {
        Command::Worker(worker) => worker.device.settle_auto()?,
        Command::Serve(_) => serve::limit_arenas(),
        _ => {}
    }
    host_memory::start_threads()?;
    console::send_prints_to(io::stderr())?;
    match cli.command {
        Command::Run(args) => console.show(&run::run(&args)?),
        Command::Serve(args) => serve::run(args),
        Command::Prove(args) => console.show(&prove::run(&args, clock, timeline)?),
        Command::Verify(Verify::App(args)) => console.show(&verify::app(&args.common)?),
        Command::Verify(Verify::Stark(args)) => console.show(&verify::stark(&args)?),
        Command::Check(args) => console.show(&check::run(&args, clock)?),
        Command::Keygen(args) => console.show(&keygen::run(&args)?),
        Command::Prepare(args) => console.show(&prepare::run(args)?),
        Command::Worker(args) => cluster::worker::run(&args, console),
        Command::Status(args) => console.show(&cluster::status::run(&args)?),
        Command::Child(args) => devices::run_child(&args, console),
        Command::FetchNvrtc(args) => console.show(&fetch_nvrtc::run(&args)?),
        Command::Doctor => console.show(&doctor::run()),
    }
}
