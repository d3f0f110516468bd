//! The process that proves jobs on one device.

mod desk;
mod device;
mod meter;
mod shelf;

use std::{net::SocketAddr, num::NonZeroUsize, sync::Arc};

use tokio::{
    sync::{Semaphore, mpsc},
    time::sleep,
};
use vortica_vm::Keys;

pub use self::device::Open;
use self::{desk::Desk, device::Device, meter::Meter, shelf::Shelf};
use crate::{
    Error, Presence, Result, Server,
    nats::{Lane, Lease, Link, RETRY_DELAY, Reactor},
    roster,
};

/// How to work.
pub struct Worker {
    /// Where the jobs are.
    pub server: Server,
    /// The device.
    pub open: Open,
    /// Keys to load at once, and to decline all others. Without them it makes those of any run.
    pub keys: Option<Keys>,
    /// Where to serve Prometheus metrics.
    pub metrics: Option<SocketAddr>,
}

impl Worker {
    /// Works until it cannot. It outlasts the server, once it has reached it. The device is freed only
    /// by the end of the process.
    pub fn run(self) -> Error {
        match self.start() {
            Ok((reactor, desk)) => {
                // Freeing memory would wait for a card that hangs.
                std::mem::forget(desk.clone());
                reactor.run(work(desk))
            }
            Err(error) => error,
        }
    }

    fn start(self) -> Result<(Reactor, Arc<Desk>)> {
        let reactor = Reactor::new()?;
        let link = reactor.run(Link::open(&self.server))?;
        let meter = Meter::new();
        self.metrics
            .map(|address| meter.serve(address))
            .transpose()?;
        let device = Arc::new(Device::open(self.open)?);
        let used = &device.used;
        if let Some(reason) = &used.fallback_reason {
            tracing::warn!("proving on the CPU, as no GPU is usable: {reason}");
        }
        let shelf = Shelf::new(device.clone(), self.keys)?;
        let (name, threads) = (&link.name, device.shift.threads());
        tracing::info!(
            "{name} is ready on {} ({}), with threads {threads}",
            used.id,
            used.name
        );
        Ok((reactor, Arc::new(Desk::new(link, device, meter, shelf))))
    }
}

async fn work(desk: Arc<Desk>) -> Error {
    let (device, meter) = (&desk.device, &desk.meter);
    let presence = || Presence {
        device: device.used.id.clone(),
        device_name: device.used.name.clone(),
        segment_max_memory: device.shift.capacity(),
        jobs: meter.held.get().unsigned_abs(),
        proved: meter.proved.get(),
    };
    let (threads, (alarm, mut alarms)) = (device.shift.threads(), mpsc::unbounded_channel());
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
        Err(error) = roster::announce(&desk.link, presence) => error,
        error = serve(&desk, Lane::Segments, threads.executors, &alarm) => error,
        error = serve(&desk, Lane::Nodes, threads.provers, &alarm) => error,
    }
}

/// Takes jobs while fewer than `ahead` wait for their traces. It asks for one at a time, so that the
/// server deals them round the workers.
async fn serve(
    desk: &Arc<Desk>,
    lane: Lane,
    ahead: NonZeroUsize,
    alarm: &mpsc::UnboundedSender<Error>,
) -> Error {
    let room = Arc::new(Semaphore::new(ahead.get()));
    loop {
        let Ok(consumer) = desk.link.consumer(lane).await else {
            sleep(RETRY_DELAY).await;
            let _ = desk.link.set_up_again().await;
            continue;
        };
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
            match desk.accept(lease, place).await {
                Ok(None) => {}
                Ok(Some(underway)) => {
                    let (desk, alarm) = (desk.clone(), alarm.clone());
                    tokio::spawn(async move {
                        if let Err(error) = desk.finish(underway).await {
                            let _ = alarm.send(error);
                        }
                    });
                }
                Err(error) => drop(alarm.send(error)),
            }
        }
    }
}
