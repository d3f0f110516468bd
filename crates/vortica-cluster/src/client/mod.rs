//! The process that wants a proof.

mod claim;
mod follow;
mod ledger;
mod staff;

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use vortica_vm::{
    Progress,
    split::{Finished, Lead, Order},
};

use self::{
    claim::{Claim, Slots},
    follow::{Follower, Harvest},
    staff::Staff,
};
use crate::{
    Error, Result, RunState, Server,
    nats::{Link, Reactor},
    roster::Roster,
};

/// Tidying up is not worth a longer wait: what is left expires.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to a server that has workers, for one run.
pub struct Client {
    link: Arc<Link>,
    staff: Staff,
    reactor: Reactor,
}

/// A verified proof. Its run stays on the server, to be picked up, until it is [closed](Self::close).
pub struct Delivery {
    /// The proof.
    pub finished: Finished,
    /// How many of its parts each worker made.
    pub workers: BTreeMap<String, usize>,
    client: Client,
    claim: Claim,
}

impl Delivery {
    /// Removes the run from the server, once the proof is safe elsewhere.
    pub fn close(mut self) {
        self.client.close(&mut self.claim, RunState::Done);
    }
}

impl Client {
    /// Fails within seconds if there is no server, or no worker.
    pub fn connect(server: &Server) -> Result<Self> {
        let reactor = Reactor::new()?;
        let link = Arc::new(reactor.run(Link::open(server))?);
        let staff = reactor.run(async { Staff::gather(Roster::call(&link).await?).await })?;
        Ok(Self {
            link,
            staff,
            reactor,
        })
    }

    /// Has the workers prove the run of `lead`, or what an earlier client has left of it. `status` calls
    /// it `label`. From the first job on, Ctrl-C cancels the run and no longer ends the process.
    pub fn prove(
        mut self,
        lead: Lead,
        label: &str,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Delivery> {
        let lead = Arc::new(lead);
        let ahead = lead.clone();
        (thread::Builder::new().spawn(move || ahead.commit_ahead())).map_err(Error::System)?;

        let (mut claim, order, start) = self.claim(&lead, label, progress)?;
        let outcome = self
            .follow(&lead, &mut claim, &order, progress)
            .and_then(|harvest| {
                let (time, top) = (start.elapsed(), harvest.top.into_values().collect());
                progress(Progress::Verifying);
                let finished = lead.finish(&order, top, harvest.resumed_segments, time)?;
                Ok((finished, harvest.workers))
            });
        let (finished, workers) = outcome.inspect_err(|error| match error {
            // The same command goes on from here, once server and workers are back.
            Error::Server { .. } | Error::NoWorker | Error::RunLost => {}
            Error::Declined(_) if claim.record.proved > 0 => {}
            Error::Cancelled => self.close(&mut claim, RunState::Cancelled),
            _ => self.close(&mut claim, RunState::Failed),
        })?;
        Ok(Delivery {
            finished,
            workers,
            client: self,
            claim,
        })
    }

    /// Also returns when the run's time starts: with the guest's execution.
    fn claim(
        &self,
        lead: &Lead,
        label: &str,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Claim, Order, Instant)> {
        let slots = self.reactor.run(Slots::new(&self.link, lead))?;
        if let Some((claim, order)) = self.reactor.run(slots.pick_up())? {
            return Ok((claim, order, Instant::now()));
        }
        let (order, planning) = lead.order(self.staff.capacity()?, progress)?;
        let start = Instant::now() - planning;
        let claim = self.reactor.run(slots.open(lead, &order, label))?;
        Ok((claim, order, start))
    }

    fn follow(
        &mut self,
        lead: &Arc<Lead>,
        claim: &mut Claim,
        order: &Order,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Harvest> {
        let follower = Follower::new(&self.link, lead, claim, &mut self.staff, order.tree());
        self.reactor.run(async {
            let mut interrupts = signal(SignalKind::interrupt()).map_err(Error::System)?;
            tokio::select! {
                harvest = follower.follow(progress) => harvest,
                _ = interrupts.recv() => Err(Error::Cancelled),
            }
        })
    }

    fn close(&self, claim: &mut Claim, state: RunState) {
        let close = async { timeout(CLOSE_TIMEOUT, claim.close(&self.link, state)).await };
        let _ = self.reactor.run(close);
    }
}
