//! Programs, requests and proofs in one SQLite file. Each change is one transaction, which is on the disk when
//! its call returns.

mod programs;
mod requests;

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use parking_lot::Mutex;
pub use programs::ProgramFiles;
use rusqlite::{Connection, ErrorCode, ffi};

use crate::{
    StartError,
    error::{Error, Kind, Result},
};

const FILE: &str = "service.sqlite";
/// The `user_version` that `schema.sql` sets.
const VERSION: i64 = 1;
/// A service that has just been killed may take a moment to lose its lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Large pages suit inputs and proofs, and the file shrinks as those expire. Setting that writes, so it is
/// done only once, and a later start needs no room on the disk.
const NEW_FILE: &str = "PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL;";
const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 33554432;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY;";

pub struct Store {
    folder: PathBuf,
    connection: Mutex<Connection>,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, StartError> {
        let path = folder.join(FILE);
        let unusable = |path: &Path, cause: String| StartError::Store {
            path: path.to_owned(),
            cause,
        };
        // Inputs may be private.
        (DirBuilder::new().recursive(true).mode(0o700).create(folder))
            .map_err(|cause| unusable(folder, cause.to_string()))?;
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
            let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if version == 0 {
                transaction.execute_batch(include_str!("schema.sql"))?;
            }
            transaction.commit()?;
            Ok::<_, rusqlite::Error>((connection, version))
        };
        match open() {
            Ok((connection, ..=VERSION)) => Ok(Self {
                folder: folder.to_owned(),
                connection: Mutex::new(connection),
            }),
            Ok((_, version)) => Err(StartError::LaterFormat { path, version }),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                Err(StartError::InUse(folder.to_owned()))
            }
            Err(error) => Err(unusable(&path, error.to_string())),
        }
    }

    /// Fails unless the disk has room for so many new `bytes`, and a `reserve` beyond them.
    pub fn check_room(&self, bytes: u64, reserve: u64) -> Result<()> {
        let disk = rustix::fs::statvfs(&self.folder).map_err(|cause| {
            Kind::Machine.because(format_args!(
                "cannot read the free space of --data-dir: {cause}"
            ))
        })?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // They are written to the log, and then to the file.
        if free < reserve.saturating_add(2 * bytes) {
            let [free, reserve] = [free, reserve].map(ByteSize::b);
            return Err(Kind::DiskFull.because(format_args!(
                "the service's disk has {free} free, of which --min-free-disk keeps {reserve} for accepted work; \
                 free some space, or lower --keep-results"
            )));
        }
        Ok(())
    }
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
