//! The process that wants a proof.

mod claim;
mod follow;
mod live_workers;
mod run;
mod transport;

use std::sync::Arc;

use parking_lot::Mutex;
use vortica_runtime::{self as runtime, Transport, WorkerInfo, Workers};

use self::{live_workers::LiveWorkers, run::ClusterRun, transport::NatsTransport};
use crate::{
    Result, RunState, Server,
    nats::{Link, Reactor},
    roster::Roster,
};

/// A connection to a server that has workers.
///
/// Once a run has begun, Ctrl-C cancels it and no longer ends the process. A run that has given its proof
/// stays on the server, to be picked up, until it is [forgotten](Workers::forget_proved_runs).
pub struct Cluster {
    link: Arc<Link>,
    workers: LiveWorkers,
    cancels_on_interrupt: bool,
    /// What `status` calls its runs.
    label: String,
    proved: Mutex<Vec<Arc<ClusterRun>>>,
    reactor: Reactor,
}

impl Cluster {
    /// Fails within seconds if there is no server, or no worker. `status` calls its runs `label`.
    pub fn connect(server: &Server, label: &str) -> Result<Self> {
        let cluster = Self::connect_without_workers(server, label)?;
        cluster.workers.fit()?;
        Ok(cluster)
    }

    /// The same for a client that stays up, and so can wait for workers to come.
    pub fn connect_without_workers(server: &Server, label: &str) -> Result<Self> {
        let reactor = Reactor::new()?;
        let link = Arc::new(reactor.run(Link::open(server))?);
        let workers =
            reactor.run(link.unless_denied(async {
                Ok(LiveWorkers::gather(Roster::call(&link).await?).await)
            }))?;
        Ok(Self {
            link,
            workers,
            cancels_on_interrupt: true,
            label: label.to_owned(),
            proved: Mutex::default(),
            reactor,
        })
    }

    /// Leaves Ctrl-C to the caller.
    pub fn ignore_interrupts(&mut self) {
        self.cancels_on_interrupt = false;
    }
}

impl Workers for Cluster {
    fn segment_bytes(&self) -> runtime::Result<u64> {
        let fit = self.workers.fit()?.into_iter();
        Ok(fit.fold(u64::MAX, |least, it| least.min(it.segment_max_memory)))
    }

    fn count(&self) -> usize {
        self.workers.fit().map_or(0, |fit| fit.len())
    }

    fn local(&self) -> Vec<WorkerInfo> {
        Vec::new()
    }

    fn forget_proved_runs(&self) {
        for run in self.proved.lock().drain(..) {
            self.reactor.run(run.close(RunState::Done));
        }
    }

    fn transport(
        &self,
        fingerprint: &dyn Fn() -> runtime::Result<[u8; 32]>,
    ) -> runtime::Result<Box<dyn Transport + '_>> {
        let opening = NatsTransport::new(self, fingerprint()?);
        let transport = self.reactor.run(self.link.unless_denied(opening))?;
        Ok(Box::new(transport))
    }
}
