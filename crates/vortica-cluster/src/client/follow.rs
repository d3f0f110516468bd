//! The client's background task: it turns the journal into reports, keeps the run's record up to date, and
//! ends the run if no worker is left.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use vortica_runtime::{JobId, Report, Reports};

use super::{live_workers::LiveWorkers, run::ClusterRun};
use crate::{
    Result,
    messages::{Event, Received, other_version},
    nats::{Reader, WARN_AFTER},
};

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// The silence after which due jobs are offered again, in case the server has lost any.
const REOFFER_AFTER: Duration = Duration::from_secs(15);

pub struct Follower {
    pub run: Arc<ClusterRun>,
    pub workers: Arc<Mutex<LiveWorkers>>,
    pub reader: Reader,
    pub reports: Reports,
    /// Whether a worker has ever taken a job.
    pub started: bool,
    /// The worker that has each job which has not been reported on.
    pub holders: BTreeMap<JobId, String>,
}

impl Follower {
    pub async fn follow(mut self) -> Result<Infallible> {
        let mut saved = Instant::now();
        let mut heard = Instant::now();
        let mut turn = Instant::now() - WARN_AFTER;
        loop {
            if heard.elapsed() > REOFFER_AFTER {
                let _ = self.reports.send(Report::JobsLost);
                heard = Instant::now();
            }
            if saved.elapsed() > SAVE_INTERVAL {
                let counts = *self.run.counts.lock();
                if let Some(claim) = &mut *self.run.claim.lock().await {
                    claim.save(&self.run.link, counts).await?;
                }
                saved = Instant::now();
            }
            // A slow turn has waited for the server.
            if std::mem::replace(&mut turn, Instant::now()).elapsed() > WARN_AFTER / 2 {
                self.workers.lock().excuse();
            }
            self.workers.lock().check(self.started)?;
            self.reader.wait().await;
            for event in self.reader.read().await? {
                heard = Instant::now();
                if let Some(report) = self.report(event) {
                    let _ = self.reports.send(report);
                }
            }
            self.run
                .read_up_to
                .store(self.reader.position(), Ordering::Relaxed);
        }
    }

    fn report(&mut self, Received { sender, body }: Received<Event>) -> Option<Report> {
        let event = body.unwrap_or_else(|version| Event::Declined {
            reason: other_version(version),
        });
        Some(match event {
            Event::Cut { .. } => return None,
            Event::Declined { reason } => {
                self.holders.retain(|_, holder| *holder != sender);
                self.workers.lock().declined(sender, reason);
                return None;
            }
            Event::Started(id) => {
                self.started = true;
                if let Some(earlier) = self
                    .holders
                    .insert(id, sender.clone())
                    .filter(|it| *it != sender)
                {
                    self.workers.lock().lost(earlier);
                }
                Report::Started(id)
            }
            Event::Proving => Report::Proving,
            Event::Done {
                id,
                attempt,
                result,
            } => {
                self.holders.remove(&id);
                let name = result.iter().map(|(name, _)| name.clone());
                self.run.objects.lock().extend(name);
                let worker = Some(sender);
                Report::Done {
                    id,
                    attempt,
                    worker,
                    result,
                }
            }
        })
    }
}
