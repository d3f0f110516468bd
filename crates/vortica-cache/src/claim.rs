//! Lets one process make an entry while the others that want it wait.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

/// A process that holds a claim for so long may have been stopped, so the entry is then made twice.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(10);

/// A locked file beside the entry. The system unlocks it if the process dies.
pub(crate) struct Claim {
    path: PathBuf,
    _file: File,
}

impl Claim {
    pub fn wait_for(entry: PathBuf) -> io::Result<Self> {
        entry.parent().map(crate::create_private).transpose()?;
        let path = entry.with_extension("claim");
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)?;
        let start = Instant::now();
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < PATIENCE
        {
            thread::sleep(PAUSE);
        }
        Ok(Self { path, _file: file })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
