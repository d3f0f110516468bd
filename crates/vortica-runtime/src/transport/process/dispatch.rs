//! The parent's books: which child holds which job, and what waits for one.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::Sender;

use super::frames::{Frame, ToChild, ToParent};
use crate::{
    Failure, Job, Need, Objects, Report, Reports, Result, Retry, WorkerInfo, transport::ObjectMap,
};

/// A child that has said hello.
struct Child {
    name: String,
    info: WorkerInfo,
    send: Sender<Frame<ToChild>>,
    /// The jobs that it holds, with their runs.
    jobs: BTreeMap<Turn, Job>,
    /// When it last had no job, or ended one.
    made_progress: Instant,
}

/// The numbers of a job's run and of the job. An older run goes first, so that each is as short as if it were alone.
type Turn = (u64, u64);

struct Run {
    objects: Arc<ObjectMap>,
    reports: Reports,
    /// The children that are loading it, and who waits for them.
    loading: Option<(BTreeSet<usize>, Sender<Result<()>>)>,
    /// The places of the children that cannot do it, and why the latest of them cannot.
    unfit: BTreeSet<usize>,
    refusal: Option<Failure>,
}

#[derive(Default)]
pub(super) struct Dispatcher {
    /// The child processes, by their places in the list of devices.
    children: BTreeMap<usize, Child>,
    /// The needs that each device meets, unless it has been given up. Its child may be restarting.
    takes: BTreeMap<usize, Vec<Need>>,
    /// Why a device was last given up.
    last_loss: Option<String>,
    runs: HashMap<u64, Run>,
    /// The jobs that no child holds.
    queue: BTreeMap<Turn, Job>,
    last_id: u64,
}

impl Dispatcher {
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn children(&self) -> usize {
        self.children.len()
    }

    pub fn slots(&self) -> usize {
        self.children
            .values()
            .map(|child| child.info.threads.segments())
            .sum()
    }

    /// The longest segment that any child can prove now.
    pub fn most_segment_bytes(&self) -> Option<u64> {
        self.children.values().map(|it| it.info.segment_bytes).max()
    }

    /// For how long the child at `place` has held jobs and ended none.
    pub fn stalled_for(&self, place: usize) -> Duration {
        let child = self.children.get(&place).filter(|it| !it.jobs.is_empty());
        child.map_or(Duration::ZERO, |it| it.made_progress.elapsed())
    }

    /// Whether the child at `place` holds a job that has this `need`.
    pub fn holds(&self, place: usize, need: Need) -> bool {
        let child = self.children.get(&place);
        child.is_some_and(|it| it.jobs.values().any(|job| job.need == need))
    }

    pub fn join(&mut self, place: usize, info: &WorkerInfo, send: Sender<Frame<ToChild>>) {
        let child = Child {
            name: format!("{} ({place})", info.device),
            info: info.clone(),
            send,
            jobs: BTreeMap::new(),
            made_progress: Instant::now(),
        };
        self.children.insert(place, child);
        self.takes.insert(place, info.takes.clone());
        self.deal();
    }

    /// Gives the jobs of a child that has ended to the others.
    pub fn leave(&mut self, place: usize) {
        if let Some(child) = self.children.remove(&place) {
            self.queue.extend(child.jobs);
        }
        self.runs
            .values_mut()
            .for_each(|run| run.loaded_on(place, None, self.takes.len()));
        self.deal();
    }

    /// Counts no more on the device at `place`.
    pub fn give_up(&mut self, place: usize, cause: String) {
        self.takes.remove(&place);
        if !self.takes.is_empty() {
            tracing::warn!("going on with one device fewer: {cause}");
        }
        self.last_loss = Some(cause);
        self.deal();
    }

    /// Has all children load a run. Once all have answered, `loaded` gets their failure if none could, and is dropped.
    pub fn open(
        &mut self,
        run: u64,
        objects: Arc<ObjectMap>,
        reports: Reports,
        loaded: Sender<Result<()>>,
    ) {
        let places: BTreeSet<_> = self.children.keys().copied().collect();
        let entry = Run {
            objects,
            reports,
            loading: (!places.is_empty()).then_some((places, loaded)),
            unfit: BTreeSet::new(),
            refusal: None,
        };
        self.runs.insert(run, entry);
        self.tell_all(|| ToChild::Open { run });
    }

    pub fn close(&mut self, run: u64) {
        self.runs.remove(&run);
        self.queue.retain(|&(of, _), _| of != run);
        self.children
            .values_mut()
            .for_each(|child| child.jobs.retain(|&(of, _), _| of != run));
        self.tell_all(|| ToChild::Close { run });
        self.deal();
    }

    fn tell_all(&self, message: impl Fn() -> ToChild) {
        self.children
            .values()
            .for_each(|child| drop(child.send.send((message(), None))));
    }

    pub fn submit(&mut self, run: u64, job: Job) {
        let id = self.new_id();
        self.queue.insert((run, id), job);
        self.deal();
    }

    /// Gives each waiting job to the child that holds the fewest, among those that take it. A segment waits for a
    /// free slot. A planned job does not, since a pool puts it before its segments.
    fn deal(&mut self) {
        self.queue.retain(|&(number, id), job| {
            let run = self
                .runs
                .get_mut(&number)
                .expect("closing a run drops its jobs");
            let takes =
                |place: &usize| self.takes[place].contains(&job.need) && !run.unfit.contains(place);
            if !self.takes.keys().any(takes) {
                let lost = |cause| Failure::fatal(format!("no device is left: {cause}"));
                let unmet = || self.last_loss.as_ref().map_or(job.need.unmet(), lost);
                let _ = run
                    .reports
                    .send(Report::Ended(run.refusal.take().unwrap_or_else(unmet)));
                return false;
            }
            let free = self.children.iter_mut().filter(|(place, child)| {
                takes(place)
                    && (!job.id.is_segment() || child.jobs.len() < child.info.threads.segments())
            });
            let Some((_, child)) = free.min_by_key(|(_, child)| child.jobs.len()) else {
                return true;
            };
            let _ = run.reports.send(Report::Started(job.id));
            if child.jobs.is_empty() {
                child.made_progress = Instant::now();
            }
            child.jobs.insert((number, id), job.clone());
            let message = ToChild::Job {
                run: number,
                id,
                job: job.clone(),
            };
            let _ = child.send.send((message, None));
            false
        });
    }

    /// Acts on a message from the child at `place`. It ignores what concerns a closed run.
    pub fn receive(&mut self, place: usize, (message, object): Frame<ToParent>) -> Option<()> {
        let child = self.children.get_mut(&place)?;
        let worker = Some(child.name.clone());
        let (run, report) = match message {
            ToParent::Hello(_) | ToParent::Alive => return None,
            ToParent::Opened { run, failure } => {
                self.runs
                    .get_mut(&run)?
                    .loaded_on(place, failure, self.takes.len());
                return None;
            }
            ToParent::Get { run, request, name } => {
                let found = self
                    .runs
                    .get(&run)
                    .and_then(|run| run.objects.get(&name).ok()?);
                return child.send.send((ToChild::Object { request }, found)).ok();
            }
            ToParent::FirstProof { id } => (child.turn_of(id)?.0, Report::Proving),
            ToParent::Proved { id, times } => {
                let proof = object?;
                let ((run, _), job) = child.end(id)?;
                let name = self.runs[&run].objects.put_result(&job, proof);
                (run, job.done(worker, Ok((name, times))))
            }
            ToParent::Failed { id, failure } if failure.retry == Retry::Elsewhere => {
                let (turn, job) = child.end(id)?;
                let run = self.runs.get_mut(&turn.0)?;
                if run.unfit.insert(place) && self.takes.len() > run.unfit.len() {
                    tracing::warn!("{} leaves a run to the others: {failure}", child.name);
                }
                run.refusal = Some(failure);
                self.queue.insert(turn, job);
                self.deal();
                return None;
            }
            ToParent::Failed { id, failure } => {
                let ((run, _), job) = child.end(id)?;
                (run, job.done(worker, Err(failure)))
            }
        };
        let _ = self.runs[&run].reports.send(report);
        self.deal();
        Some(())
    }
}

impl Child {
    fn turn_of(&self, id: u64) -> Option<Turn> {
        self.jobs.keys().copied().find(|turn| turn.1 == id)
    }

    fn end(&mut self, id: u64) -> Option<(Turn, Job)> {
        self.made_progress = Instant::now();
        self.jobs.remove_entry(&self.turn_of(id)?)
    }
}

impl Run {
    /// The child at `place` has answered or ended. The run fails to open only if none of the `devices` can do it.
    fn loaded_on(&mut self, place: usize, failure: Option<Failure>, devices: usize) {
        if let Some(failure) = failure {
            self.unfit.insert(place);
            self.refusal = Some(failure);
        }
        let has_ended =
            |(places, _): &mut (BTreeSet<_>, _)| places.remove(&place) && places.is_empty();
        if let Some((_, loaded)) = self.loading.take_if(has_ended) {
            let refusal = self.refusal.take_if(|_| self.unfit.len() >= devices);
            let _ = loaded.send(refusal.map_or(Ok(()), Err));
        }
    }
}
