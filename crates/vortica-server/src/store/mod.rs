//! Programs, requests and proofs in one SQLite file. Each change is one transaction, which is on the disk when
//! its call returns.
//!
//! Inputs and programs may be private. So only the service's user can read the files, and what is deleted is
//! overwritten in the database and dropped from its log.

mod checksums;
mod migrations;
mod programs;
mod proofs;
mod requests;

use crate::flags::{DATA_DIR, KEEP_RESULTS, MIN_FREE_DISK};
use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bytesize::ByteSize;
use parking_lot::Mutex;
pub use programs::ProgramFiles;
pub use requests::Filter;
use rusqlite::{Connection, ErrorCode, ffi};
use vortica_openvm::files::{Readers, create_folder};

use self::migrations::{VERSION, migrate};
use crate::{
    StartError,
    error::{Error, Kind, Result},
};

const FILE: &str = "service.sqlite";
const LOG: &str = "service.sqlite-wal";
/// A service that has just been killed may take a moment to lose its lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Large pages suit inputs and proofs, and the file shrinks as those expire. Setting that writes, so it is
/// done only once, and a later start needs no room on the disk.
const NEW_FILE: &str = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;";
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA secure_delete = ON;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;";

pub struct Store {
    folder: PathBuf,
    connection: Mutex<Connection>,
    /// Whether the log may still hold something that has been deleted.
    holds_deleted: AtomicBool,
    /// The program whose load has been counted, and has not ended.
    loading: Mutex<Option<String>>,
    /// The ids of requests that the store has ended for damage, and of which the service has not yet heard.
    found_damaged: Mutex<Vec<String>>,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, StartError> {
        let path = folder.join(FILE);
        let unusable = |path: &Path, cause: String| StartError::Store {
            path: path.to_owned(),
            cause,
        };
        make_private(folder).map_err(|cause| unusable(folder, cause.to_string()))?;
        // A relative path could read as one of SQLite's URIs.
        let absolute =
            std::path::absolute(&path).map_err(|cause| unusable(folder, cause.to_string()))?;
        let open = || {
            let mut connection = Connection::open(absolute)?;
            connection.busy_timeout(LOCK_TIMEOUT)?;
            // The lock keeps out a second service, and spares the log shared memory, which faults on a full disk.
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
            if connection.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0))? == 0 {
                connection.execute_batch(NEW_FILE)?;
            }
            connection.execute_batch(SETTINGS)?;
            let transaction = connection.transaction()?;
            let version = migrate(&transaction)?;
            transaction.commit()?;
            Ok::<_, rusqlite::Error>((connection, version))
        };
        match open() {
            Ok((connection, ..=VERSION)) => Ok(Self {
                folder: folder.to_owned(),
                connection: Mutex::new(connection),
                // The service before this one may have been killed after a deletion.
                holds_deleted: AtomicBool::new(true),
                loading: Mutex::default(),
                found_damaged: Mutex::default(),
            }),
            Ok((_, version)) => Err(StartError::LaterFormat { path, version }),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                Err(StartError::InUse(folder.to_owned()))
            }
            Err(error) => Err(unusable(&path, error.to_string())),
        }
    }

    /// Empties the log after a deletion, since it has the pages as they were before.
    fn erase_deleted(&self, connection: &Connection) {
        let checkpoint = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
            row.get::<_, bool>(0)
        });
        // It fails on a full disk, and its first column says whether it was kept from finishing.
        self.holds_deleted
            .store(checkpoint.unwrap_or(true), Ordering::Relaxed);
    }

    /// Moves all of the log into the database, which is then whole by itself.
    pub fn empty_log(&self) {
        self.erase_deleted(&self.connection.lock());
    }

    /// Does that again if it has failed, or has not been done since the start.
    pub fn finish_erasing(&self) {
        if self.holds_deleted.load(Ordering::Relaxed) {
            self.empty_log();
        }
    }

    /// Fails unless the disk has room for so many new `bytes`, and a `reserve` beyond them.
    pub fn check_room(&self, bytes: u64, reserve: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.folder).map_err(|cause| {
            Kind::Machine.because(format_args!(
                "cannot read the free space of {DATA_DIR}: {cause}"
            ))
        })?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // They are written to the log, and then to the file.
        if free < reserve.saturating_add(2 * bytes) {
            let [free, reserve] = [free, reserve].map(ByteSize::b);
            return Err(Kind::DiskFull.because(format_args!(
                "the service's disk has {free} free, of which {MIN_FREE_DISK} keeps {reserve} for accepted work; \
                 free some space, or lower {KEEP_RESULTS}"
            )));
        }
        Ok(())
    }
}

/// Creates `folder` and the database's file, and leaves both files to their owner alone. SQLite gives a new log the
/// permissions of its database.
fn make_private(folder: &Path) -> io::Result<()> {
    let mode = Readers::Owner.file_mode();
    create_folder(folder, Readers::Owner)?;
    File::options()
        .append(true)
        .create(true)
        .mode(mode)
        .open(folder.join(FILE))?;
    let mut files = [FILE, LOG]
        .map(|name| folder.join(name))
        .into_iter()
        .filter(|it| it.exists());
    files.try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(mode)))
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error().map(|it| it.extended_code) {
            // The second is what a quota gives.
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE) => Kind::DiskFull.because(format_args!(
                "the service cannot write to its disk ({error}); free some space, and try again"
            )),
            Some(ffi::SQLITE_TOOBIG) => Kind::TooLarge.because(
                "the service stores no input or proof above 1 GB; for a long run, ask for kind=stark",
            ),
            _ => Kind::Machine.because(format_args!("the service's store has failed: {error}")),
        }
    }
}
