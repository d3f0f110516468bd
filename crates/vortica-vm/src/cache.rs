//! What is derived from a config or a program, kept on disk under a hash of all that decides it.
//!
//! Verifiers trust these entries, so only what this machine's CPU has computed goes in.

use openvm_sdk::OPENVM_VERSION;
use serde::{Serialize, de::DeserializeOwned};
use vortica::device::CacheKey;

use crate::{Error, wire};

/// What `make` makes of `inputs`, from the cache if it is there.
pub(crate) fn cached<T: Serialize + DeserializeOwned>(
    kind: &str,
    inputs: &impl Serialize,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    cached_in("keys", kind, inputs, make)
}

/// The same in another `folder` of the cache, which is trimmed apart from the keys.
pub(crate) fn cached_in<T: Serialize + DeserializeOwned>(
    folder: &'static str,
    kind: &str,
    inputs: &impl Serialize,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let versions = [env!("CARGO_PKG_VERSION"), OPENVM_VERSION].map(str::as_bytes);
    let name = [
        versions[0],
        versions[1],
        kind.as_bytes(),
        &wire::encode(inputs)?,
    ];
    let bytes = CacheKey::new(folder, &name).get_or_make(|| wire::encode(&make()?))?;
    wire::decode("an entry of the cache", &bytes)
}
