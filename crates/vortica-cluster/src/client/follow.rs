//! The client's loop: read the journal, verify what it names, and queue what has become due.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tokio::{sync::Semaphore, task::JoinSet};
use vortica_vm::{
    Progress,
    split::{Checked, Lead, Node, Tree},
};

use super::{claim::Claim, ledger::Ledger, staff::Staff};
use crate::{
    Result,
    messages::{Event, Received, other_version},
    nats::{Link, Reader, WARN_AFTER, blocking},
};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// The silence after which due jobs are offered again, in case the server has lost any.
const REOFFER_AFTER: Duration = Duration::from_secs(15);

/// A worker's claim to have proved a node.
struct Offer {
    worker: String,
    node: Node,
    attempt: u32,
    result: String,
}

/// The error says why the result is of no use.
type Verdict = (Offer, Result<Checked, String>);

/// What the workers have made.
#[derive(Default)]
pub struct Harvest {
    /// The results of the tree's top level.
    pub top: BTreeMap<Node, Checked>,
    /// How many results were taken from each.
    pub workers: BTreeMap<String, usize>,
    pub resumed_segments: usize,
}

pub struct Follower<'a> {
    link: &'a Arc<Link>,
    lead: &'a Arc<Lead>,
    claim: &'a mut Claim,
    staff: &'a mut Staff,
    ledger: Ledger,
    /// Nodes, with the attempt.
    queued: BTreeSet<(Node, u32)>,
    checks: JoinSet<Result<Verdict>>,
    /// Bounds the results in memory.
    checkers: Arc<Semaphore>,
    /// Whether a worker has ever taken a job.
    started: bool,
    harvest: Harvest,
}

impl<'a> Follower<'a> {
    pub fn new(
        link: &'a Arc<Link>,
        lead: &'a Arc<Lead>,
        claim: &'a mut Claim,
        staff: &'a mut Staff,
        tree: Tree,
    ) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            link,
            lead,
            claim,
            staff,
            ledger: Ledger::new(tree),
            queued: BTreeSet::new(),
            checks: JoinSet::new(),
            checkers: Arc::new(Semaphore::new(cores)),
            started: false,
            harvest: Harvest::default(),
        }
    }

    pub async fn follow(mut self, progress: &mut dyn FnMut(Progress)) -> Result<Harvest> {
        let mut reader = Reader::new(self.link, &self.claim.record).await?;
        self.catch_up(&mut reader).await?;
        let (mut saved, mut heard) = (Instant::now(), Instant::now());
        let mut turn = Instant::now() - WARN_AFTER;
        loop {
            let (done, total) = (self.ledger.settled().count(), self.claim.record.proofs);
            self.claim.record.proved = done;
            progress(Progress::Proving { done, total });
            if self.ledger.due().next().is_none() {
                return Ok(self.harvest);
            }
            if heard.elapsed() > REOFFER_AFTER {
                (self.queued, heard) = (BTreeSet::new(), Instant::now());
            }
            self.queue_due().await?;
            if saved.elapsed() > SAVE_INTERVAL {
                self.claim.save(self.link).await?;
                saved = Instant::now();
            }
            // A slow turn has waited for the server.
            if std::mem::replace(&mut turn, Instant::now()).elapsed() > WARN_AFTER / 2 {
                self.staff.excuse();
            }
            self.staff.check(self.started)?;
            tokio::select! {
                biased;
                Some(verdict) = self.checks.join_next() => self.judge(joined(verdict)?)?,
                () = reader.wait() => for event in reader.read().await? {
                    heard = Instant::now();
                    self.note(event)?;
                },
            }
        }
    }

    /// Takes in what was done for an earlier client, so that none of it is queued again.
    async fn catch_up(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        for event in reader.read().await? {
            self.note(event)?;
        }
        while let Some(verdict) = self.checks.join_next().await {
            self.judge(joined(verdict)?)?;
        }
        self.harvest.resumed_segments = self.ledger.settled().filter(|it| it.level == 0).count();
        Ok(())
    }

    async fn queue_due(&mut self) -> Result<()> {
        for job in self.ledger.due() {
            if self.queued.insert((job.node, job.attempt)) {
                self.link.queue(&self.claim.record.id, &job).await?;
            }
        }
        Ok(())
    }

    fn note(&mut self, Received { sender, body }: Received<Event>) -> Result<()> {
        match body {
            Err(version) => self.staff.declined(sender, other_version(version)),
            Ok(Event::Declined { reason }) => self.staff.declined(sender, reason),
            Ok(Event::Started { node }) => {
                self.started = true;
                self.ledger.started(node)?;
            }
            Ok(Event::Failed {
                node,
                attempt,
                cause,
            }) => {
                (self.ledger).failed(node, attempt, &format!("on {sender}: {cause}"))?;
            }
            Ok(Event::Proved {
                node,
                attempt,
                result,
            }) => {
                self.claim.objects.push(result.clone());
                self.check(Offer {
                    worker: sender,
                    node,
                    attempt,
                    result,
                });
            }
        }
        Ok(())
    }

    fn check(&mut self, offer: Offer) {
        if !self.ledger.needs(offer.node) {
            return;
        }
        let (link, lead, checkers) = (self.link.clone(), self.lead.clone(), self.checkers.clone());
        self.checks.spawn(async move {
            let (_turn, node) = (checkers.acquire().await, offer.node);
            let checked = match link.fetch(&offer.result).await? {
                Some(bytes) => {
                    blocking(move || lead.check(node, &bytes).map_err(|it| it.to_string())).await
                }
                None => Err("its result is missing from the store, or damaged".to_owned()),
            };
            Ok((offer, checked))
        });
    }

    fn judge(&mut self, (offer, checked): Verdict) -> Result<()> {
        let Offer {
            worker,
            node,
            attempt,
            result,
        } = offer;
        match checked {
            Err(cause) => (self.ledger).failed(node, attempt, &format!("on {worker}: {cause}"))?,
            Ok(checked) => {
                if self.ledger.proved(node, result) {
                    *self.harvest.workers.entry(worker).or_default() += 1;
                    if self.ledger.is_top(node) {
                        self.harvest.top.insert(node, checked);
                    }
                }
            }
        }
        Ok(())
    }
}

/// No check is ever cancelled, so one that has no result has panicked.
fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
