//! `vortica worker`.

use std::{
    env, io,
    net::SocketAddr,
    os::unix::process::CommandExt,
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

use vortica_cluster::{Status, Worker};
use vortica_runtime::{Cancellation, Life, Restarts, supervise};

use crate::args::cluster::WorkerArgs;
use crate::{
    Error, Result,
    console::Console,
    devices::{CardArg, Choice, Devices, share_cores},
    settings::Settings,
};

/// How often a supervisor looks whether its worker has ended.
const POLL: Duration = Duration::from_millis(50);

/// SIGTERM and Ctrl-C end it once the jobs in hand are done, and a second signal at once.
pub fn run(args: &WorkerArgs, console: &Console) -> Result<()> {
    let stop = stop_on_signal()?;
    let keys = |config| Settings::read(&config, Some(&args.keys), None)?.into_keys();
    let keys = args.config().map(keys).transpose()?;
    if let Some(keys) = &keys {
        keys.security_bits()?;
    }
    let server = args.server.server();
    if let Devices::One(device) = args.device {
        let worker = Worker::connect(&server, args.metrics)?;
        let pool = args
            .pool
            .start(args.card.find(device)?, args.devices, keys)?;
        console.exit_at_once(worker.run(pool, stop).err())
    }
    let devices = args.device.list()?;
    // What would fail every worker is said once, and not for ever.
    drop(keys);
    Status::read(&server)?;
    run_each(&devices, args.metrics, &stop)
}

fn stop_on_signal() -> Result<Cancellation> {
    let stop = Cancellation::default();
    let handle = {
        let stop = stop.clone();
        move || {
            if stop.wait(Duration::ZERO) {
                // SAFETY: it takes no pointers.
                unsafe { libc::_exit(0) }
            }
            stop.cancel();
        }
    };
    ctrlc::set_handler(handle).map_err(Error::machine)?;
    Ok(stop)
}

/// Runs `command` to its end, and passes a `stop` on to it.
fn run_to_end(command: &mut Command, stop: &Cancellation) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    while !stop.wait(POLL) {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
    }
    // SAFETY: it takes no pointers, and the process has not been reaped.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
    child.wait()
}

/// Keeps a worker running for each device, in a process of its own, so that a fault of one card ends only that.
fn run_each(devices: &[Choice], metrics: Option<SocketAddr>, stop: &Cancellation) -> Result<()> {
    let commands = (0..devices.len()).map(|place| command(devices, place, metrics));
    let commands: Vec<_> = commands.collect::<Result<_>>()?;
    thread::scope(|scope| {
        for (command, device) in commands.into_iter().zip(devices) {
            let live = move |command: &mut Command| {
                let status = run_to_end(command, stop);
                let end = status.map_or_else(|it| it.to_string(), |it| it.to_string());
                Some(Life {
                    ending: format!("the worker on {device} has ended ({end})"),
                    has_proved: false,
                })
            };
            scope.spawn(move || supervise(command, Restarts::Forever, stop, live));
        }
    });
    Ok(())
}

fn command(devices: &[Choice], place: usize, metrics: Option<SocketAddr>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(env::args_os().skip(1))
        .args(["--device", &devices[place].to_string()])
        .arg(format!("--devices={}", devices.len()))
        .args(CardArg::of(devices[place]))
        // Ctrl-C would otherwise reach it twice.
        .process_group(0);
    share_cores(&mut command, devices.len());
    // Port 0 asks for any free one.
    if let Some(mut address) = metrics.filter(|address| address.port() != 0) {
        let port = u16::try_from(usize::from(address.port()) + place);
        let port = port.map_err(|_| Error::input("--metrics leaves no port for each worker"))?;
        address.set_port(port);
        command.arg(format!("--metrics={address}"));
    }
    Ok(command)
}
