//! What is slow to make, kept on disk. Whatever is wrong with the cache costs only time.
//!
//! A file is `MAGIC`, the SHA-256 of its key and contents, and the contents. The checksum matters
//! because the driver is given no length with a cubin.

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};

use crate::setting;

/// Ends in the format's version.
const MAGIC: &[u8] = b"vortica cache 1";
const EXTENSION: &str = "entry";
/// Where `scripts/package` puts entries, from the folder of the executable. Nothing is written there.
const PACKAGED: &str = "../share/vortica";
/// Beyond this in one folder, the files that were used longest ago are removed.
const MAX_BYTES: u64 = 2 << 30;

/// Names one entry of the cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    folder: &'static str,
    digest: [u8; 32],
}

impl Key {
    /// The entry of `folder` whose contents are decided by `inputs`.
    pub fn new(folder: &'static str, inputs: &[&[u8]]) -> Self {
        let hasher = (inputs.iter().map(Sha256::digest))
            .fold(Sha256::new_with_prefix(MAGIC), Sha256::chain_update);
        let digest = hasher.finalize().into();
        Self { folder, digest }
    }

    /// The entry's contents. If they are missing or damaged, `make` makes them.
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        if let Some(contents) = self.places().find_map(|folder| read(&folder, self)) {
            return Ok(contents);
        }
        let contents = make()?;
        let Some(folder) = self.folder() else {
            return Ok(contents);
        };
        if let Err(error) = write(&folder, self, &contents).and_then(|()| evict(&folder, MAX_BYTES))
        {
            tracing::debug!(%error, folder = %folder.display(), "could not update the cache");
        }
        Ok(contents)
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.places().any(|folder| self.path(&folder).is_file())
    }

    /// Where the entry may be: in the cache, or among those that were packaged with the executable.
    fn places(&self) -> impl Iterator<Item = PathBuf> {
        let executable = env::current_exe().ok();
        let packaged =
            executable.and_then(|it| Some(it.parent()?.join(PACKAGED).join(self.folder)));
        self.folder().into_iter().chain(packaged)
    }

    fn folder(&self) -> Option<PathBuf> {
        Some(directory()?.join(self.folder))
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder
            .join(hex::encode(self.digest))
            .with_extension(EXTENSION)
    }

    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        Sha256::new_with_prefix(self.digest)
            .chain_update(binary)
            .finalize()
            .into()
    }
}

pub(crate) fn directory() -> Option<PathBuf> {
    setting("VORTICA_CACHE_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("vortica")))
}

fn read(folder: &Path, key: &Key) -> Option<Vec<u8>> {
    let path = key.path(folder);
    fs::metadata(&path)
        .ok()
        .filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    let contents = fs::read(&path).ok()?;
    let (checksum, binary) = contents.strip_prefix(MAGIC)?.split_first_chunk()?;
    if *checksum != key.checksum(binary) {
        return None;
    }
    // Marks the file as used; a read-only cache evicts nothing and needs no mark.
    let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(binary.to_vec())
}

fn write(folder: &Path, key: &Key, binary: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Readable by all, so that one user can fill a cache for another. The extension lets eviction
    // remove what a killed process left half written.
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .suffix(&format!(".{EXTENSION}"))
        .tempfile_in(folder)?;
    file.write_all(&[MAGIC, &key.checksum(binary), binary].concat())?;
    file.persist(key.path(folder))?;
    Ok(())
}

fn evict(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let path =
            Some(entry.path()).filter(|path| path.extension() == Some(EXTENSION.as_ref()))?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter_map(describe)
        .collect();
    files.sort_unstable();
    let mut total = 0;
    for (_, bytes, path) in files.into_iter().rev() {
        total += bytes;
        if total > max_bytes {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn eviction_removes_the_least_recently_used_and_nothing_foreign() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let keys = [1, 2, 3].map(|byte| Key::new("", &[&[byte]]));
        for (seconds, key) in (1..).zip(&keys) {
            write(folder, key, &[0; 1000]).unwrap();
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            File::open(key.path(folder))
                .unwrap()
                .set_modified(written)
                .unwrap();
        }
        fs::write(folder.join("notes.txt"), [0; 5000]).unwrap();
        read(folder, &keys[0]).unwrap();

        evict(folder, 2500).unwrap();

        assert_eq!(
            keys.map(|key| read(folder, &key).is_some()),
            [true, false, true]
        );
        assert!(folder.join("notes.txt").exists());
    }

    #[test]
    fn a_file_under_another_name_is_refused() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let (key, other) = (Key::new("", &[b"a", b"b"]), Key::new("", &[b"ab"]));
        write(folder, &key, b"binary").unwrap();
        fs::copy(key.path(folder), other.path(folder)).unwrap();

        assert_eq!(read(folder, &key).unwrap(), b"binary");
        assert_eq!(read(folder, &other), None);
    }
}
