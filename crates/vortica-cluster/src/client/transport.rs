//! One run on the server: its objects, its jobs, and what an earlier client has left of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::Mutex;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    task::AbortHandle,
};
use vortica_runtime::{
    self as runtime, Counts, ErrorKind, Failure, Inputs, Job, JobId, Need, Object, Objects, Report,
    Reports, Segment, Store, Transport,
};

use super::{Cluster, claim::Slots, follow::Follower, live_workers::LiveWorkers, run::ClusterRun};
use crate::{
    Error, Result, RunState,
    messages::{Event, RESULT_PREFIX, RunId},
    nats::Reader,
};

/// The journal as it was when the run was picked up.
#[derive(Default)]
struct History {
    segments: Vec<Segment>,
    /// The latest result of each job.
    results: BTreeMap<JobId, String>,
    had_started: bool,
}

pub struct NatsTransport<'a> {
    client: &'a Cluster,
    workers: Arc<Mutex<LiveWorkers>>,
    slots: Slots,
    run: Arc<ClusterRun>,
    history: History,
    /// The objects that jobs may still need. A crash of the server's machine can lose what it has acknowledged.
    needed: Mutex<BTreeMap<String, Object>>,
    /// The journal's reader, if the run was picked up and its history has been read.
    reader: Mutex<Option<Reader>>,
    /// The name of an open run, and the task that follows it.
    opened: Mutex<Option<(RunId, AbortHandle)>>,
    /// Set when the user cancels the run, so that no thread goes on waiting for the server.
    cancelled: watch::Sender<bool>,
}

impl<'a> NatsTransport<'a> {
    /// Picks up the run of this `fingerprint`, if its client has gone.
    pub async fn new(client: &'a Cluster, fingerprint: [u8; 32]) -> Result<Self> {
        let slots = Slots::new(&client.link, fingerprint).await?;
        let claim = slots.pick_up().await?;
        let mut history = History::default();
        let mut objects = BTreeSet::new();
        let mut reader = None;
        if let Some(claim) = &claim {
            let reader = reader.insert(Reader::new(&client.link, &claim.record).await?);
            for event in reader.read().await?.into_iter().flat_map(|it| it.body) {
                match event {
                    Event::Cut { index, segment } if index == history.segments.len() => {
                        history.segments.push(segment);
                    }
                    Event::Done {
                        id,
                        result: Ok((result, _)),
                        ..
                    } => {
                        objects.insert(result.clone());
                        history.results.insert(id, result);
                    }
                    Event::Started(_) => history.had_started = true,
                    _ => {}
                }
            }
        }
        let folder = claim.as_ref().map(|claim| claim.record.folder.clone());
        Ok(Self {
            run: Arc::new(ClusterRun {
                link: client.link.clone(),
                folder: folder.unwrap_or_else(|| slots.new_folder()),
                claim: claim.into(),
                counts: Mutex::default(),
                objects: objects.into(),
                read_up_to: AtomicU64::new(0),
            }),
            workers: Arc::new(client.workers.for_new_run().into()),
            client,
            slots,
            history,
            needed: Mutex::default(),
            reader: reader.into(),
            opened: Mutex::new(None),
            cancelled: watch::Sender::new(false),
        })
    }

    /// Waits for `request`, unless the run is cancelled first.
    fn wait<T>(&self, request: impl Future<Output = Result<T>>) -> runtime::Result<T> {
        let mut cancelled = self.cancelled.subscribe();
        Ok(self.client.reactor.run(async {
            tokio::select! {
                result = self.run.link.unless_denied(request) => result,
                _ = cancelled.wait_for(|&it| it) => Err(Failure::cancelled().into()),
            }
        })?)
    }

    /// Stores again what the server has lost of the objects that `job` may need, which is why it may have failed.
    fn restore_lost(&self, job: &Job) -> runtime::Result<()> {
        let is_input = |name: &String| match &job.inputs {
            Inputs::Results(_, names) if names.contains(name) => true,
            _ => !name.starts_with(RESULT_PREFIX),
        };
        let link = &self.run.link;
        let folder = &self.run.folder;
        let needed = self.needed.lock().clone();
        for (name, object) in needed.iter().filter(|(name, _)| is_input(name)) {
            if self.wait(link.fetch(folder, name))?.is_none()
                && self.needed.lock().contains_key(name)
            {
                tracing::warn!(
                    "the NATS server has lost the object {name:?}, which is stored again"
                );
                self.run.objects.lock().insert(name.clone());
                self.wait(link.store(folder, name, object.bytes()?))?;
            }
        }
        Ok(())
    }

    fn id(&self) -> RunId {
        let opened = self.opened.lock();
        opened
            .as_ref()
            .expect("cuts and jobs follow `open`")
            .0
            .clone()
    }

    async fn open_and_follow(&self, reports: Reports) -> Result<()> {
        let mut interrupts = signal(SignalKind::interrupt()).map_err(Error::System)?;
        let mut claim = self.run.claim.lock().await;
        let record = match &mut *claim {
            Some(claim) => &claim.record,
            none => {
                let new = self.slots.open(&self.run.folder, &self.client.label);
                &none.insert(new.await?).record
            }
        };
        let reader = self.reader.lock().take();
        let follower = Follower {
            reader: match reader {
                Some(reader) => reader,
                None => Reader::new(&self.run.link, record).await?,
            },
            run: self.run.clone(),
            workers: self.workers.clone(),
            reports: reports.clone(),
            started: self.history.had_started,
            holders: BTreeMap::new(),
        };
        let cancelled = self.cancelled.clone();
        let is_interruptible = self.client.cancels_on_interrupt;
        let link = self.run.link.clone();
        let task = tokio::spawn(async move {
            let error = tokio::select! {
                Err(error) = link.unless_denied(follower.follow()) => error.into(),
                _ = interrupts.recv(), if is_interruptible => {
                    cancelled.send_replace(true);
                    Failure::cancelled()
                }
            };
            let _ = reports.send(Report::Ended(error));
        });
        *self.opened.lock() = Some((record.id.clone(), task.abort_handle()));
        Ok(())
    }
}

impl Objects for NatsTransport<'_> {
    fn get(&self, name: &str) -> runtime::Result<Option<Object>> {
        let found = self.wait(self.run.link.fetch(&self.run.folder, name))?;
        self.needed
            .lock()
            .extend(found.clone().map(|it| (name.to_owned(), it)));
        Ok(found)
    }
}

impl Transport for NatsTransport<'_> {
    fn put(&self, name: &str, object: Object) -> runtime::Result<()> {
        self.run.objects.lock().insert(name.to_owned());
        self.needed.lock().insert(name.to_owned(), object.clone());
        self.wait(self.run.link.store(&self.run.folder, name, object.bytes()?))
    }

    /// Removing does not wait, and the name stays on the run's list until the object has gone.
    fn remove(&self, name: &str) {
        self.release(name);
        let run = self.run.clone();
        let name = name.to_owned();
        self.client.reactor.runtime().spawn(async move {
            run.link.discard(&run.folder, &name).await;
            run.objects.lock().remove(&name);
        });
    }

    /// The proof stays on the server, since a client that picks the run up verifies the tree from its segments.
    fn release(&self, name: &str) {
        self.needed.lock().remove(name);
    }

    fn open(&self, reports: Reports) -> runtime::Result<()> {
        self.wait(self.open_and_follow(reports))
    }

    fn submit(&self, job: &Job) -> runtime::Result<()> {
        self.workers.lock().needs.insert(job.need);
        if job.attempt > 0 {
            self.restore_lost(job)?;
        }
        self.wait(self.run.link.queue(&self.id(), job))
    }

    fn slots(&self) -> usize {
        let fit = self.workers.lock().fit().unwrap_or_default();
        let provers = fit.iter().filter(|it| it.takes.contains(&Need::SEGMENTS));
        provers.map(|it| it.slots).fold(0, usize::saturating_add)
    }

    fn is_trusted(&self) -> bool {
        false
    }

    fn show(&self, counts: Counts) {
        *self.run.counts.lock() = counts;
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }

    fn close(&self, failure: Option<&Failure>) {
        self.opened.lock().take().inspect(|(_, task)| task.abort());
        let Some(failure) = failure else {
            return self.client.proved.lock().push(self.run.clone());
        };
        let has_results = self.run.counts.lock().proved + self.history.results.len() > 0;
        let state = match failure.cause_as() {
            // The same command goes on from here, once server and workers are back.
            Some(Error::Server { .. } | Error::Denied(_) | Error::NoWorker | Error::RunLost) => {
                return;
            }
            Some(Error::Declined(_)) if has_results => return,
            _ if failure.kind == ErrorKind::Cancelled => RunState::Cancelled,
            _ => RunState::Failed,
        };
        self.client.reactor.run(self.run.close(state));
    }
}

impl Store for NatsTransport<'_> {
    fn segments(&self) -> Vec<Segment> {
        self.history.segments.clone()
    }

    fn keep_segment(&self, index: usize, segment: &Segment) -> runtime::Result<()> {
        let segment = segment.clone();
        self.wait(
            self.run
                .link
                .report(&self.id(), &Event::Cut { index, segment }),
        )
    }

    fn may_have(&self, id: JobId) -> bool {
        self.history.results.contains_key(&id)
    }

    fn proof(&self, id: JobId) -> runtime::Result<Option<Object>> {
        self.history
            .results
            .get(&id)
            .map_or(Ok(None), |name| self.get(name))
    }

    /// The worker has already stored the proof, and named it in the journal.
    fn keep_proof(&self, _: JobId, _: &Object) -> runtime::Result<()> {
        Ok(())
    }
}
