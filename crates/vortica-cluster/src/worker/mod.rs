//! The process that feeds one pool with the server's jobs.

mod jobs;
mod metrics;
mod run_cache;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use backon::Retryable;
use futures_util::future::join_all;
use tokio::{
    sync::{Semaphore, mpsc},
    time::sleep,
};
use vortica_runtime::{Cancellation, Need, WorkerInfo, WorkerPool};

pub use self::metrics::OPEN_METRICS;
use self::{jobs::JobsInFlight, metrics::Metrics, run_cache::RunCache};
use crate::{
    Error, Presence, Result, Server,
    nats::{Lease, Link, PAUSES, RETRY_DELAY, Reactor},
    roster,
};

/// The attempts to reach the queue that a server's restart may cost.
const QUIET_FAILURES: u64 = 10;

/// A worker's connection to its server.
pub struct Worker {
    link: Link,
    metrics: Metrics,
    reactor: Reactor,
}

impl Worker {
    /// Reaches `server`, and serves Prometheus metrics at `metrics_address`.
    pub fn connect(server: &Server, metrics_address: Option<SocketAddr>) -> Result<Self> {
        let reactor = Reactor::new()?;
        let metrics = Metrics::new();
        let link = reactor.run(Link::open(server))?;
        if let Some(address) = metrics_address {
            reactor.run(metrics.serve(address))?;
        }
        Ok(Self {
            link,
            metrics,
            reactor,
        })
    }

    /// Has `pool` do jobs until it cannot, or until `stop` is used and those in hand are done. It outlasts the server. The device
    /// is freed only by the end of the process.
    pub fn run(self, pool: WorkerPool, stop: Cancellation) -> Result<()> {
        let info = pool.info().clone();
        let pool = Arc::new(pool);
        // Dropping the pool would wait for a card that hangs.
        std::mem::forget(pool.clone());
        tracing::info!(
            "{} is ready on {} ({}), with threads {}",
            self.link.name,
            info.device,
            info.model,
            info.threads
        );
        let jobs = JobsInFlight::new(self.link, self.metrics, RunCache::new(pool));
        self.reactor.run(work(Arc::new(jobs), info, stop))
    }
}

async fn work(jobs: Arc<JobsInFlight>, info: WorkerInfo, stop: Cancellation) -> Result<()> {
    let presence = || Presence {
        device: info.device.to_string(),
        device_name: info.model.clone(),
        takes: info.takes.clone(),
        segment_max_memory: info.segment_bytes,
        slots: info.threads.segments(),
        jobs: jobs.metrics.held.get().unsigned_abs(),
        proved: jobs.metrics.proved.get(),
    };
    let (alarm, mut alarms) = mpsc::unbounded_channel();
    let lanes = info.takes.iter().map(|&need| {
        let ahead = match need {
            Need::SEGMENTS => info.threads.preflight,
            _ => info.threads.provers,
        };
        serve(&jobs, need, ahead.get(), &alarm, &stop)
    });
    let failures = async {
        loop {
            match alarms.recv().await.expect("this function holds a sender") {
                passing @ Error::Server { .. } => tracing::warn!("{passing}"),
                fatal => return fatal,
            }
        }
    };
    let drained = async {
        join_all(lanes).await;
        tracing::info!("finishing the jobs in hand");
        jobs.until_idle().await;
    };
    tokio::select! {
        error = failures => Err(error),
        Err(error) = jobs.link.unless_denied(roster::announce(&jobs.link, presence)) => Err(error),
        never = jobs.runs.sweep(&jobs.link) => match never {},
        () = drained => Ok(()),
    }
}

/// Takes the jobs of this `need` while fewer than `ahead` wait for their traces. It asks for one at a time, so that the
/// server deals them round the workers. It returns once `stop` is used.
async fn serve(
    jobs: &Arc<JobsInFlight>,
    need: Need,
    ahead: usize,
    alarm: &mpsc::UnboundedSender<Error>,
    stop: &Cancellation,
) {
    let room = Arc::new(Semaphore::new(ahead));
    let is_stopped = || stop.wait(Duration::ZERO);
    while !is_stopped() {
        let mut failures = 0;
        let warn = |error: &async_nats::Error, _| {
            failures += 1;
            if failures == QUIET_FAILURES {
                tracing::warn!(
                    "this worker waits, since it cannot reach the queue of jobs: {error}"
                );
            }
        };
        let reach = || async {
            let consumer = jobs.link.consumer(need).await;
            if consumer.is_err() {
                let _ = jobs.link.set_up_again().await;
            }
            consumer
        };
        let Ok(consumer) = reach
            .retry(PAUSES)
            .when(|_| !is_stopped())
            .notify(warn)
            .await
        else {
            continue;
        };
        loop {
            let place = room
                .clone()
                .acquire_owned()
                .await
                .expect("it is never closed");
            if is_stopped() {
                return;
            }
            let lease = match Lease::take(&consumer).await {
                Ok(Some(lease)) => lease,
                Ok(None) => continue,
                Err(error) => {
                    tracing::debug!("cannot ask for a job: {error}");
                    break sleep(RETRY_DELAY).await;
                }
            };
            match jobs.accept(lease, place).await {
                Ok(None) => {}
                Ok(Some(underway)) => {
                    let jobs = jobs.clone();
                    let alarm = alarm.clone();
                    tokio::spawn(async move {
                        if let Err(error) = jobs.finish(underway).await {
                            let _ = alarm.send(error);
                        }
                    });
                }
                Err(error) => drop(alarm.send(error)),
            }
        }
    }
}
