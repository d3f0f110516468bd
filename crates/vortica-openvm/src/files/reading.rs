//! Reading users' files, up to a limit.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use bytesize::ByteSize;

use crate::Error;

pub(crate) fn bad_file(path: &Path, problem: impl Into<String>) -> Error {
    Error::BadFile {
        path: path.to_owned(),
        problem: problem.into(),
    }
}

pub(crate) const MIB: u64 = 1 << 20;
/// The limit on most files.
pub const GIB: u64 = 1 << 30;

/// The contents of a file that should not be empty, nor longer than `limit`. It may be a pipe.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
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
pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
