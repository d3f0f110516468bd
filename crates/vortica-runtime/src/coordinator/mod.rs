//! One run, from the guest's first instruction to the last proof of its plan.
//!
//! One thread executes the guest and another stores each segment as it is cut (`cutting`). Several verify
//! results (`verifying`). The caller's thread decides what is due, from what those and the transport tell
//! it (`scheduling`).

mod cutting;
mod ledger;
mod scheduling;
mod verifying;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::unbounded;

use self::{scheduling::Scheduler, verifying::Candidate};
use crate::{
    Cancellation, Chain, Checkpoint, Failure, Job, Object, Plan, Progress, Result, RunObjects,
    Segment, Store, Times, Transport, caught,
};

/// More threads than this would only wait for results to verify.
const MAX_VERIFIERS: usize = 8;

/// A program with its input, as the process that wants its proof sees it.
pub trait Guest: Sync {
    /// The guest's state between two segments.
    type Checkpoint: Checkpoint;

    /// Gets ready to execute. The segmenter repeats the `stored` segments before it cuts any of its own.
    fn segmenter(
        &self,
        stored: Vec<Segment>,
    ) -> Result<impl Segmenter<Checkpoint = Self::Checkpoint>>;

    /// What workers find under [`RunObjects::INPUT`].
    fn input(&self) -> Object;

    /// The rest of what workers load, given the run's `first` segment if it has any.
    fn objects(&self, first: Option<&Segment>) -> Result<RunObjects>;

    /// Fails unless `proof` is valid under the key of `job`.
    fn verify(&self, job: &Job, proof: &Object) -> Result<()>;
}

/// The one execution that cuts a run into segments.
pub trait Segmenter {
    /// The guest's state between two segments.
    type Checkpoint;

    /// Executes one more segment. With it comes the change from the start of the segment before to its
    /// own start, which for the first is the whole state. It may give up, with any error, once `stop` is
    /// set.
    fn next(&mut self, stop: &AtomicBool) -> Result<(Segment, Self::Checkpoint)>;
}

/// What a run leaves.
#[derive(Default)]
pub struct Outcome {
    /// The proofs that no job has taken as its input, in the order of their jobs' ids.
    pub outputs: Vec<Object>,
    /// The number of segments.
    pub segments: usize,
    /// The segments whose proofs were in the store.
    pub resumed_segments: usize,
    /// How many proofs were taken from each worker in another process.
    pub workers: BTreeMap<String, usize>,
    /// The workers' time for all new proofs.
    pub times: Times,
    /// From the input to the last proof, less the loading of keys and program.
    pub time: Duration,
    /// The run's time up to the start of the first proof, if any was made.
    pub first_proof: Option<Duration>,
}

/// What the coordinator's own threads tell the scheduler.
enum Event {
    Loading,
    /// The run's time counts from this instant, which allows for the loading.
    Loaded(Instant),
    Cut(Segment, Chain),
    /// A result has been judged. It comes with the proof, or with why it is of no use.
    Verified(Box<Candidate>, Result<Object>),
    Failed(Failure),
}

/// Drives one run.
pub struct Coordinator<'a, G> {
    /// What to execute.
    pub guest: &'a G,
    /// The way to the workers.
    pub transport: &'a dyn Transport,
    /// Where to resume from.
    pub store: Option<&'a dyn Store>,
    /// The cores on which results may be verified.
    pub cores: usize,
    /// Lets another thread end the run.
    pub cancellation: &'a Cancellation,
}

/// Stops the segmenter in the middle of a segment, when it is dropped.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<G: Guest> Coordinator<'_, G> {
    /// Proves the segments and the jobs of `plan`, and has `finish` make the result. Any failure cancels the jobs under way.
    pub fn run<T>(
        &self,
        plan: impl Plan,
        progress: &mut dyn FnMut(Progress),
        finish: impl FnOnce(Outcome) -> Result<T>,
    ) -> Result<T> {
        let result = self.prove(plan, progress).and_then(|outcome| {
            progress(Progress::Finishing);
            finish(outcome)
        });
        self.transport.close(result.as_ref().err());
        result
    }

    fn prove(&self, plan: impl Plan, progress: &mut dyn FnMut(Progress)) -> Result<Outcome> {
        let stop = &AtomicBool::new(false);
        thread::scope(|scope| {
            // The threads end when this and the scheduler's ends of the channels are dropped.
            let _stop = StopOnDrop(stop);
            let (tell, events) = unbounded();
            let (report, reports) = unbounded();
            let (advance, window) = unbounded();
            let (verify, candidates) = unbounded();
            let named = |name: &str| thread::Builder::new().name(name.into());
            for number in 0..self.cores.clamp(1, MAX_VERIFIERS) {
                let candidates = candidates.clone();
                let tell = tell.clone();
                named(&format!("verifier {number}"))
                    .spawn_scoped(scope, move || self.verify_all(candidates, tell, stop))?;
            }
            let to_scheduler = report.clone();
            let has_segments = plan.has_segments();
            named("segmenter").spawn_scoped(scope, move || {
                let start = || {
                    if has_segments {
                        self.cut_all(&tell, to_scheduler, window, stop)
                    } else {
                        self.open(None, Instant::now(), &tell, to_scheduler)
                    }
                };
                if let Err(error) = caught(start) {
                    let _ = tell.send(Event::Failed(error));
                }
            })?;
            Scheduler::new(self.transport, self.store, plan, verify, advance).run(
                &events,
                &reports,
                self.cancellation,
                progress,
            )
        })
    }
}
