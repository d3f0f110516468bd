//! The process that feeds one pool with the server's jobs.

mod jobs;
mod metrics;
mod run_cache;

use std::{net::SocketAddr, num::NonZeroUsize, sync::Arc};

use tokio::{
    sync::{Semaphore, mpsc},
    time::sleep,
};
use vortica_runtime::{DeviceInfo, WorkerPool};

use self::{jobs::JobsInFlight, metrics::Metrics, run_cache::RunCache};
use crate::{
    Error, Presence, Result, Server,
    nats::{Lane, Lease, Link, RETRY_DELAY, Reactor},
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
        let (reactor, metrics) = (Reactor::new()?, Metrics::new());
        let link = reactor.run(Link::open(server))?;
        metrics_address.map(|it| metrics.serve(it)).transpose()?;
        Ok(Self {
            link,
            metrics,
            reactor,
        })
    }

    /// Has `pool` do jobs until it cannot. It outlasts the server. The device is freed only by the end of
    /// the process.
    pub fn run(self, pool: WorkerPool) -> Error {
        let (device, pool) = (pool.info().clone(), Arc::new(pool));
        // Dropping the pool would wait for a card that hangs.
        std::mem::forget(pool.clone());
        let DeviceInfo {
            id, name, threads, ..
        } = &device;
        let worker = &self.link.name;
        tracing::info!("{worker} is ready on {id} ({name}), with threads {threads}");
        let jobs = JobsInFlight::new(self.link, self.metrics, RunCache::new(pool));
        self.reactor.run(work(Arc::new(jobs), device))
    }
}

async fn work(jobs: Arc<JobsInFlight>, device: DeviceInfo) -> Error {
    let presence = || Presence {
        device: device.id.clone(),
        device_name: device.name.clone(),
        segment_max_memory: device.segment_bytes,
        slots: device.threads.segments(),
        jobs: jobs.metrics.held.get().unsigned_abs(),
        proved: jobs.metrics.proved.get(),
    };
    let (threads, (alarm, mut alarms)) = (device.threads, mpsc::unbounded_channel());
    let failures = async {
        loop {
            match alarms.recv().await.expect("this function holds a sender") {
                passing @ Error::Server { .. } => tracing::warn!("{passing}"),
                fatal => return fatal,
            }
        }
    };
    tokio::select! {
        error = failures => error,
        Err(error) = jobs.link.unless_denied(roster::announce(&jobs.link, presence)) => error,
        never = jobs.runs.sweep(&jobs.link) => match never {},
        error = serve(&jobs, Lane::Segments, threads.executors, &alarm) => error,
        error = serve(&jobs, Lane::Nodes, threads.provers, &alarm) => error,
    }
}

/// Takes jobs while fewer than `ahead` wait for their traces. It asks for one at a time, so that the
/// server deals them round the workers.
async fn serve(
    jobs: &Arc<JobsInFlight>,
    lane: Lane,
    ahead: NonZeroUsize,
    alarm: &mpsc::UnboundedSender<Error>,
) -> Error {
    let room = Arc::new(Semaphore::new(ahead.get()));
    let mut failures = 0;
    loop {
        let consumer = match jobs.link.consumer(lane).await {
            Ok(consumer) => consumer,
            Err(error) => {
                failures += 1;
                if failures == QUIET_FAILURES {
                    tracing::warn!(
                        "this worker waits, since it cannot reach the queue of jobs: {error}"
                    );
                }
                sleep(RETRY_DELAY).await;
                let _ = jobs.link.set_up_again().await;
                continue;
            }
        };
        failures = 0;
        loop {
            let place = room
                .clone()
                .acquire_owned()
                .await
                .expect("it is never closed");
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
                    let (jobs, alarm) = (jobs.clone(), alarm.clone());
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
