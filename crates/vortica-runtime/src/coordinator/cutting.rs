//! The thread that executes the guest, and the one that stores each segment and its checkpoint meanwhile.

use std::{sync::atomic::AtomicBool, thread, time::Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use tracing::info_span;

use super::{Coordinator, Event, Guest, Segmenter};
use crate::{Checkpoint, Reports, Result, RunObjects, Segment, caught, checkpoint::CheckpointLog};

/// The segmenter stays within this many times the segments that the workers can hold, counted from the
/// first one without a proof. That bounds the checkpoints, and lets others go on past a slow job.
const LEAD: usize = 2;
/// It also waits while the checkpoints of those segments have more bytes than this. A guest can change all of its memory in each.
const LEAD_BYTES: u64 = 1 << 30;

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
        let start = Instant::now();
        let mut segmenter = self.guest.segmenter(stored)?;
        let mut reports = Some(reports);
        let mut unproved = 0;
        let mut bytes = Vec::new();
        // The scope waits for the cuts before a failure to be stored, so that a later run can resume from them.
        thread::scope(|scope| {
            let (hand_on, cuts) = bounded(1);
            let store = move || {
                if let Err(error) = caught(|| self.store_all(cuts, stored_count, tell)) {
                    let _ = tell.send(Event::Failed(error));
                }
            };
            thread::Builder::new()
                .name("checkpoints".into())
                .spawn_scoped(scope, store)?;
            for index in 0.. {
                unproved = window.try_iter().last().unwrap_or(unproved);
                let is_ahead = |unproved: usize| {
                    index >= unproved + LEAD * self.transport.slots().max(1)
                        || bytes.iter().skip(unproved + 1).sum::<u64>() > LEAD_BYTES
                };
                while index > 0 && is_ahead(unproved) {
                    match window.recv() {
                        Ok(first) => unproved = first,
                        Err(_run_has_ended) => return Ok(()),
                    }
                }
                let (segment, changes) =
                    info_span!("plan_segments").in_scope(|| segmenter.next(stop))?;
                if let Some(reports) = reports.take() {
                    self.open(Some(&segment), start, tell, reports)?;
                }
                bytes.push(changes.bytes());
                let is_last = segment.last;
                let cut = Cut {
                    segment,
                    changes,
                    unproved,
                };
                if hand_on.send(cut).is_err() || is_last {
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
        let mut log = CheckpointLog::new();
        for (index, cut) in cuts.into_iter().enumerate() {
            for name in log.obsolete(cut.unproved) {
                self.transport.remove(&name);
            }
            if let Some(store) = self.store.filter(|_| index >= stored) {
                store.keep_segment(index, &cut.segment)?;
            }
            let (chain, objects) = log.push(index, cut.changes);
            for (name, object) in objects {
                self.transport.put(&name, object)?;
            }
            if tell.send(Event::Cut(cut.segment, chain)).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Loads only now, so that a guest that fails early does so at once. Nothing else runs meanwhile, so
    /// the time of loading can be left out of the run's.
    pub(super) fn open(
        &self,
        first: Option<&Segment>,
        start: Instant,
        tell: &Sender<Event>,
        reports: Reports,
    ) -> Result<()> {
        self.transport.put(RunObjects::INPUT, self.guest.input())?;
        let _ = tell.send(Event::Loading);
        let loading = Instant::now();
        let objects = self.guest.objects(first)?;
        self.transport.put(RunObjects::SPEC, objects.spec)?;
        self.transport.put(RunObjects::PROGRAM, objects.program)?;
        self.transport.open(reports)?;
        let _ = tell.send(Event::Loaded(start + loading.elapsed()));
        Ok(())
    }
}
