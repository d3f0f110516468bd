//! A client's hold on a run: a new one, or that of a client that is gone.
//!
//! Runs of one command share a fingerprint and differ in their slot, so two at once do not mix.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use vortica_runtime::Counts;

use crate::{
    Error, Result, RunState,
    messages::{Record, RunId},
    nats::{LIFETIME, Link},
    roster,
};

pub struct Claim {
    pub record: Record,
    revision: u64,
}

/// The keys for one command.
pub struct Slots {
    link: Arc<Link>,
    fingerprint: String,
    client: String,
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Slots {
    pub async fn new(link: &Arc<Link>, fingerprint: [u8; 32]) -> Result<Self> {
        Ok(Self {
            link: link.clone(),
            fingerprint: hex::encode(&fingerprint[..12]),
            client: roster::attend(link).await?,
        })
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        (0u64..).map(|slot| format!("{}-{slot}", self.fingerprint))
    }

    /// Takes over an open run whose client does not answer, unless its objects may soon expire.
    pub async fn pick_up(&self) -> Result<Option<Claim>> {
        for key in self.keys() {
            let slot = self.link.slot(&key).await?;
            if slot.revision == 0 {
                break;
            }
            let Some(mut record) = slot.record.filter(|it| it.state == RunState::Open) else {
                continue;
            };
            let age = now().saturating_sub(Duration::from_secs(record.opened));
            if age > LIFETIME / 2 || roster::attends(&self.link, &record.client).await {
                continue;
            }
            record.client = self.client.clone();
            if let Some(revision) = self.link.write(&record, slot.revision).await? {
                return Ok(Some(Claim { record, revision }));
            }
        }
        Ok(None)
    }

    /// A folder for the objects of a new run.
    pub fn new_folder(&self) -> RunId {
        RunId::new(&self.fingerprint)
    }

    /// Stores a new run in the first slot without an open one.
    pub async fn open(&self, folder: &RunId, label: &str) -> Result<Claim> {
        let link = &self.link;
        let mut record = Record {
            id: folder.clone(),
            state: RunState::Open,
            label: label.to_owned(),
            client: self.client.clone(),
            opened: now().as_secs(),
            journal: link.last_event().await?,
            folder: folder.clone(),
            segments: 0,
            proofs: 0,
            proved: 0,
        };
        for key in self.keys() {
            let slot = link.slot(&key).await?;
            record.id = RunId::new(&key);
            if slot
                .record
                .is_none_or(|other| other.state != RunState::Open)
                && let Some(revision) = link.write(&record, slot.revision).await?
            {
                return Ok(Claim { record, revision });
            }
        }
        unreachable!("the slots have no end")
    }
}

impl Claim {
    /// Stores the record, with these `counts`.
    pub async fn save(&mut self, link: &Link, counts: Counts) -> Result<()> {
        let record = &mut self.record;
        // A client that has picked the run up counts again from the start.
        record.segments = record.segments.max(counts.segments);
        record.proofs = record.proofs.max(counts.proofs);
        record.proved = record.proved.max(counts.proved);
        let revision = link.write(record, self.revision).await?;
        self.revision = revision.ok_or(Error::RunLost)?;
        Ok(())
    }
}
