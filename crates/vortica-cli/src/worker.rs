//! `vortica worker`.

use std::{env, net::SocketAddr, process::Command, thread};

use vortica_cluster::{Status, Worker};
use vortica_runtime::{Cancellation, Life, Restarts, supervise};

use crate::args::cluster::WorkerArgs;
use crate::{
    Error, Result,
    console::Console,
    devices::{Choice, Devices},
    settings::Settings,
};

/// Ends only with an error.
pub fn run(args: &WorkerArgs, console: &Console) -> Result<()> {
    let keys = |config| Settings::read(&config, Some(&args.keys), None)?.into_keys();
    let keys = args.config().map(keys).transpose()?;
    if let Some(keys) = &keys {
        keys.security_bits()?;
    }
    let server = args.server.server();
    if let Devices::One(device) = args.device {
        let worker = Worker::connect(&server, args.metrics)?;
        let pool = args.pool.start(device, args.devices, keys)?;
        console.exit_at_once(Some(worker.run(pool)))
    }
    let devices = args.device.list()?;
    // What would fail every worker is said once, and not for ever.
    drop(keys);
    Status::read(&server)?;
    run_each(&devices, args.metrics)
}

/// Keeps a worker running for each device, in a process of its own, so that a fault of one card ends only that.
fn run_each(devices: &[Choice], metrics: Option<SocketAddr>) -> Result<()> {
    let commands = (0..devices.len()).map(|place| command(devices, place, metrics));
    let commands: Vec<_> = commands.collect::<Result<_>>()?;
    thread::scope(|scope| {
        for (command, device) in commands.into_iter().zip(devices) {
            let live = move |command: &mut Command| {
                let status = command.status();
                let end = status.map_or_else(|it| it.to_string(), |it| it.to_string());
                Some(Life {
                    ending: format!("the worker on {device} has ended ({end})"),
                    has_proved: false,
                })
            };
            scope.spawn(move || {
                supervise(command, Restarts::Forever, &Cancellation::default(), live)
            });
        }
    });
    Ok(())
}

fn command(devices: &[Choice], place: usize, metrics: Option<SocketAddr>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(env::args_os().skip(1))
        .args(["--device", &devices[place].to_string()])
        .arg(format!("--devices={}", devices.len()));
    // Port 0 asks for any free one.
    if let Some(mut address) = metrics.filter(|address| address.port() != 0) {
        let port = u16::try_from(usize::from(address.port()) + place);
        let port = port.map_err(|_| Error::input("--metrics leaves no port for each worker"))?;
        address.set_port(port);
        command.arg(format!("--metrics={address}"));
    }
    Ok(command)
}
