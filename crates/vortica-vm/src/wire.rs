//! The encodings of what goes to another process, or into a work folder.

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest as _, Sha256};
use vortica_runtime::Cause;

use crate::{
    Error,
    error::{attempt, caught},
};

pub(crate) type Hash = [u8; 32];

pub(crate) fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    attempt("encode a message", || bitcode::serialize(value))
}

pub(crate) fn decode<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T, Error> {
    caught(|| bitcode::deserialize(bytes)).map_err(|cause| Error::BadMessage { what, cause })
}

/// Appends `bytes` behind their length. Bulk data goes so, since serde would visit every byte.
pub(crate) fn push_frame(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// What calls of [`push_frame`] have appended.
pub(crate) fn frames(mut bytes: &[u8]) -> Result<Vec<&[u8]>, Cause> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let next = (bytes.split_first_chunk())
            .and_then(|(length, rest)| rest.split_at_checked(u64::from_le_bytes(*length) as usize));
        let (frame, rest) = next.ok_or("it is cut short")?;
        frames.push(frame);
        bytes = rest;
    }
    Ok(frames)
}

/// Lets a type that serde knows be an object of the runtime.
macro_rules! serde_payload {
    ($type:ty) => {
        impl vortica_runtime::Payload for $type {
            fn encode(&self, out: &mut Vec<u8>) -> Result<(), vortica_runtime::Cause> {
                out.extend(bitcode::serialize(self)?);
                Ok(())
            }

            fn decode(bytes: &[u8]) -> Result<Self, vortica_runtime::Cause> {
                Ok(bitcode::deserialize(bytes)?)
            }
        }
    };
}
pub(crate) use serde_payload;
