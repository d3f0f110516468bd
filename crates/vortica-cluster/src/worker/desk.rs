//! A job's way through a worker, from its delivery to the report.

use std::{
    collections::HashSet,
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::timeout,
};
use vortica_vm::{
    Error as VmError,
    split::{Assignment, Task},
};

use super::{
    device::Device,
    meter::Meter,
    shelf::{Shelf, object},
};
use crate::{
    Error, Result,
    messages::{Event, Job, Record, RunId, other_version},
    nats::{Lease, Link, blocking},
};

/// A kernel that never ends would hold its job for ever.
const DEADLINE: Duration = Duration::from_secs(30 * 60);
const DECLINED_RUNS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

type Outcome = Result<Vec<u8>, VmError>;

pub struct Desk {
    pub link: Link,
    pub device: Arc<Device>,
    pub meter: Meter,
    shelf: Shelf,
    /// The subjects of the jobs in hand.
    held: Mutex<HashSet<String>>,
    declined: Mutex<LruCache<RunId, ()>>,
}

/// A job that the crew is working on.
pub struct Underway {
    lease: Lease,
    run: RunId,
    job: Job,
    taken: Instant,
    outcome: oneshot::Receiver<Outcome>,
}

impl Desk {
    pub fn new(link: Link, device: Arc<Device>, meter: Meter, shelf: Shelf) -> Self {
        Self {
            link,
            device,
            meter,
            shelf,
            held: Mutex::default(),
            declined: Mutex::new(LruCache::new(DECLINED_RUNS)),
        }
    }

    /// Hands the job to a crew, unless it is not for this worker. `room` is given back once the job's
    /// traces are made.
    pub async fn accept(
        &self,
        lease: Lease,
        room: OwnedSemaphorePermit,
    ) -> Result<Option<Underway>> {
        let taken = Instant::now();
        let Some((run, received)) = lease.job() else {
            tracing::warn!("dropping {:?}, which is not a job", lease.subject());
            lease.settle().await;
            return Ok(None);
        };
        // After a stall or the server's restart. The first lease still counts.
        if self.held.lock().contains(lease.subject()) {
            return Ok(None);
        }
        let job = match received.body {
            Ok(job) => job,
            Err(version) => {
                let reason = format!("as for its client, {}", other_version(version));
                return self.decline(lease, &run, reason).await.map(|()| None);
            }
        };
        let Some(record) = self.link.open_run(&run).await? else {
            lease.settle().await;
            return Ok(None);
        };
        if self.declined.lock().contains(&run) {
            lease.decline().await;
            return Ok(None);
        }
        let (done, outcome) = oneshot::channel();
        let stuck = |_| Error::Stuck(format!("loading run {run}"));
        match timeout(DEADLINE, self.prepare(&record, &job))
            .await
            .map_err(stuck)?
        {
            Ok((assignment, children)) => {
                self.link
                    .report(&run, &Event::Started { node: job.node })
                    .await?;
                assignment.start(Task {
                    node: job.node,
                    children,
                    token: Box::new(room),
                    done: Box::new(|outcome| drop(done.send(outcome))),
                });
            }
            Err(Error::Vm(VmError::Unfit(reason))) => {
                return self.decline(lease, &run, reason).await.map(|()| None);
            }
            Err(Error::Vm(error)) => drop(done.send(Err(error))),
            Err(other) => return Err(other),
        }
        self.held.lock().insert(lease.subject().to_owned());
        self.meter.held.inc();
        Ok(Some(Underway {
            lease,
            run,
            job,
            taken,
            outcome,
        }))
    }

    async fn prepare(
        &self,
        record: &Record,
        job: &Job,
    ) -> Result<(Arc<dyn Assignment>, Vec<Vec<u8>>)> {
        let children =
            (job.children.iter()).map(|name| object(&self.link, "a child's result", name));
        let children = try_join_all(children).await?;
        Ok((self.shelf.get(&self.link, record).await?, children))
    }

    /// Says why only once for each run.
    async fn decline(&self, lease: Lease, run: &RunId, reason: String) -> Result<()> {
        lease.decline().await;
        if !self.declined.lock().contains(run) {
            tracing::warn!("this worker declines run {run}: {reason}");
            self.link.report(run, &Event::Declined { reason }).await?;
            self.declined.lock().put(run.clone(), ());
            self.meter.declined.inc();
        }
        Ok(())
    }

    /// Waits for the job's outcome, and reports it. If that fails, the job is delivered again.
    pub async fn finish(&self, mut underway: Underway) -> Result<()> {
        let reported = self.report(&mut underway).await;
        self.held.lock().remove(underway.lease.subject());
        self.meter.held.dec();
        reported?;
        underway.lease.settle().await;
        Ok(())
    }

    async fn report(&self, underway: &mut Underway) -> Result<()> {
        let (run, Job { node, attempt, .. }) = (&underway.run, underway.job.clone());
        let outcome = timeout(DEADLINE, &mut underway.outcome).await;
        let outcome = (outcome.map_err(|_| Error::Stuck(format!("{node} of run {run}")))?)
            .unwrap_or_else(|_| Err(VmError::Proving("its thread has ended".into())));
        let event = match outcome {
            Ok(_) if self.link.open_run(run).await?.is_none() => return Ok(()),
            Ok(bytes) => {
                let result = self.link.store(run, &bytes).await?;
                let time = underway.taken.elapsed();
                tracing::info!("proved {node} of run {run} in {time:.3?}");
                self.meter.proved(node, time);
                Event::Proved {
                    node,
                    attempt,
                    result,
                }
            }
            Err(error) => {
                tracing::warn!("{node} of run {run} has failed: {error}");
                self.meter.failed.inc();
                // A broken device is not the job's fault, so it costs the job no attempt.
                let device = self.device.clone();
                let test = timeout(DEADLINE, blocking(move || device.test())).await;
                (test.map_err(|_| Error::Stuck("the device's test".into()))?)
                    .map_err(Error::Poisoned)?;
                Event::Failed {
                    node,
                    attempt,
                    cause: error.to_string(),
                }
            }
        };
        self.link.report(run, &event).await
    }
}
