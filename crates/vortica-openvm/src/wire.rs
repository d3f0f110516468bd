//! The encoding of what goes to another process, into a work folder or into the cache.

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest as _, Sha256};
use vortica_failure::Failure;

use crate::{
    Error, Step,
    calls::{attempt, caught},
};

/// A SHA-256.
pub type Hash = [u8; 32];

/// Hashes `bytes`.
pub fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// Encodes `value` in bitcode, as OpenVM's files are.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    attempt(Step::Encode, || bitcode::serialize(value))
}

/// Decodes `bytes` that may be damaged. An error calls them `what`.
pub fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Error> {
    caught(|| bitcode::deserialize(bytes)).map_err(|cause| Failure::bad_message(what, cause).into())
}
