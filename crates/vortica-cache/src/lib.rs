//! What is slow to make, kept on disk. Whatever is wrong with the cache costs only time.
//!
//! A file is `MAGIC`, the SHA-256 of its key and contents, and the contents. The checksum matters
//! because the driver is given no length with a cubin.
//!
//! Kernels are run and keys are trusted, so a folder or a file that another user could have written is
//! ignored. Programs are private, so only their owner can read the files.

mod claim;

use crate::claim::Claim;
use std::{
    env,
    fs::{self, DirBuilder, File, Metadata, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Once,
    time::SystemTime,
};

use sha2::{Digest, Sha256};

/// Ends in the format's version.
const MAGIC: &[u8] = b"vortica cache 1";
const EXTENSION: &str = "entry";
/// The folder of compiled kernels, which is the only one that a package can bring.
pub const KERNELS: &str = "kernels";
/// Where `scripts/package` puts that folder, from the folder of the executable. Nothing is written there.
const PACKAGED: &str = "../share/vortica";
const PRIVATE_FOLDER: u32 = 0o700;
/// Beyond this in one folder, the files that were used longest ago are removed.
const MAX_BYTES: u64 = 2 << 30;

/// Why the cache is not used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The user has no home folder.
    #[error("there is no folder to keep compiled kernels in; set VORTICA_CACHE_DIR")]
    NoFolder,
    /// Another user could plant an entry in this folder.
    #[error(
        "the cache is not used, since other users can write to {}; delete that folder, or set \
         VORTICA_CACHE_DIR to a new one",
        .0.display()
    )]
    Exposed(PathBuf),
}

/// Names one entry of the cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    folder: &'static str,
    digest: [u8; 32],
}

impl Key {
    /// The entry of `folder` whose contents are decided by `inputs`.
    pub fn new(folder: &'static str, inputs: &[&[u8]]) -> Self {
        let hasher = inputs
            .iter()
            .map(Sha256::digest)
            .fold(Sha256::new_with_prefix(MAGIC), Sha256::chain_update);
        let digest = hasher.finalize().into();
        Self { folder, digest }
    }

    /// The entry's contents. If they are missing or damaged, `make` makes them.
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let cache = Place::cache(self.folder);
        let package = Place::package(self.folder);
        if let Some(contents) = cache.iter().chain(&package).find_map(|it| it.read(self)) {
            return Ok(contents);
        }
        // The workers of one machine all want the same kernels at the same time.
        let shared = cache.as_ref().filter(|_| self.folder == KERNELS);
        let _claim = shared.and_then(|it| Claim::wait_for(self.path(&it.folder)).ok());
        if let Some(contents) = shared.and_then(|it| it.read(self)) {
            return Ok(contents);
        }
        let contents = make()?;
        if let Some(Place { folder, .. }) = cache
            && let Err(error) =
                write(&folder, self, &contents).and_then(|()| evict(&folder, MAX_BYTES))
        {
            tracing::debug!(%error, folder = %folder.display(), "could not update the cache");
        }
        Ok(contents)
    }

    /// Whether the entry has a file, which may still be damaged.
    pub fn is_stored(&self) -> bool {
        let places = [Place::cache(self.folder), Place::package(self.folder)];
        places.iter().flatten().any(|it| it.open(self).is_some())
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

/// A folder of entries that only `owner`, this user and root can write to.
struct Place {
    folder: PathBuf,
    owner: u32,
}

impl Place {
    /// The folder of this `name` in the user's cache. It may not exist yet.
    fn cache(name: &str) -> Option<Self> {
        static WARNED: Once = Once::new();
        let owner = this_user();
        let folder = directory().and_then(|root| guarded(root.join(name), owner));
        if let Err(error @ Error::Exposed(_)) = &folder {
            WARNED.call_once(|| tracing::warn!("{error}"));
        }
        folder.ok().map(|folder| Self { folder, owner })
    }

    /// The kernels that came with the executable. Whoever owns that is trusted already.
    fn package(name: &str) -> Option<Self> {
        let executable = env::current_exe().ok().filter(|_| name == KERNELS)?;
        let owner = executable.metadata().ok()?.uid();
        let root = guarded(executable.parent()?.join(PACKAGED), owner).ok()?;
        let folder = guarded(root.join(name), owner).ok()?;
        Some(Self { folder, owner })
    }

    /// The file is judged once it is open, so that no rename can slip another in.
    fn open(&self, key: &Key) -> Option<File> {
        // Opening a named pipe would otherwise wait for a writer.
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = options.open(key.path(&self.folder)).ok()?;
        let found = file.metadata().ok()?;
        let is_sound = found.is_file() && found.len() <= MAX_BYTES;
        (is_sound && is_guarded(&found, self.owner)).then_some(file)
    }

    fn read(&self, key: &Key) -> Option<Vec<u8>> {
        let mut file = self.open(key)?;
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).ok()?;
        let (checksum, binary) = contents.strip_prefix(MAGIC)?.split_first_chunk()?;
        if *checksum != key.checksum(binary) {
            return None;
        }
        // Marks the file as used; a read-only cache evicts nothing and needs no mark.
        let _ = file.set_modified(SystemTime::now());
        Some(binary.to_vec())
    }
}

fn this_user() -> u32 {
    // SAFETY: it takes no pointers.
    unsafe { libc::geteuid() }
}

/// Whether only `owner`, this user and root can write to a file or folder.
fn is_guarded(found: &Metadata, owner: u32) -> bool {
    [owner, this_user(), 0].contains(&found.uid()) && found.mode() & 0o022 == 0
}

/// Returns `folder`, unless it exists and is not [guarded](is_guarded).
fn guarded(folder: PathBuf, owner: u32) -> Result<PathBuf, Error> {
    match folder.metadata() {
        Ok(found) if !is_guarded(&found, owner) => Err(Error::Exposed(folder)),
        _ => Ok(folder),
    }
}

/// The root of the user's cache.
pub fn directory() -> Result<PathBuf, Error> {
    let named = env::var_os("VORTICA_CACHE_DIR").filter(|it| !it.is_empty());
    let root = named
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("vortica")));
    guarded(root.ok_or(Error::NoFolder)?, this_user())
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE_FOLDER)
        .create(folder)
}

fn write(folder: &Path, key: &Key, binary: &[u8]) -> io::Result<()> {
    create_private(folder)?;
    // A folder that was there already may hold files that anyone can read.
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE_FOLDER))?;
    // A temporary file is its owner's alone. The extension lets eviction remove what a killed process
    // left half written.
    let mut file = tempfile::Builder::new()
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

    fn read(folder: &Path, key: &Key) -> Option<Vec<u8>> {
        let place = Place {
            folder: folder.to_owned(),
            owner: this_user(),
        };
        place.read(key)
    }

    #[test]
    fn those_who_want_one_entry_take_turns() {
        let temporary = tempfile::tempdir().unwrap();
        let entry = temporary.path().join("kernels/entry");
        let first = Claim::wait_for(entry.clone()).unwrap();
        let second = std::thread::spawn({
            let entry = entry.clone();
            move || Claim::wait_for(entry.clone()).map(|_| entry.exists())
        });
        std::thread::sleep(Duration::from_millis(50));
        fs::write(&entry, "made").unwrap();
        drop(first);
        assert!(second.join().unwrap().unwrap());
        assert_eq!(
            temporary.path().join("kernels").read_dir().unwrap().count(),
            1
        );
    }

    #[test]
    fn a_file_that_others_can_write_is_ignored() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let key = Key::new("", &[b"a"]);
        write(folder, &key, b"binary").unwrap();
        for (mode, is_read) in [(0o644, true), (0o664, false), (0o606, false)] {
            fs::set_permissions(key.path(folder), Permissions::from_mode(mode)).unwrap();
            assert_eq!(read(folder, &key).is_some(), is_read, "{mode:o}");
        }
    }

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
        let key = Key::new("", &[b"a", b"b"]);
        let other = Key::new("", &[b"ab"]);
        write(folder, &key, b"binary").unwrap();
        fs::copy(key.path(folder), other.path(folder)).unwrap();

        assert_eq!(read(folder, &key).unwrap(), b"binary");
        assert_eq!(read(folder, &other), None);
    }
}
