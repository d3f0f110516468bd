//! The thread that executes the guest, and stores each segment and its checkpoint as it is cut.

use std::{sync::atomic::AtomicBool, time::Instant};

use crossbeam_channel::{Receiver, Sender};
use tracing::info_span;

use super::{Coordinator, Event, Executor, Guest, RunObjects};
use crate::{Reports, Result, Segment, checkpoint::CheckpointLog};

/// The executor stays within this many times the segments that the workers can hold, counted from the
/// first one without a proof. That bounds the checkpoints, and lets others go on past a slow job.
const LEAD: usize = 2;

impl<G: Guest> Coordinator<'_, G> {
    /// `window` brings the first segment without a proof, whenever that moves on.
    pub(super) fn cut_all(
        &self,
        tell: &Sender<Event>,
        reports: Reports,
        window: Receiver<usize>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let (transport, mut reports) = (self.transport, Some(reports));
        let stored = self.store.map_or_else(Vec::new, |store| store.segments());
        let stored_count = stored.len();
        let mut executor = self.guest.executor(stored)?;
        let (start, mut log, mut unproved) = (Instant::now(), CheckpointLog::new(), 0);
        for index in 0.. {
            unproved = window.try_iter().last().unwrap_or(unproved);
            while index > 0 && index >= unproved + LEAD * transport.slots().max(1) {
                match window.recv() {
                    Ok(first) => unproved = first,
                    Err(_run_has_ended) => return Ok(()),
                }
            }
            (log.obsolete(unproved).iter()).for_each(|name| transport.remove(name));

            let (segment, changes) =
                info_span!("plan_segments").in_scope(|| executor.next(stop))?;
            if let Some(reports) = reports.take() {
                self.open(&segment, start, tell, reports)?;
            }
            if let Some(store) = self.store.filter(|_| index >= stored_count) {
                store.keep_segment(index, &segment)?;
            }
            let (chain, objects) = log.push(index, changes);
            (objects.into_iter()).try_for_each(|(name, object)| transport.put(&name, object))?;
            let last = segment.last;
            if tell.send(Event::Cut(segment, chain)).is_err() || last {
                break;
            }
        }
        Ok(())
    }

    /// Loads only now, so that a guest that fails early does so at once. Nothing else runs meanwhile, so
    /// the time of loading can be left out of the run's.
    fn open(
        &self,
        first: &Segment,
        start: Instant,
        tell: &Sender<Event>,
        reports: Reports,
    ) -> Result<()> {
        self.transport.put(RunObjects::INPUT, self.guest.input())?;
        let _ = tell.send(Event::Loading);
        let loading = Instant::now();
        let RunObjects { spec, program } = self.guest.objects(first)?;
        self.transport.put(RunObjects::SPEC, spec)?;
        self.transport.put(RunObjects::PROGRAM, program)?;
        self.transport.open(first, reports)?;
        let _ = tell.send(Event::Loaded(start + loading.elapsed()));
        Ok(())
    }
}
