//! Programs, orders and results. Each object is written once, under a name of its own, so a late worker
//! replaces nothing.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    object_store::{Config, GetErrorKind, ObjectStore},
};
use futures_util::{StreamExt, stream};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{Attempt, LIFETIME, Link, persist};
use crate::{
    Result,
    messages::{RunId, nonce},
};

const BUCKET: &str = "vortica-objects";
/// The library waits for ever for a chunk that a restarted server no longer sends.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn set_up(jetstream: &jetstream::Context) -> Attempt<ObjectStore> {
    if let Ok(store) = jetstream.get_object_store(BUCKET).await {
        return Ok(store);
    }
    let config = Config {
        bucket: BUCKET.into(),
        max_age: LIFETIME,
        ..Default::default()
    };
    Ok(jetstream.create_object_store(config).await?)
}

impl Link {
    /// Returns the object's name.
    pub async fn store(&self, run: &RunId, bytes: &[u8]) -> Result<String> {
        persist("store an object", || async {
            let name = format!("{run}/{}", nonce());
            self.objects.put(name.as_str(), &mut &*bytes).await?;
            Ok(name)
        })
        .await
    }

    /// `None` if there is no such object, or it fails its checksum.
    pub async fn fetch(&self, name: &str) -> Result<Option<Vec<u8>>> {
        persist("fetch an object", || async {
            let mut object = match self.objects.get(name).await {
                Err(error)
                    if matches!(
                        error.kind(),
                        GetErrorKind::NotFound | GetErrorKind::InvalidName
                    ) =>
                {
                    return Ok(None);
                }
                found => found?,
            };
            let mut bytes = Vec::new();
            loop {
                bytes.reserve(1 << 20);
                match timeout(CHUNK_TIMEOUT, object.read_buf(&mut bytes)).await? {
                    Ok(0) => return Ok(Some(bytes)),
                    Ok(_) => {}
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                        return Ok(None);
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        })
        .await
    }

    /// What this misses expires.
    pub async fn discard(&self, names: impl IntoIterator<Item = &String>) {
        let delete = |name| async move { drop(self.objects.delete(name).await) };
        stream::iter(names).for_each_concurrent(16, delete).await;
    }
}
