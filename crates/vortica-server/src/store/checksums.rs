//! SQLite believes its pages. These hashes keep a damaged byte from becoming the proof of another input, or a wrong answer.

use rusqlite::{Connection, Row, types::ValueRef};
use sha2::{Digest, Sha256};

use crate::error::{Error, Kind};

pub(super) type Hash = [u8; 32];

/// The columns of a request that its checksum covers. Its times and attempts decide no result.
const SEALED: [&str; 10] = [
    "id",
    "state",
    "program",
    "kind",
    "label",
    "max_instructions",
    "run",
    "error",
    "prints",
    "contents",
];

pub(super) fn hash_of_input(is_json: bool, bytes: &[u8]) -> Hash {
    Sha256::new_with_prefix([is_json.into()])
        .chain_update(bytes)
        .finalize()
        .into()
}

pub(super) fn hash_of_proof(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

fn checksum(request: &Row) -> rusqlite::Result<Hash> {
    let mut hasher = Sha256::new();
    for column in SEALED {
        hasher.update(match request.get_ref(column)? {
            ValueRef::Null => Default::default(),
            ValueRef::Integer(number) => Sha256::digest(number.to_le_bytes()),
            ValueRef::Real(number) => Sha256::digest(number.to_le_bytes()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Sha256::digest(bytes),
        });
    }
    Ok(hasher.finalize().into())
}

/// Gives the request of this `number` the checksum of its columns as they are now.
pub(super) fn seal(connection: &Connection, number: i64) -> rusqlite::Result<()> {
    let checksum = connection.query_row(
        "SELECT * FROM requests WHERE number = ?",
        [number],
        checksum,
    )?;
    connection.execute(
        "UPDATE requests SET checksum = ? WHERE number = ?",
        (checksum, number),
    )?;
    Ok(())
}

pub(super) fn is_intact(request: &Row) -> bool {
    checksum(request).is_ok_and(|it| request.get("checksum") == Ok(it))
}

/// The error for a damaged `part` of a request.
pub(super) fn damaged(part: &str) -> Error {
    Kind::Machine.because(format_args!(
        "the request's {part} is damaged in the service's store; check the service's disk, and submit it again"
    ))
}
