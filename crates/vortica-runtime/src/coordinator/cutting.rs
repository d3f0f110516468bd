//! The thread that executes the guest, and the one that stores each segment and its checkpoint meanwhile.

use std::{sync::atomic::AtomicBool, thread, time::Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use tracing::info_span;

use super::{Coordinator, Event, Executor, Guest, RunObjects};
use crate::{Reports, Result, Segment, checkpoint::CheckpointLog, error::caught};

/// The executor stays within this many times the segments that the workers can hold, counted from the
/// first one without a proof. That bounds the checkpoints, and lets others go on past a slow job.
const LEAD: usize = 2;

/// A segment on its way to the store.
struct Cut<C> {
    segment: Segment,
    changes: C,
    /// The first segment that had no proof when this one was begun.
    unproved: usize,
}

impl<G: Guest> Coordinator<'_, G> {
    /// `window` brings the first segment without a proof, whenever that moves on.
    pub(super) fn cut_all(
        &self,
        tell: &Sender<Event>,
        reports: Reports,
        window: Receiver<usize>,
        stop: &AtomicBool,
    ) -> Result<()> {
        let stored = self.store.map_or_else(Vec::new, |store| store.segments());
        let stored_count = stored.len();
        let mut executor = self.guest.executor(stored)?;
        let (start, mut reports, mut unproved) = (Instant::now(), Some(reports), 0);
        // The scope waits for the cuts before a failure to be stored, so that a later run can resume from them.
        thread::scope(|scope| {
            let (hand_on, cuts) = bounded(1);
            let store = move || {
                if let Err(error) = caught(|| self.store_all(cuts, stored_count, tell)) {
                    let _ = tell.send(Event::Failed(error));
                }
            };
            (thread::Builder::new().name("checkpoints".into())).spawn_scoped(scope, store)?;
            for index in 0.. {
                unproved = window.try_iter().last().unwrap_or(unproved);
                while index > 0 && index >= unproved + LEAD * self.transport.slots().max(1) {
                    match window.recv() {
                        Ok(first) => unproved = first,
                        Err(_run_has_ended) => return Ok(()),
                    }
                }
                let (segment, changes) =
                    info_span!("plan_segments").in_scope(|| executor.next(stop))?;
                if let Some(reports) = reports.take() {
                    self.open(&segment, start, tell, reports)?;
                }
                let last = segment.last;
                if hand_on
                    .send(Cut {
                        segment,
                        changes,
                        unproved,
                    })
                    .is_err()
                    || last
                {
                    break;
                }
            }
            Ok(())
        })
    }

    /// So many of the `cuts` are `stored` already. Compressing and sending a checkpoint would otherwise add to
    /// the one execution, which no number of cards shortens.
    fn store_all(
        &self,
        cuts: Receiver<Cut<G::Checkpoint>>,
        stored: usize,
        tell: &Sender<Event>,
    ) -> Result<()> {
        let (transport, mut log) = (self.transport, CheckpointLog::new());
        for (index, cut) in cuts.into_iter().enumerate() {
            (log.obsolete(cut.unproved).iter()).for_each(|name| transport.remove(name));
            if let Some(store) = self.store.filter(|_| index >= stored) {
                store.keep_segment(index, &cut.segment)?;
            }
            let (chain, objects) = log.push(index, cut.changes);
            (objects.into_iter()).try_for_each(|(name, object)| transport.put(&name, object))?;
            if tell.send(Event::Cut(cut.segment, chain)).is_err() {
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
