//! A job's way through a worker, from its delivery to the report.

use std::{
    collections::HashSet,
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    time::{sleep, timeout},
};
use vortica_runtime::{Job, Need, Object, Retry, Times, Update};

use super::{metrics::Metrics, run_cache::RunCache};
use crate::{
    Error, Result, RunState,
    messages::{Event, RESULT_PREFIX, Record, RunId, nonce, other_version},
    nats::{Lease, Link, blocking},
};

/// A kernel that never ends would hold its job for ever.
const DEADLINE: Duration = Duration::from_secs(30 * 60);
/// A SNARK takes a CPU far longer than any other job takes a card.
const EVM_DEADLINE: Duration = Duration::from_secs(60 * 60);
const IDLE_POLL: Duration = Duration::from_millis(100);
const DECLINED_RUNS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub struct JobsInFlight {
    pub link: Arc<Link>,
    pub metrics: Metrics,
    pub runs: RunCache,
    /// The subjects of the jobs in hand.
    held: Mutex<HashSet<String>>,
    declined: Mutex<LruCache<RunId, ()>>,
}

/// A job that the pool is working on.
pub struct Underway {
    lease: Lease,
    run: Record,
    job: Job,
    taken: Instant,
    updates: mpsc::UnboundedReceiver<Update>,
}

/// What becomes of a job's message.
enum End {
    /// The job has been reported on, or its run is over.
    Settled,
    /// The job goes to another worker, for this reason.
    Declined(String),
}

impl JobsInFlight {
    pub fn new(link: Link, metrics: Metrics, runs: RunCache) -> Self {
        Self {
            link: Arc::new(link),
            metrics,
            runs,
            held: Mutex::default(),
            declined: Mutex::new(LruCache::new(DECLINED_RUNS)),
        }
    }

    /// Hands the job to the pool, unless it is not for this worker. `room` is given back once the job's
    /// traces are made.
    pub async fn accept(
        &self,
        lease: Lease,
        room: OwnedSemaphorePermit,
    ) -> Result<Option<Underway>> {
        let taken = Instant::now();
        let Some((id, received)) = lease.job() else {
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
                return self.decline(lease, &id, reason).await.map(|()| None);
            }
        };
        let Some(run) = self.link.open_run(&id).await? else {
            lease.settle().await;
            return Ok(None);
        };
        if self.declined.lock().contains(&id) {
            lease.decline().await;
            return Ok(None);
        }
        let (tell, updates) = mpsc::unbounded_channel();
        let mut room = Some(room);
        let loaded = timeout(DEADLINE, self.runs.get(&self.link, &run)).await;
        match loaded.map_err(|_| Error::Stuck(format!("loading run {id}")))? {
            Ok(loaded) => {
                self.link.report(&id, &Event::Started(job.id)).await?;
                let observe = move |update| match update {
                    Update::Traced => drop(room.take()),
                    other => drop(tell.send(other)),
                };
                loaded.submit(job.clone(), Box::new(observe));
            }
            Err(error) => drop(tell.send(Update::Failed(error))),
        }
        self.held.lock().insert(lease.subject().to_owned());
        self.metrics.held.inc();
        Ok(Some(Underway {
            lease,
            run,
            job,
            taken,
            updates,
        }))
    }

    /// Returns once no job is in hand.
    pub async fn until_idle(&self) {
        while self.metrics.held.get() > 0 {
            sleep(IDLE_POLL).await;
        }
        // The acknowledgement of the last job may not have left yet.
        sleep(IDLE_POLL).await;
    }

    /// Says why only once for each run.
    async fn decline(&self, lease: Lease, run: &RunId, reason: String) -> Result<()> {
        lease.decline().await;
        if !self.declined.lock().contains(run) {
            tracing::warn!("this worker declines run {run}: {reason}");
            self.link.report(run, &Event::Declined { reason }).await?;
            self.declined.lock().put(run.clone(), ());
            self.metrics.declined.inc();
        }
        Ok(())
    }

    /// Waits for the job's outcome, and reports it. If that fails, the job is delivered again.
    pub async fn finish(&self, mut underway: Underway) -> Result<()> {
        let end = self.follow(&mut underway).await;
        let Underway { lease, run, .. } = underway;
        self.held.lock().remove(lease.subject());
        let _counted_until_settled = scopeguard::guard((), |()| _ = self.metrics.held.dec());
        match end? {
            End::Settled => lease.settle().await,
            End::Declined(reason) => self.decline(lease, &run.id, reason).await?,
        }
        Ok(())
    }

    async fn follow(&self, underway: &mut Underway) -> Result<End> {
        let run = &underway.run.id.clone();
        let Job {
            id, attempt, need, ..
        } = underway.job;
        let deadline = if need == Need::EVM {
            EVM_DEADLINE
        } else {
            DEADLINE
        };
        loop {
            let update = timeout(deadline, underway.updates.recv()).await;
            match update.map_err(|_| Error::Stuck(format!("{id} of run {run}")))? {
                None => return Ok(End::Settled),
                Some(Update::Traced) => {}
                Some(Update::FirstProof) => self.link.report(run, &Event::Proving).await?,
                Some(Update::Proved(proof, times)) => self.deliver(underway, proof, times).await?,
                Some(Update::Failed(unfit)) if unfit.retry == Retry::Elsewhere => {
                    return Ok(End::Declined(unfit.to_string()));
                }
                Some(Update::Failed(failure)) => {
                    tracing::warn!("{id} of run {run} has failed: {failure}");
                    self.metrics.failed.inc();
                    // A broken device is not the job's fault, so it costs the job no attempt.
                    if failure.retry == Retry::AfterRestart {
                        return Err(failure.into());
                    }
                    let result = Err(failure);
                    let failed = Event::Done {
                        id,
                        attempt,
                        result,
                    };
                    self.link.report(run, &failed).await?;
                }
            }
        }
    }

    /// Each result has a name of its own, so a late worker replaces nothing.
    async fn deliver(&self, underway: &Underway, proof: Object, times: Times) -> Result<()> {
        let Record { id, folder, .. } = &underway.run;
        let job = &underway.job;
        let to_encode = proof.clone();
        let encode = blocking(move || drop(to_encode.bytes()));
        if tokio::join!(self.link.open_run(id), encode).0?.is_none() {
            return Ok(());
        }
        let result = format!("{RESULT_PREFIX}{}", nonce());
        self.link.store(folder, &result, proof.bytes()?).await?;
        let time = underway.taken.elapsed();
        let seek = times.longest("seek_segment");
        let reached = job
            .id
            .is_segment()
            .then(|| format!(", reached in {seek:.3?}"));
        tracing::info!(
            "proved {} of run {id} in {time:.3?}{}",
            job.id,
            reached.unwrap_or_default()
        );
        self.metrics.proved(job.id, time);
        let proved = Event::Done {
            id: job.id,
            attempt: job.attempt,
            result: Ok((result.clone(), times)),
        };
        self.link.report(id, &proved).await?;
        // The client may have tidied up before the report was there.
        let record = self.link.slot(id.key()).await?.record;
        if record.is_some_and(|it| it.id != *id || it.state != RunState::Open) {
            self.link.discard(folder, &result).await;
            self.link.discard_journal(id).await;
        }
        Ok(())
    }
}
