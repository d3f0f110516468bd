//! The objects of runs: programs, inputs, checkpoints and proofs. Each run has a folder of its own.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    object_store::{Config, GetErrorKind, ObjectStore},
};
use futures_util::{StreamExt, stream};
use tokio::{io::AsyncReadExt, time::timeout};
use vortica_runtime::Object;

use super::{Attempt, LIFETIME, Link, persist};
use crate::{Result, messages::RunId};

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

fn path(folder: &RunId, name: &str) -> String {
    format!("{folder}/{name}")
}

impl Link {
    pub async fn store(&self, folder: &RunId, name: &str, bytes: &[u8]) -> Result<()> {
        let name = path(folder, name);
        persist("store an object", || async {
            self.objects.put(name.as_str(), &mut &*bytes).await?;
            Ok(())
        })
        .await
    }

    /// `None` if there is no such object, or it fails its checksum.
    pub async fn fetch(&self, folder: &RunId, name: &str) -> Result<Option<Object>> {
        let name = &path(folder, name);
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
                    Ok(0) => return Ok(Some(Object::from_bytes(bytes))),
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
    pub async fn discard(&self, folder: &RunId, names: Vec<String>) {
        let delete = |name: String| async move {
            let _ = self.objects.delete(path(folder, &name)).await;
        };
        stream::iter(names).for_each_concurrent(16, delete).await;
    }
}
