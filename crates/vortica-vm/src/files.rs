//! Reading users' files, and replacing them without ever leaving half a file.

use std::{
    borrow::Cow,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use bytesize::ByteSize;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::{Error, error::caught, file_kinds::FileKind};

pub(crate) fn bad_file(path: &Path, problem: impl Into<String>) -> Error {
    Error::BadFile {
        path: path.to_owned(),
        problem: problem.into(),
    }
}

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const GIB: u64 = 1 << 30;
/// How the name of a file starts while it is being written.
pub(crate) const DRAFT_PREFIX: &str = ".vortica";

/// The contents of a file that should not be empty, nor longer than `limit`. It may be a pipe.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let bytes = Some(read_or_empty(path, limit)?).filter(|bytes| !bytes.is_empty());
    bytes.ok_or_else(|| bad_file(path, "the file is empty"))
}

/// Reads a file of at most `limit` bytes, which may be empty.
pub(crate) fn read_or_empty(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    match file.metadata() {
        Ok(metadata) if metadata.len() > limit => Err(too_large(path, limit)),
        _ => read_from(file, path, limit),
    }
}

/// Reads at most `limit` bytes from an open file, which errors call `path`.
pub(crate) fn read_from(file: impl Read, path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    match file.take(limit + 1).read_to_end(&mut bytes) {
        Err(cause) => Err(unreadable(path, cause)),
        Ok(length) if length as u64 > limit => Err(too_large(path, limit)),
        Ok(_) => Ok(bytes),
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    let path = path.to_owned();
    Error::Read { path, cause }
}

fn too_large(path: &Path, limit: u64) -> Error {
    let limit = ByteSize::b(limit);
    bad_file(
        path,
        format!("larger than {limit}, the limit for such a file"),
    )
}

/// The `bytes` of a file as text, in the encoding that its byte order mark names, or else in UTF-8.
pub(crate) fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A file of this `kind`, in the binary form of `openvm-sdk`.
pub(crate) fn read_object<T: DeserializeOwned>(
    path: &Path,
    kind: FileKind,
    limit: u64,
) -> Result<T, Error> {
    let bytes = read(path, limit)?;
    caught(|| bitcode::deserialize(&bytes)).map_err(|_| kind.incomplete(&bytes, path))
}

/// Reads and decodes a JSON file of this `kind`.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, kind: FileKind) -> Result<T, Error> {
    let bytes = read(path, 64 * MIB)?;
    caught(|| serde_json::from_str(&as_text(&bytes))).map_err(|cause| {
        kind.refuse(
            &bytes,
            path,
            format!("not a complete {} of OpenVM 2.0 ({cause})", kind.name()),
        )
    })
}

/// Who may read a new file or folder.
#[derive(Clone, Copy, Debug)]
pub enum Readers {
    /// Whoever the umask allows.
    Any,
    /// Its owner alone.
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

    pub(crate) fn for_readers(
        path: &Path,
        in_use: &[&Path],
        readers: Readers,
    ) -> Result<Self, Error> {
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
