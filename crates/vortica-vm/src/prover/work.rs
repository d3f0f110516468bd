//! The plan and the segment proofs of a run on disk, so that a run that is cut short can go on.
//!
//! Each run has a folder of its own, named by a hash of all that decides its proofs. A file is
//! `MAGIC`, a SHA-256, and its contents in bitcode. The hash covers the run, the file's name and, for a
//! segment, the plan. A file that fails it counts as missing.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::parts::{Part, Plan};
use crate::{
    Error, Input, Keys, OutputFile, Program,
    error::{attempt, caught},
    files::{DRAFT_PREFIX, GIB, read},
};

/// Ends in the format's version.
const MAGIC: &[u8] = b"vortica work 1";
const PLAN: &str = "plan";

pub(super) struct WorkDir {
    folder: PathBuf,
    run: [u8; 32],
    /// The hash of the plan in use.
    plan: [u8; 32],
    /// Locked, so that no second process works here.
    _lock: File,
}

impl WorkDir {
    /// Opens the folder of this run under `root`, and makes it if it is new.
    pub fn open(root: &Path, keys: &Keys, program: &Program, input: &Input) -> Result<Self, Error> {
        let limit = keys.config().segment_max_memory();
        let identity = (keys.app()?.vk_pre_hash, &program.exe, input.items(), limit);
        let run: [u8; 32] = Sha256::digest(encode(&identity)?).into();
        let folder = root.join(format!("run-{}", hex::encode(&run[..12])));
        let take = || {
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("lock"))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another process is proving this run"),
                TryLockError::Error(cause) => cause,
            })?;
            // What a process that was killed had half written.
            for entry in fs::read_dir(&folder)?.flatten() {
                if entry
                    .file_name()
                    .to_string_lossy()
                    .starts_with(DRAFT_PREFIX)
                {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(lock)
        };
        match take() {
            Ok(_lock) => Ok(Self {
                folder,
                run,
                plan: [0; 32],
                _lock,
            }),
            Err(cause) => Err(Error::Write {
                path: folder,
                cause,
            }),
        }
    }

    /// The stored plan, or else that which `make` makes, which is then stored.
    pub fn plan(&mut self, make: impl FnOnce() -> Result<Plan, Error>) -> Result<Plan, Error> {
        let plan = match self.load(PLAN) {
            Some(plan) => plan,
            None => make().and_then(|plan| self.store(PLAN, &plan).map(|()| plan))?,
        };
        self.plan = Sha256::digest(encode(&plan.segments)?).into();
        Ok(plan)
    }

    pub fn segment(&self, index: usize) -> Option<Part> {
        self.load(&segment_name(index))
    }

    pub fn store_segment(&self, index: usize, part: &Part) -> Result<(), Error> {
        self.store(&segment_name(index), part)
    }

    fn checksum(&self, name: &str, contents: &[u8]) -> [u8; 32] {
        let parts = [&self.run, &self.plan, name.as_bytes(), contents].map(Sha256::digest);
        Sha256::digest(parts.concat()).into()
    }

    fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let bytes = read(&self.folder.join(name), GIB).ok()?;
        let (checksum, contents) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        if *checksum != self.checksum(name, contents) {
            return None;
        }
        caught(|| bitcode::deserialize(contents)).ok()
    }

    fn store(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let contents = encode(value)?;
        let bytes = [MAGIC, &self.checksum(name, &contents), &contents].concat();
        OutputFile::new(&self.folder.join(name), &[])?.write(|out| out.write_all(&bytes))
    }
}

fn segment_name(index: usize) -> String {
    format!("segment-{index}")
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    attempt("encode the work so far", || bitcode::serialize(value))
}
