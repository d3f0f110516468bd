//! The parent's books: which child holds which job, and what waits for one.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crossbeam_channel::Sender;

use super::frames::{Frame, ToChild, ToParent};
use crate::{
    Failure, Job, Need, Objects, Report, Reports, Result, WorkerInfo, transport::ObjectMap,
};

/// A child that has said hello.
struct Child {
    name: String,
    slots: usize,
    send: Sender<Frame<ToChild>>,
    /// The jobs that it holds, with their runs.
    jobs: BTreeMap<u64, (u64, Job)>,
}

struct Run {
    objects: Arc<ObjectMap>,
    reports: Reports,
    /// The children that are loading it, and who waits for their answers.
    loading: Option<(BTreeSet<usize>, Sender<Result<()>>)>,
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
    /// The jobs that no child holds, the oldest first.
    queue: BTreeMap<u64, (u64, Job)>,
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
        self.children.values().map(|child| child.slots).sum()
    }

    pub fn join(&mut self, place: usize, info: &WorkerInfo, send: Sender<Frame<ToChild>>) {
        let child = Child {
            name: format!("{} ({place})", info.device),
            slots: info.threads.segments(),
            send,
            jobs: BTreeMap::new(),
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
            .for_each(|run| run.loaded_on(place, Ok(())));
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

    /// Has all children load a run. `loaded` gets an answer from each, and is then dropped.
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
        };
        self.runs.insert(run, entry);
        self.tell_all(|| ToChild::Open { run });
    }

    pub fn close(&mut self, run: u64) {
        self.runs.remove(&run);
        self.queue.retain(|_, (of, _)| *of != run);
        self.children
            .values_mut()
            .for_each(|child| child.jobs.retain(|_, (of, _)| *of != run));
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
        self.queue.insert(id, (run, job));
        self.deal();
    }

    /// Gives each waiting job to the child that holds the fewest, among those that take it. A segment waits for a
    /// free slot. A planned job does not, since a pool puts it before its segments.
    fn deal(&mut self) {
        self.queue.retain(|&id, (run, job)| {
            let reports = &self.runs[run].reports;
            if !self.takes.values().any(|needs| needs.contains(&job.need)) {
                let lost = |cause| Failure::fatal(format!("no device is left: {cause}"));
                let failure = self.last_loss.as_ref().map_or(job.need.unmet(), lost);
                let _ = reports.send(Report::Ended(failure));
                return false;
            }
            let free = self.children.iter_mut().filter(|(place, child)| {
                self.takes[place].contains(&job.need)
                    && (!job.id.is_segment() || child.jobs.len() < child.slots)
            });
            let Some((_, child)) = free.min_by_key(|(_, child)| child.jobs.len()) else {
                return true;
            };
            let _ = reports.send(Report::Started(job.id));
            child.jobs.insert(id, (*run, job.clone()));
            let message = ToChild::Job {
                run: *run,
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
            ToParent::Hello(_) => return None,
            ToParent::Opened { run, failure } => {
                let answer = failure.map_or(Ok(()), Err);
                self.runs.get_mut(&run)?.loaded_on(place, answer);
                return None;
            }
            ToParent::Get { run, request, name } => {
                let found = self
                    .runs
                    .get(&run)
                    .and_then(|run| run.objects.get(&name).ok()?);
                return child.send.send((ToChild::Object { request }, found)).ok();
            }
            ToParent::FirstProof { id } => (child.jobs.get(&id)?.0, Report::Proving),
            ToParent::Proved { id, times } => {
                let proof = object?;
                let (run, job) = child.jobs.remove(&id)?;
                let name = self.runs[&run].objects.put_result(&job, proof);
                (run, job.done(worker, Ok((name, times))))
            }
            ToParent::Failed { id, failure } => {
                let (run, job) = child.jobs.remove(&id)?;
                (run, job.done(worker, Err(failure)))
            }
        };
        let _ = self.runs[&run].reports.send(report);
        self.deal();
        Some(())
    }
}

impl Run {
    fn loaded_on(&mut self, place: usize, answer: Result<()>) {
        if let Some((places, loaded)) = &mut self.loading
            && places.remove(&place)
        {
            let _ = loaded.send(answer);
        }
        self.loading.take_if(|(places, _)| places.is_empty());
    }
}
