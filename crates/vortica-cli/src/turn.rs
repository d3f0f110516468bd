//! Commands on one card take turns.
//!
//! Each sizes its segments and threads by the memory that is free when it starts, so two that start together
//! would count the same memory. Since one keeps the card busy, both end as soon as they would side by side.

use std::{
    env,
    fs::{self, File, Permissions, TryLockError},
    mem,
    os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt},
    process, thread,
    time::{Duration, Instant},
};

use vortica::device::{Device, Target};

use crate::console;

/// The longest wait for a process that has begun to exit.
const EXIT_TIME: Duration = Duration::from_secs(20);
/// The kernel's flag of a thread that is exiting.
const PF_EXITING: u64 = 4;

/// Waits until no other command has the card of this `number`, and keeps it until this process ends. Where the
/// file cannot be locked, or the card not opened, it returns at once.
pub fn wait_for_card(number: u32) {
    let Ok(card) = Device::open(Target::Cuda(number)) else {
        return;
    };
    let path = env::temp_dir().join(format!("vortica-card-{:032x}.lock", card.info().uuid));
    // All users of the card share the file.
    if let Ok(new) = File::create_new(&path) {
        let _ = new.set_permissions(Permissions::from_mode(0o666));
    }
    let Ok(file) = File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NOFOLLOW)
        .open(&path)
    else {
        return;
    };
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        let advice = "to run side by side, give each a --max-device-memory";
        console::say(
            "note",
            format_args!("waiting for another vortica command to finish with the GPU; {advice}"),
        );
        let _ = file.lock();
    }
    // A process loses its lock before the driver has freed its memory, so the file names the last holder.
    let mut holder = [0; 4];
    let start = Instant::now();
    let _ = file.read_at(&mut holder, 0);
    while is_exiting(u32::from_ne_bytes(holder)) && start.elapsed() < EXIT_TIME {
        thread::sleep(Duration::from_millis(10));
    }
    let _ = file.write_at(&process::id().to_ne_bytes(), 0);
    mem::forget(file);
}

/// Whether a thread of the process has begun to exit, and is not yet a zombie.
fn is_exiting(id: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{id}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let mut stats = threads.filter_map(|it| fs::read_to_string(it.path().join("stat")).ok());
    stats.any(|stat| {
        // After the name come the state, five numbers and the flags.
        let mut fields = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let state = fields.next();
        let flags = fields.nth(5).and_then(|it| it.parse::<u64>().ok());
        state != Some("Z") && flags.is_some_and(|it| it & PF_EXITING != 0)
    })
}
