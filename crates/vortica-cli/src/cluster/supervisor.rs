//! One worker for each of several devices, in processes of their own: a fault of one card ends only its
//! worker, which is started again.

use std::{env, net::SocketAddr, process::Command, thread, time::Duration};

use vortica_runtime::end_with_parent;

use crate::{Error, Result, console::say};

const RESTART_DELAY: Duration = Duration::from_secs(2);

/// Goes on until this process is ended, which ends the workers too.
pub fn run(devices: &[String], metrics: Option<SocketAddr>) -> Result<()> {
    let commands = (0..devices.len()).map(|place| command(devices, place, metrics));
    let commands: Vec<_> = commands.collect::<Result<_>>()?;
    thread::scope(|scope| {
        for (mut command, device) in commands.into_iter().zip(devices) {
            scope.spawn(move || {
                loop {
                    let end = command
                        .status()
                        .map_or_else(|it| it.to_string(), |it| it.to_string());
                    say(
                        "note",
                        format_args!("the worker on {device} has ended ({end}); starting it again"),
                    );
                    thread::sleep(RESTART_DELAY);
                }
            });
        }
    });
    Ok(())
}

fn command(devices: &[String], place: usize, metrics: Option<SocketAddr>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(env::args_os().skip(1))
        .args(["--device", &devices[place]])
        .arg(format!("--devices={}", devices.len()));
    // Port 0 asks for any free one.
    if let Some(mut address) = metrics.filter(|address| address.port() != 0) {
        let port = u16::try_from(usize::from(address.port()) + place);
        address
            .set_port(port.map_err(|_| Error::input("--metrics leaves no port for each worker"))?);
        command.arg(format!("--metrics={address}"));
    }
    end_with_parent(&mut command);
    Ok(command)
}
