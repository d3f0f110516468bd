//! Replacing users' files without ever leaving half a file.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use serde::Serialize;
use tempfile::NamedTempFile;

use crate::Error;

/// How the name of a file starts while it is being written.
pub const DRAFT_PREFIX: &str = ".vortica";

/// Who may read a new file or folder.
#[derive(Clone, Copy, Debug)]
pub enum Readers {
    /// Whoever the umask allows.
    Any,
    /// The file's owner alone.
    Owner,
}

impl Readers {
    fn folder_mode(self) -> u32 {
        match self {
            Self::Any => 0o777,
            Self::Owner => 0o700,
        }
    }

    /// The permissions of a file, before the umask.
    pub fn file_mode(self) -> u32 {
        self.folder_mode() & 0o666
    }
}

/// Creates `folder` and those above it, so that they are there after a power cut.
pub fn create_folder(folder: &Path, readers: Readers) -> io::Result<()> {
    let folder = path::absolute(folder)?;
    let new = folder.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new()
        .recursive(true)
        .mode(readers.folder_mode())
        .create(&folder)?;
    folder.ancestors().take(new).try_for_each(sync_name)
}

/// Puts the name of a file or folder on the disk. Syncing the file itself covers only its contents.
fn sync_name(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied};
    match File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all()) {
        // Some file systems cannot sync a folder, and none can sync one that may only be written.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied) => Ok(()),
        synced => synced,
    }
}

/// A file to be written at the end of a long job, known at the start to be writable.
#[derive(Debug)]
pub struct OutputFile {
    /// The file's path, as the user named it.
    path: PathBuf,
    target: PathBuf,
    readers: Readers,
}

impl OutputFile {
    /// Checks that `path` can be written and is not `in_use` by this job, and creates its folder.
    pub fn new(path: &Path, in_use: &[&Path]) -> Result<Self, Error> {
        Self::for_readers(path, in_use, Readers::Any)
    }

    /// Like [`new`](Self::new), but the file and its new folders are for these `readers`.
    pub fn for_readers(path: &Path, in_use: &[&Path], readers: Readers) -> Result<Self, Error> {
        let check = || {
            let target = resolve(path)?;
            let refuse = |reason| Err(io::Error::other(reason));
            match fs::metadata(&target) {
                Ok(old) if !old.is_file() => return refuse("it is not a regular file"),
                Ok(old) if old.permissions().readonly() => return refuse("it is read-only"),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                return refuse("it names a folder");
            }
            if in_use
                .iter()
                .any(|other| resolve(other).is_ok_and(|other| other == target))
            {
                return refuse("this command already uses it");
            }
            draft_beside(&target, readers)?;
            Ok(target)
        };
        let path = path.to_owned();
        match check() {
            Ok(target) => Ok(Self {
                path,
                target,
                readers,
            }),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }

    /// Replaces the file by what `contents` writes. After a failure or a crash it is as it was, and after
    /// success it outlasts a power cut.
    pub fn write(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let replace = || {
            let mut writer = BufWriter::new(draft_beside(&self.target, self.readers)?);
            contents(&mut writer)?;
            let draft = writer.into_inner()?;
            draft.as_file().sync_all()?;
            draft.persist(&self.target)?;
            sync_name(&self.target)
        };
        replace().map_err(|cause| Error::Write {
            path: self.path.clone(),
            cause,
        })
    }

    pub(crate) fn write_object(&self, value: &impl Serialize) -> Result<(), Error> {
        self.write(|out| out.write_all(&bitcode::serialize(value).map_err(io::Error::other)?))
    }

    pub(crate) fn write_json(&self, value: &impl Serialize) -> Result<(), Error> {
        self.write(|out| Ok(serde_json::to_writer_pretty(out, value)?))
    }
}

/// `path` made absolute and, if the file exists, with its links followed.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| path::absolute(path))
}

/// A temporary file on the file system of `target`.
fn draft_beside(target: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    create_folder(folder, readers)?;
    let permissions = Permissions::from_mode(readers.file_mode());
    tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(permissions)
        .tempfile_in(folder)
}
