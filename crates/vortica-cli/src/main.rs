//! The `vortica` command: arguments and display, over `vortica-sdk`.

mod args;
mod check;
mod console;
mod deferrals;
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
mod status;
mod timeline;
mod turn;
mod verify;
mod worker;

use std::{
    env,
    io::{self, IsTerminal},
    panic,
    process::ExitCode,
};

use clap::Parser;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};
use vortica::device::Timeline;
use vortica_failure::{Failure, catch_panic, settings::spell_with};

use crate::{
    args::{Cli, Command, Prove, Verify},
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
    let console = Console { json: cli.json };
    spell_with(|setting| format!("--{}", setting.replace('_', "-")));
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
    let outcome = catch_panic(|| run(cli, &console, &clock, timeline));
    match outcome.unwrap_or_else(|panic| Err(Failure::from(panic).into())) {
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
    if error.use_stderr() {
        let json = options.any(|it| it == "--json");
        let text = error.to_string();
        let message = text.trim_start_matches("error: ").trim_end();
        Console { json }.write_error(&Error::new(Kind::Usage, message));
    }
    error.exit()
}

/// `--device all` on a machine of one card needs no child process.
fn use_only_card(command: &mut Command) -> Result<()> {
    let devices = match command {
        Command::Prove(args) if args.common().nats.is_none() => &mut args.common_mut().run.device,
        Command::Check(args) => &mut args.run.device,
        _ => return Ok(()),
    };
    if matches!(devices, Devices::All)
        && let [card] = devices.list()?[..]
    {
        *devices = Devices::One(card);
    }
    Ok(())
}

/// Gives the devices of `command` the files for SNARKs, if it is to make any.
fn pass_evm_files(command: &mut Command) {
    match command {
        Command::Prove(prove) => {
            if let Prove::Evm(args) = &mut **prove {
                args.root.stark.common.run.pool.evm = Some(args.files.files());
            }
        }
        Command::Serve(args) => args.pool.evm = args.evm.files(),
        Command::Worker(args) => args.pool.evm = args.evm.files(),
        Command::Child(args) => args.pool.evm = args.evm.files(),
        _ => {}
    }
}

fn run(
    mut cli: Cli,
    console: &Console,
    clock: &StageClock,
    timeline: Option<Timeline>,
) -> Result<()> {
    use_only_card(&mut cli.command)?;
    pass_evm_files(&mut cli.command);
    match &mut cli.command {
        Command::Worker(worker) => worker.device.settle_auto()?,
        Command::Serve(_) => serve::limit_arenas(),
        _ => {}
    }
    host_memory::start_threads()?;
    match cli.command {
        Command::Run(args) => console.show(&run::run(&args)?),
        Command::Serve(args) => serve::run(args),
        Command::Prove(args) => console.show(&prove::run(&args, clock, timeline)?),
        Command::Verify(Verify::App(args)) => console.show(&verify::app(&args.common)?),
        Command::Verify(Verify::Stark(args)) => console.show(&verify::stark(&args)?),
        Command::Verify(Verify::Root(args)) => console.show(&verify::root(&args)?),
        Command::Verify(Verify::Evm(args)) => console.show(&verify::evm(&args)?),
        Command::Deferrals(args) => console.show(&deferrals::run(&args)?),
        Command::Check(args) => console.show(&check::run(&args, clock)?),
        Command::Keygen(args) => console.show(&keygen::run(&args)?),
        Command::Prepare(args) => console.show(&prepare::run(args)?),
        Command::Worker(args) => worker::run(&args, console),
        Command::Status(args) => console.show(&status::run(&args)?),
        Command::Child(args) => devices::run_child(&args, console),
        Command::FetchNvrtc(args) => console.show(&fetch_nvrtc::run(&args)?),
        Command::Doctor => console.show(&doctor::run()),
    }
}
