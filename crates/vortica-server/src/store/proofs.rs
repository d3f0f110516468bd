//! Reading a proof in pieces, so that a slow client holds little memory and no lock.

use rusqlite::{MAIN_DB, OptionalExtension};
use sha2::{Digest, Sha256};

use super::{
    Store,
    checksums::{Hash, damaged},
};
use crate::error::{Kind, Result};

/// A piece has so many bytes, or more where there would be too many: finding each takes time in proportion to the proof.
const PIECE_BYTES: usize = 64 << 10;
const MOST_PIECES: usize = 256;

/// A proof, and how much of it has been read.
#[derive(Clone)]
pub struct ProofReader {
    pub length: usize,
    number: i64,
    expected: Option<Hash>,
    read: usize,
    hasher: Sha256,
}

impl Store {
    /// The proof of a request that is done. All of it has been found intact.
    pub fn open_proof(&self, id: &str) -> Result<ProofReader> {
        let query = "SELECT number, length(bytes), contents FROM requests LEFT JOIN proofs ON request = number WHERE id = ?";
        let found = self
            .connection
            .lock()
            .query_row(query, [id], |row| row.try_into());
        let expired = || Kind::NotFound.because("the proof has just expired");
        let (number, length, expected): (_, Option<usize>, _) =
            found.optional()?.ok_or_else(expired)?;
        let reader = ProofReader {
            length: length
                .filter(|it| *it > 0)
                .ok_or_else(|| damaged("proof"))?,
            number,
            expected,
            read: 0,
            hasher: Sha256::new(),
        };
        let mut trial = reader.clone();
        while self.read_proof(&mut trial)?.is_some() {}
        Ok(reader)
    }

    /// The next piece. The last one comes only if all of them have had the proof's hash.
    pub fn read_proof(&self, reader: &mut ProofReader) -> Result<Option<Vec<u8>>> {
        let left = reader.length - reader.read;
        if left == 0 {
            return Ok(None);
        }
        let mut piece = vec![0; left.min(PIECE_BYTES.max(reader.length / MOST_PIECES))];
        (self
            .connection
            .lock()
            .blob_open(MAIN_DB, c"proofs", c"bytes", reader.number, true)?)
        .read_at_exact(&mut piece, reader.read)?;
        reader.hasher.update(&piece);
        reader.read += piece.len();
        if reader.read == reader.length
            && Some(reader.hasher.clone().finalize().into()) != reader.expected
        {
            return Err(damaged("proof"));
        }
        Ok(Some(piece))
    }
}
