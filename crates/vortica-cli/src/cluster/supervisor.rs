//! One worker for each of several devices, in processes of their own: a fault of one card ends only its
//! worker, which is started again.

use std::{
    env, io, net::SocketAddr, os::unix::process::CommandExt, process::Command, thread,
    time::Duration,
};

use crate::{Result, console::say};

const RESTART_DELAY: Duration = Duration::from_secs(2);

/// The names of all cards.
pub fn cards() -> Result<Vec<String>> {
    let found = vortica::device::probe();
    let unusable = |cause| format!("--device all finds no usable card: {cause}");
    let cards = found.cards.map_err(unusable)?;
    found.nvrtc.map_err(unusable)?;
    Ok((0..cards.len())
        .map(|card| format!("cuda:{card}"))
        .collect())
}

/// Goes on until this process is ended, which ends the workers too.
pub fn run(devices: &[String], metrics: Option<SocketAddr>) -> Result<()> {
    let commands =
        (devices.iter().enumerate()).map(|(place, device)| command(place, device, metrics));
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

fn command(place: usize, device: &str, metrics: Option<SocketAddr>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(env::args_os().skip(1))
        .args(["--device", device]);
    // Port 0 asks for any free one.
    if let Some(mut address) = metrics.filter(|address| address.port() != 0) {
        let port = u16::try_from(usize::from(address.port()) + place);
        address.set_port(port.map_err(|_| "--metrics leaves no port for each worker")?);
        command.arg(format!("--metrics={address}"));
    }
    // SAFETY: prctl takes no pointers here, and may be called between fork and exec.
    unsafe {
        command.pre_exec(
            || match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            },
        );
    }
    Ok(command)
}
