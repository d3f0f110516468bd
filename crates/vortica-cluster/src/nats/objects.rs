//! The objects of runs: programs, inputs, checkpoints and proofs. Each run has a folder of its own.
//!
//! They have the layout of NATS's object store, so its tools can list and read them. The client library's calls
//! are not used: they believe a replica that lags, leave a consumer behind for each read, and leave the chunks
//! of a write that failed.

use async_nats::{
    HeaderMap,
    header::NATS_ROLLUP,
    jetstream::{self, object_store::Config, stream::Stream},
};
use base64::{Engine, engine::general_purpose::URL_SAFE};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use vortica_runtime::Object;

use super::{Attempt, LIFETIME, Link, last_message, next_message, persist};
use crate::{
    Result,
    messages::{RunId, nonce},
};

const BUCKET: &str = "vortica-objects";
/// Each chunk takes a round trip. Its encoding in an answer must fit the server's limit of 1 MiB.
const CHUNK_BYTES: usize = 512 << 10;

/// An object's description, which is written after its chunks.
#[derive(Serialize, Deserialize)]
struct Description {
    name: String,
    bucket: String,
    /// The end of its chunks' subject. Ours start with the folder, so that one purge takes all of a run.
    nuid: String,
    size: usize,
    chunks: usize,
    digest: String,
    /// Only ours have it. A search for the first chunk would otherwise start at the oldest message.
    #[serde(default)]
    first_sequence: u64,
}

pub(super) async fn set_up(jetstream: &jetstream::Context) -> Attempt<Stream> {
    let name = format!("OBJ_{BUCKET}");
    if let Ok(stream) = jetstream.get_stream(&name).await {
        return Ok(stream);
    }
    let config = Config {
        bucket: BUCKET.into(),
        max_age: LIFETIME,
        ..Default::default()
    };
    jetstream.create_object_store(config).await?;
    Ok(jetstream.get_stream(&name).await?)
}

fn path(folder: &RunId, name: &str) -> String {
    format!("{folder}/{name}")
}

fn description_subject(path: &str) -> String {
    format!("$O.{BUCKET}.M.{}", URL_SAFE.encode(path))
}

fn chunk_subject(nuid: &str) -> String {
    format!("$O.{BUCKET}.C.{nuid}")
}

fn digest(bytes: &[u8]) -> String {
    format!("SHA-256={}", URL_SAFE.encode(Sha256::digest(bytes)))
}

impl Link {
    /// The chunks of an object that it replaces stay until the run's [folder is discarded](Self::discard_folder).
    pub async fn store(&self, folder: &RunId, name: &str, bytes: &[u8]) -> Result<()> {
        let chunk_bytes = CHUNK_BYTES
            .min(self.client.server_info().max_payload / 2)
            .max(1);
        let digest = digest(bytes);
        persist("store an object", || async {
            // A late chunk of an attempt that has failed must not join those of the next.
            let nuid = format!("{folder}.{}", nonce());
            let mut first_sequence = None;
            for chunk in bytes.chunks(chunk_bytes) {
                let stored = async {
                    self.jetstream
                        .publish(chunk_subject(&nuid), chunk.to_vec().into())
                        .await?
                        .await
                };
                match stored.await {
                    Ok(receipt) => _ = first_sequence.get_or_insert(receipt.sequence),
                    // If the store is full, these chunks are part of why.
                    Err(error) => {
                        self.purge_objects(chunk_subject(&nuid)).await;
                        return Err(error.into());
                    }
                }
            }
            let description = Description {
                name: path(folder, name),
                bucket: BUCKET.into(),
                nuid,
                size: bytes.len(),
                chunks: bytes.len().div_ceil(chunk_bytes),
                digest: digest.clone(),
                first_sequence: first_sequence.unwrap_or(0),
            };
            let subject = description_subject(&description.name);
            let mut replacing = HeaderMap::new();
            replacing.insert(NATS_ROLLUP, "sub");
            let json = serde_json::to_vec(&description)?.into();
            self.jetstream
                .publish_with_headers(subject, replacing, json)
                .await?
                .await?;
            Ok(())
        })
        .await
    }

    /// `None` if there is no such object, or it fails its checksum.
    pub async fn fetch(&self, folder: &RunId, name: &str) -> Result<Option<Object>> {
        persist("fetch an object", || async {
            let Some(description) = self.describe(folder, name).await? else {
                return Ok(None);
            };
            let subject = chunk_subject(&description.nuid);
            let mut next = description.first_sequence;
            let mut bytes = Vec::new();
            while bytes.len() < description.size {
                // Any replica may answer the first, which is quicker. What it has is right, but it may lag.
                let chunk = match self
                    .objects
                    .direct_get_next_for_subject(&subject, Some(next))
                    .await
                {
                    Ok(chunk) => Some(chunk),
                    Err(_) => next_message(&self.objects, &subject, next).await?,
                };
                let Some(chunk) = chunk else {
                    return Ok(None);
                };
                bytes.extend_from_slice(&chunk.payload);
                next = chunk.sequence + 1;
            }
            Ok((digest(&bytes) == description.digest).then(|| Object::from_bytes(bytes)))
        })
        .await
    }

    /// Another process has written it, and its `nuid` goes into subjects, so that may hold no wildcard.
    async fn describe(&self, folder: &RunId, name: &str) -> Attempt<Option<Description>> {
        let found = last_message(&self.objects, &description_subject(&path(folder, name))).await?;
        let description =
            found.and_then(|it| serde_json::from_slice::<Description>(&it.payload).ok());
        let is_word = |word: &str| {
            !word.is_empty()
                && word
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        Ok(description.filter(|it| it.nuid.split('.').all(is_word)))
    }

    /// What this misses expires.
    pub async fn discard(&self, folder: &RunId, name: &str) {
        if let Ok(Some(description)) = self.describe(folder, name).await {
            self.purge_objects(description_subject(&path(folder, name)))
                .await;
            self.purge_objects(chunk_subject(&description.nuid)).await;
        }
    }

    /// Deletes the objects of these `names`, and all other chunks in their folder. What this misses expires.
    pub async fn discard_folder(&self, folder: &RunId, names: impl IntoIterator<Item = String>) {
        let forget = |name: String| self.purge_objects(description_subject(&path(folder, &name)));
        stream::iter(names).for_each_concurrent(16, forget).await;
        self.purge_objects(chunk_subject(&format!("{folder}.>")))
            .await;
    }

    async fn purge_objects(&self, subject: String) {
        let _ = self.objects.purge().filter(subject).await;
    }
}
