//! What is derived from a config or a program, kept on disk under a hash of all that decides it.
//!
//! Verifiers trust these entries, so only what this machine's CPU has computed goes in. The code that computed
//! them decides them too, so each build has entries of its own.

use serde::{Serialize, de::DeserializeOwned};
use vortica_cache::Key;

use crate::{Error, wire};

/// What `make` makes of `inputs`, from the cache if it is there.
pub(crate) fn cached<T: Serialize + DeserializeOwned>(
    kind: &str,
    inputs: &impl Serialize,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    cached_in("keys", kind, inputs, make)
}

/// Like [`cached`], but in a `folder` of the cache that is trimmed apart from the keys.
pub(crate) fn cached_in<T: Serialize + DeserializeOwned>(
    folder: &'static str,
    kind: &str,
    inputs: &impl Serialize,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    // The linker's hash of the executable. Without it nothing tells one build from the next.
    let Some(build) = buildid::build_id() else {
        return make();
    };
    let name = [build, kind.as_bytes(), &wire::encode(inputs)?];
    let bytes = Key::new(folder, &name).get_or_make(|| wire::encode(&make()?))?;
    wire::decode("an entry of the cache", &bytes)
}
