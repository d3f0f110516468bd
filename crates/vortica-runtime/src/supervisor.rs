//! Starting a worker's process again whenever it ends.

use std::{process::Command, time::Duration};

use tracing::warn;

use crate::Cancellation;

/// A process that ends so often in a row without a proof has a lasting fault.
const FRUITLESS_STARTS: usize = 3;
/// The pause before such a process is started again, which doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

/// What becomes of a device whose process has a lasting fault.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restarts {
    /// The device is given up.
    Limited,
    /// The device is tried again after a pause, and jobs wait meanwhile.
    Forever,
}

/// One start of a worker's process.
pub struct Life {
    /// A sentence that says which worker has ended, and how.
    pub ending: String,
    /// Whether the process is known to have made a proof.
    pub has_proved: bool,
}

/// Has `live` run `command` again and again, until it gives `None` or `stop` is used. If the device is given up,
/// this returns why. The process is killed if the calling thread ends first.
pub fn supervise(
    mut command: Command,
    restarts: Restarts,
    stop: &Cancellation,
    mut live: impl FnMut(&mut Command) -> Option<Life>,
) -> Option<String> {
    #[cfg(target_os = "linux")]
    end_with_this_thread(&mut command);
    let mut fruitless = 0;
    let mut pause = Duration::ZERO;
    while !stop.wait(pause) {
        let life = live(&mut command).filter(|_| !stop.wait(Duration::ZERO))?;
        fruitless = if life.has_proved { 1 } else { fruitless + 1 };
        let is_lasting = fruitless >= FRUITLESS_STARTS;
        if is_lasting && restarts == Restarts::Limited {
            return Some(format!(
                "{}, {fruitless} times in a row without a proof",
                life.ending
            ));
        }
        warn!("{}; starting it again", life.ending);
        pause = if is_lasting {
            (2 * pause).clamp(PAUSES[0], PAUSES[1])
        } else {
            Duration::ZERO
        };
    }
    None
}

#[cfg(target_os = "linux")]
fn end_with_this_thread(command: &mut Command) {
    use std::{io, os::unix::process::CommandExt};
    // SAFETY: prctl takes no pointers here, and may be called between fork and exec.
    unsafe {
        command.pre_exec(
            || match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            },
        );
    }
}
