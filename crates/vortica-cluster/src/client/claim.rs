//! A client's hold on a run: a new one, or that of a client that is gone.
//!
//! Runs of one command share a fingerprint and differ in their slot, so two at once do not mix.

use std::time::{Duration, SystemTime};

use vortica_vm::split::{Lead, Order};

use crate::{
    Error, Result, RunState,
    messages::{Record, RunId},
    nats::{LIFETIME, Link},
    roster,
};

pub struct Claim {
    pub record: Record,
    revision: u64,
    /// The objects to discard with the run.
    pub objects: Vec<String>,
}

/// The keys for one command.
pub struct Slots<'a> {
    link: &'a Link,
    fingerprint: String,
    client: String,
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl<'a> Slots<'a> {
    pub async fn new(link: &'a Link, lead: &Lead) -> Result<Self> {
        Ok(Self {
            link,
            fingerprint: hex::encode(&lead.fingerprint()?[..12]),
            client: roster::attend(link).await?,
        })
    }

    fn keys(&self) -> impl Iterator<Item = String> {
        (0u64..).map(|slot| format!("{}-{slot}", self.fingerprint))
    }

    /// Takes over an open run whose client does not answer, unless its objects may soon expire.
    pub async fn pick_up(&self) -> Result<Option<(Claim, Order)>> {
        for key in self.keys() {
            let slot = self.link.slot(&key).await?;
            if slot.revision == 0 {
                break;
            }
            let Some(mut record) = slot.record.filter(|it| it.state == RunState::Open) else {
                continue;
            };
            let age = now().saturating_sub(Duration::from_secs(record.opened));
            if age > LIFETIME / 2 || roster::attends(self.link, &record.client).await {
                continue;
            }
            let order = self.link.fetch(&record.order).await?;
            let Some(order) = order.and_then(|bytes| Order::decode(&bytes).ok()) else {
                continue;
            };
            record.client = self.client.clone();
            if let Some(revision) = self.link.write(&record, slot.revision).await? {
                return Ok(Some((Claim::new(record, revision), order)));
            }
        }
        Ok(None)
    }

    /// Stores a new run in the first slot without an open one.
    pub async fn open(&self, lead: &Lead, order: &Order, label: &str) -> Result<Claim> {
        let (link, encoded, tree) = (self.link, order.encode()?, order.tree());
        let folder = RunId::new(&self.fingerprint);
        let (order, program) = tokio::try_join!(
            link.store(&folder, &encoded),
            link.store(&folder, lead.program())
        )?;
        let mut record = Record {
            id: folder,
            state: RunState::Open,
            label: label.to_owned(),
            client: self.client.clone(),
            opened: now().as_secs(),
            journal: link.last_event().await?,
            order,
            program,
            segments: tree.count(0..1),
            proofs: tree.size(),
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
                return Ok(Claim::new(record, revision));
            }
        }
        unreachable!("the slots have no end")
    }
}

impl Claim {
    fn new(record: Record, revision: u64) -> Self {
        Self {
            objects: vec![record.order.clone(), record.program.clone()],
            record,
            revision,
        }
    }

    /// Stores the record as it now is.
    pub async fn save(&mut self, link: &Link) -> Result<()> {
        let revision = link.write(&self.record, self.revision).await?;
        self.revision = revision.ok_or(Error::RunLost)?;
        Ok(())
    }

    /// Ends the run. Workers drop its jobs as they come to them.
    pub async fn close(&mut self, link: &Link, state: RunState) {
        self.record.state = state;
        if self.save(link).await.is_ok() {
            link.discard(&self.objects).await;
        }
    }
}
