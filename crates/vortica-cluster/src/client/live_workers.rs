//! Whether any worker will do this run's jobs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tokio::time::sleep;
use vortica_runtime::Need;

use crate::{
    Error, Presence, Result,
    messages::other_version,
    nats::{PATIENCE, WARN_AFTER},
    roster::Roster,
};

/// How long a new run waits for a worker, which may be starting.
const FIRST_WAIT: Duration = Duration::from_secs(6);
/// The time that the other workers get, once one has answered.
const STRAGGLERS: Duration = Duration::from_millis(20);

pub struct LiveWorkers {
    roster: Roster,
    /// What the run's jobs so far need.
    pub needs: BTreeSet<Need>,
    /// Why each worker that has declined the run did so.
    declined: BTreeMap<String, String>,
    last_seen: Instant,
    warned: bool,
    /// The workers that have been there during the run, and those of them that have been warned of.
    seen: BTreeSet<String>,
    lost: BTreeSet<String>,
}

impl LiveWorkers {
    fn new(roster: Roster) -> Self {
        Self {
            roster,
            needs: BTreeSet::new(),
            declined: BTreeMap::new(),
            last_seen: Instant::now(),
            warned: false,
            seen: BTreeSet::new(),
            lost: BTreeSet::new(),
        }
    }

    /// Waits a moment for a worker of our version.
    pub async fn gather(roster: Roster) -> Self {
        let workers = Self::new(roster);
        loop {
            let found = workers.fit();
            sleep(STRAGGLERS).await;
            if found.is_ok() || workers.last_seen.elapsed() > FIRST_WAIT {
                return workers;
            }
        }
    }

    /// A list of these workers for a new run, which none has declined yet.
    pub fn for_new_run(&self) -> Self {
        Self::new(self.roster.clone())
    }

    pub fn declined(&mut self, worker: String, reason: String) {
        self.declined.insert(worker, reason);
    }

    /// Warns, once, that a `worker` has fallen silent.
    pub fn lost(&mut self, worker: String) {
        if self.lost.insert(worker.clone()) {
            tracing::warn!("the worker {worker:?} has died or stalls; its jobs go to the others");
        }
    }

    /// The workers that take part, or why some job would find none.
    pub fn fit(&self) -> Result<Vec<Presence>> {
        let mut fit = Vec::new();
        let mut reasons = Vec::new();
        for (name, member) in self.roster.present() {
            match (member, self.declined.get(&name)) {
                (Err(version), _) => reasons.push(format!("{name}: {}", other_version(version))),
                (_, Some(reason)) => reasons.push(format!("{name}: {reason}")),
                (Ok(presence), None) => fit.push(presence),
            }
        }
        let is_met = |need| fit.iter().any(|it| it.takes.contains(need));
        match (&reasons[..], self.needs.iter().find(|need| !is_met(need))) {
            (_, None) if !fit.is_empty() => Ok(fit),
            ([], Some(need)) if !fit.is_empty() => Err(need.unmet().into()),
            ([], _) => Err(Error::NoWorker),
            ([reason], _) => Err(Error::Declined(reason.clone())),
            ([reason, rest @ ..], _) => Err(Error::Declined(format!(
                "{reason} (and {} more)",
                rest.len()
            ))),
        }
    }

    /// Fails once the run has been without a worker for too long. After a run has `started`, one that
    /// could do it is likely to come back.
    pub fn check(&mut self, started: bool) -> Result<()> {
        let present: BTreeSet<_> = self
            .roster
            .present()
            .into_iter()
            .map(|(name, _)| name)
            .collect();
        let gone = &std::mem::replace(&mut self.seen, present) - &self.seen;
        gone.into_iter().for_each(|worker| self.lost(worker));
        let Err(error) = self.fit() else {
            self.last_seen = Instant::now();
            self.warned = false;
            return Ok(());
        };
        let alone = self.last_seen.elapsed();
        if alone > if started { PATIENCE } else { WARN_AFTER } {
            return Err(error);
        }
        if alone > WARN_AFTER && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!("waiting for a minute, since {error}");
        }
        Ok(())
    }

    /// Starts the wait anew, after a time in which no worker could have been heard.
    pub fn excuse(&mut self) {
        self.last_seen = Instant::now();
        self.seen.clear();
    }
}
