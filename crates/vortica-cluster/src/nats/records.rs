//! The runs, in a key-value store. Only a run's client writes its record.

use std::collections::HashSet;

use async_nats::jetstream::{
    self,
    kv::{Store, UpdateErrorKind},
    stream,
};

use super::{Attempt, LIFETIME, Link, last_message, next_message, persist};
use crate::{
    Result, RunState,
    messages::{self, Record, RunId},
};

const BUCKET: &str = "vortica-runs";

/// The library's own call to create a bucket fails on a 2.9 server, so this makes the bucket's stream.
pub(super) async fn set_up(jetstream: &jetstream::Context) -> Attempt<Store> {
    let config = stream::Config {
        name: format!("KV_{BUCKET}"),
        subjects: vec![format!("$KV.{BUCKET}.>")],
        max_messages_per_subject: 1,
        max_age: LIFETIME,
        allow_rollup: true,
        allow_direct: true,
        ..Default::default()
    };
    jetstream.get_or_create_stream(config).await?;
    Ok(jetstream.get_key_value(BUCKET).await?)
}

/// What a key holds.
pub(crate) struct Slot {
    /// Zero if it holds nothing.
    pub revision: u64,
    /// Also `None` for a record of another version.
    pub record: Option<Record>,
}

impl Link {
    pub async fn slot(&self, key: &str) -> Result<Slot> {
        let subject = format!("$KV.{BUCKET}.{key}");
        let entry = persist("look a run up", || {
            last_message(&self.records.stream, &subject)
        })
        .await?;
        Ok(Slot {
            revision: entry.as_ref().map_or(0, |entry| entry.sequence),
            record: entry.and_then(|entry| read(&entry.payload)),
        })
    }

    /// The record of `run`, while its jobs are worth doing.
    pub async fn open_run(&self, run: &RunId) -> Result<Option<Record>> {
        let record = self.slot(run.key()).await?.record;
        Ok(record.filter(|record| record.id == *run && record.state == RunState::Open))
    }

    /// Writes `record` over that `revision`, and returns the new one. `None` if another client has
    /// written since.
    pub async fn write(&self, record: &Record, mut revision: u64) -> Result<Option<u64>> {
        let key = record.id.key();
        loop {
            let written = persist("record the run", || async {
                match self
                    .records
                    .update(key, self.message(record).into(), revision)
                    .await
                {
                    Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => Ok(None),
                    written => Ok(Some(written?)),
                }
            });
            if let Some(revision) = written.await? {
                return Ok(Some(revision));
            }
            // It may be a write of our own, whose answer was lost.
            let slot = self.slot(key).await?;
            match slot.record {
                Some(found) if found.client == record.client => revision = slot.revision,
                _ => return Ok(None),
            }
        }
    }

    /// Keeps the record of a run that has ended, since the next run of its command takes its slot.
    pub async fn keep_ended(&self, record: &Record) {
        let _ = self
            .records
            .put(format!("ended.{}", record.id), self.message(record).into())
            .await;
    }

    /// The record of every run, the one that was written last first. The library's listing can wait for ever
    /// for a record that has been replaced meanwhile.
    pub async fn runs(&self) -> Attempt<Vec<Record>> {
        let all = format!("$KV.{BUCKET}.>");
        let mut next = 1;
        let mut records = Vec::new();
        while let Some(message) = next_message(&self.records.stream, &all, next).await? {
            next = message.sequence + 1;
            records.extend(read(&message.payload));
        }
        let mut seen = HashSet::new();
        Ok(records
            .into_iter()
            .rev()
            .filter(|it| seen.insert(it.id.clone()))
            .collect())
    }
}

fn read(value: &[u8]) -> Option<Record> {
    messages::decode(value)?.body.ok()
}
