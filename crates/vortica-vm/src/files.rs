//! Reading users' files, and replacing them without ever leaving half a file.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use bytesize::ByteSize;
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::{Error, error::caught};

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

/// The same as text, without the byte order mark that Windows editors add.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    Ok(as_text(&read(path, limit)?, path)?.to_owned())
}

/// The `bytes` of a file as text, without a byte order mark.
pub(crate) fn as_text<'a>(bytes: &'a [u8], path: &Path) -> Result<&'a str, Error> {
    let text = str::from_utf8(bytes).map_err(|_| bad_file(path, "not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// A file in the binary form of `openvm-sdk`. Errors call it `what`.
pub(crate) fn read_object<T: DeserializeOwned>(
    path: &Path,
    what: &str,
    limit: u64,
) -> Result<T, Error> {
    as_object(&read(path, limit)?, path, what)
}

/// Decodes the `bytes` of one of OpenVM's binary files.
pub(crate) fn as_object<T: DeserializeOwned>(
    bytes: &[u8],
    path: &Path,
    what: &str,
) -> Result<T, Error> {
    caught(|| bitcode::deserialize(bytes))
        .map_err(|_| bad_file(path, format!("not a complete {what} of OpenVM 2.0")))
}

/// Reads and decodes a JSON file.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Error> {
    let bad = |cause| {
        bad_file(
            path,
            format!("not a complete {what} of OpenVM 2.0 ({cause})"),
        )
    };
    let text = read_text(path, 64 * MIB)?;
    caught(|| serde_json::from_str(&text)).map_err(bad)
}

/// A file to be written at the end of a long job, known at the start to be writable.
#[derive(Debug)]
pub struct OutputFile {
    /// The file's path, as the user named it.
    path: PathBuf,
    target: PathBuf,
}

impl OutputFile {
    /// Checks that `path` can be written and is not `in_use` by this job, and creates its folder.
    pub fn new(path: &Path, in_use: &[&Path]) -> Result<Self, Error> {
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
            draft_beside(&target)?;
            Ok(target)
        };
        let path = path.to_owned();
        match check() {
            Ok(target) => Ok(Self { path, target }),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }

    /// Replaces the file by what `contents` writes. After a failure or a crash it is as it was.
    pub fn write(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let replace = || {
            let mut writer = BufWriter::new(draft_beside(&self.target)?);
            contents(&mut writer)?;
            let draft = writer.into_inner()?;
            draft.as_file().sync_all()?;
            draft.persist(&self.target)?;
            Ok(())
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

/// A temporary file on the file system of `target`, with the permissions of any new file.
fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let permissions = Permissions::from_mode(0o666);
    tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(permissions)
        .tempfile_in(folder)
}
