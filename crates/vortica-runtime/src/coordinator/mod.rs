//! One run, from the guest's first instruction to the proofs at the top of its tree.
//!
//! One thread executes the guest and another stores each segment as it is cut (`cutting`). Several verify
//! results (`verifying`). The caller's thread decides what is due, from what those and the transport tell
//! it (`scheduling`).

mod cutting;
mod ledger;
mod scheduling;
mod speculation;
mod verifying;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::unbounded;

use self::{
    scheduling::Scheduler,
    verifying::{Candidate, Verdict},
};
use crate::{
    Arity, Cancellation, Chain, Checkpoint, Error, Node, Object, Result, Segment, StepTimes,
    Transport, error::caught,
};

/// More threads than this would only wait for results to verify.
const MAX_VERIFIERS: usize = 8;

/// A program with its input, as the process that wants its proof sees it.
pub trait Guest: Sync {
    /// The guest's state between two segments.
    type Checkpoint: Checkpoint;

    /// Gets ready to execute. It repeats the `stored` segments before it cuts any of its own.
    fn executor(
        &self,
        stored: Vec<Segment>,
    ) -> Result<impl Executor<Checkpoint = Self::Checkpoint>>;

    /// What workers find under [`RunObjects::INPUT`].
    fn input(&self) -> Object;

    /// The rest of what they need, given the run's `first` segment.
    fn objects(&self, first: &Segment) -> Result<RunObjects>;

    /// Fails unless `proof` is valid under the key of `node`.
    fn verify(&self, node: Node, proof: &Object) -> Result<()>;
}

/// The one execution that cuts a run into segments.
pub trait Executor {
    /// The guest's state between two segments.
    type Checkpoint;

    /// Executes one more segment. With it comes the change from the start of the segment before to its
    /// own start, which for the first is the whole state. It may give up, with any error, once `stop` is
    /// set.
    fn next(&mut self, stop: &AtomicBool) -> Result<(Segment, Self::Checkpoint)>;
}

/// What a worker loads before its first job of a run.
pub struct RunObjects {
    /// Says what to prove, and under which keys.
    pub spec: Object,
    /// Apart from the spec, so that a worker that has it need not fetch it.
    pub program: Object,
}

impl RunObjects {
    /// The name of the spec.
    pub const SPEC: &str = "spec";
    /// The name of the program.
    pub const PROGRAM: &str = "program";
    /// The name of the guest's input.
    pub const INPUT: &str = "input";
}

/// Where a run's cuts and proofs outlive its coordinator, so that another can resume it.
pub trait Store: Sync {
    /// The segments that earlier coordinators have cut, from the first on.
    fn segments(&self) -> Vec<Segment>;

    /// Stores the segment after those, before any job for it exists.
    fn keep_segment(&self, index: usize, segment: &Segment) -> Result<()>;

    /// Whether [`proof`](Self::proof) is worth calling. It answers at once.
    fn may_have(&self, node: Node) -> bool;

    /// A proof that was made for an earlier coordinator, under these same cuts.
    fn proof(&self, node: Node) -> Result<Option<Object>>;

    /// Offers a new proof for keeping. That of a segment has been verified.
    fn keep_proof(&self, node: Node, proof: &Object) -> Result<()>;
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Segments cut so far.
    pub segments: usize,
    /// Whether those are all.
    pub complete: bool,
    /// The proofs of the run. Until it is complete, this is a lower bound.
    pub proofs: usize,
    /// The proofs that have been made.
    pub proved: usize,
}

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Executing the first segment.
    Executing,
    /// Loading keys and program on the workers.
    Loading,
    /// Proving, and executing the further segments.
    Proving(Counts),
}

/// What a run leaves.
#[derive(Default)]
pub struct Outcome {
    /// The proofs of the tree's top level, in order.
    pub top: Vec<Object>,
    /// The number of segments.
    pub segments: usize,
    /// The last of them.
    pub last_segment: Option<Segment>,
    /// The segments whose proofs were in the store.
    pub resumed_segments: usize,
    /// How many proofs were taken from each worker in another process.
    pub workers: BTreeMap<String, usize>,
    /// The workers' time for all new proofs.
    pub steps: StepTimes,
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
    Verified(Candidate, Verdict),
    Failed(Error),
}

/// Drives one run.
pub struct Coordinator<'a, G> {
    /// What to execute.
    pub guest: &'a G,
    /// The way to the workers.
    pub transport: &'a dyn Transport,
    /// Where to resume from.
    pub store: Option<&'a dyn Store>,
    /// The shape of the aggregation tree, or `None` to leave the segments' proofs as they are.
    pub arity: Option<Arity>,
    /// The cores on which results may be verified.
    pub cores: usize,
    /// Ends the run with [`Error::Cancelled`].
    pub cancellation: &'a Cancellation,
}

/// Stops the executor in the middle of a segment, when it is dropped.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<G: Guest> Coordinator<'_, G> {
    /// Proves the run, and has `finish` make the result. Any failure cancels the jobs under way.
    pub fn run<T>(
        &self,
        progress: &mut dyn FnMut(Progress),
        finish: impl FnOnce(Outcome) -> Result<T>,
    ) -> Result<T> {
        let result = self.prove(progress).and_then(finish);
        self.transport.close(result.as_ref().err());
        result
    }

    fn prove(&self, progress: &mut dyn FnMut(Progress)) -> Result<Outcome> {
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
                let (candidates, tell) = (candidates.clone(), tell.clone());
                named(&format!("verifier {number}"))
                    .spawn_scoped(scope, move || self.verify_all(candidates, tell, stop))?;
            }
            let to_scheduler = report.clone();
            named("cutter").spawn_scoped(scope, move || {
                if let Err(error) = caught(|| self.cut_all(&tell, to_scheduler, window, stop)) {
                    let _ = tell.send(Event::Failed(error));
                }
            })?;
            Scheduler::new(self.transport, self.store, self.arity, verify, advance).run(
                &events,
                &reports,
                self.cancellation,
                progress,
            )
        })
    }
}
