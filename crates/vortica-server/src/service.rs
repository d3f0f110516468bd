//! What the HTTP handlers, the scheduler and the proving threads share. Its calls wait for the disk.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::info;
use vortica_failure::settings::MAX_INSTRUCTIONS;
use vortica_runtime::{Cancellation, Counts, Workers};

use crate::{
    Settings, StartError,
    error::{Kind, Result},
    flags::{EVM, MAX_QUEUE},
    metrics::Metrics,
    programs::Programs,
    request::{Ending, Progress, ProofKind, Request, State, Submission},
    store::{Filter, Store},
};

/// The longest label or idempotency key.
pub const MAX_CHARACTERS: usize = 256;
/// A scheduler that gets through no round in this time is stuck.
const LONGEST_ROUND: Duration = Duration::from_secs(60);

pub struct Service {
    pub settings: Settings,
    pub store: Store,
    pub workers: Arc<dyn Workers>,
    pub programs: Programs,
    pub metrics: Metrics,
    /// The requests that have a proving thread, by id.
    pub running: Mutex<HashMap<String, Running>>,
    is_draining: AtomicBool,
    /// When the scheduler last got through its round.
    pub scheduled: Mutex<Instant>,
    /// Tells the scheduler that something may have become due.
    news: (Sender<()>, Receiver<()>),
    /// A signal that is sent whenever a request ends, and is `true` once no more will.
    pub endings: watch::Sender<bool>,
}

pub struct Running {
    pub cancellation: Cancellation,
    pub started: Instant,
    pub is_loading: bool,
    pub counts: Counts,
    /// The id of its program's keys.
    pub keys: String,
    /// Whether no other request may start beside it.
    pub is_alone: bool,
}

impl Service {
    pub fn new(
        settings: Settings,
        store: Store,
        workers: Arc<dyn Workers>,
    ) -> Result<Self, StartError> {
        let programs = Programs::new(&store, workers.clone(), &settings).map_err(|error| {
            StartError::Store {
                path: settings.data_dir.clone(),
                cause: error.message,
            }
        })?;
        Ok(Self {
            settings,
            store,
            workers,
            programs,
            metrics: Metrics::new(),
            running: Mutex::default(),
            is_draining: AtomicBool::new(false),
            scheduled: Mutex::new(Instant::now()),
            news: bounded(1),
            endings: watch::Sender::new(false),
        })
    }

    /// From now on the service accepts and starts no request.
    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
        self.wake_scheduler();
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// Answers the clients that wait for a request to end.
    pub fn stop_waiting(&self) {
        self.endings.send_replace(true);
    }

    pub fn wake_scheduler(&self) {
        let _ = self.news.0.try_send(());
    }

    pub fn wait_for_news(&self, timeout: Duration) {
        let _ = self.news.1.recv_timeout(timeout);
    }

    /// Why a request would not be taken or started now, if there is a reason.
    pub fn not_ready(&self) -> Option<&'static str> {
        if self.is_draining() {
            Some("the service is stopping")
        } else if self.workers.count() == 0 {
            Some("no worker is running; see the service's log")
        } else {
            self.not_healthy()
        }
    }

    /// Why the service can start no work, if a restart may mend that.
    pub fn not_healthy(&self) -> Option<&'static str> {
        let is_stuck = self.scheduled.lock().elapsed() > LONGEST_ROUND;
        is_stuck.then_some("the queue does not move; see the service's log")
    }

    /// Fails unless new work of so many `bytes` can be taken.
    pub fn admit(&self, bytes: u64) -> Result<()> {
        if self.is_draining() {
            return Err(
                Kind::Draining.because("the service is stopping; try again once it has restarted")
            );
        }
        self.store.check_room(bytes, self.settings.min_free_disk)
    }

    /// Fails unless there is room for a request of so many `bytes`, beside so many that are `open`.
    fn admit_request(&self, bytes: u64, open: u64) -> Result<()> {
        self.admit(bytes)?;
        if open >= self.settings.max_queue {
            return Err(Kind::QueueFull.because(format_args!(
                "the queue is full, with {open} requests; try again later, or raise {MAX_QUEUE}"
            )));
        }
        Ok(())
    }

    /// Refuses what can be refused before the input has been read, which is said to have so many `bytes`.
    pub fn check_submission(&self, submission: &Submission, bytes: u64) -> Result<()> {
        let Submission {
            program, options, ..
        } = submission;
        let limit = self.settings.max_instructions;
        if options
            .label
            .as_ref()
            .is_some_and(|it| it.chars().count() > MAX_CHARACTERS)
        {
            return Err(Kind::Input.because(format_args!(
                "label has more than {MAX_CHARACTERS} characters"
            )));
        }
        if options
            .deadline_seconds
            .is_some_and(|it| !(it.is_finite() && it > 0.0))
        {
            return Err(Kind::Input.because("deadline_seconds must be a number above 0"));
        }
        if options
            .max_instructions
            .is_some_and(|it| !(1..=limit).contains(&it))
        {
            return Err(Kind::Input.because(format_args!(
                "max_instructions must be from 1 to {limit}, the service's {MAX_INSTRUCTIONS}"
            )));
        }
        // A repeated submission is no new work.
        if self.is_repeated(submission)? {
            return Ok(());
        }
        if options.kind == ProofKind::Evm && self.settings.evm.is_none() {
            return Err(Kind::Input.because(format_args!(
                "this service makes no EVM proofs; install vortica-evm beside it, and start it with {EVM}"
            )));
        }
        self.programs.get(program)?;
        self.admit_request(bytes, self.store.open_requests()?)
    }

    /// Whether an earlier request has the idempotency key of `submission`.
    fn is_repeated(&self, submission: &Submission) -> Result<bool> {
        let key = submission.idempotency_key.as_ref();
        key.map_or(Ok(false), |key| self.store.has_idempotency_key(key))
    }

    /// Returns once the request is on the disk.
    pub fn submit(&self, submission: &Submission) -> Result<Request> {
        // The proofs that a repeated submission names may have expired since the first.
        let input = if self.is_repeated(submission)? {
            submission.input.clone()
        } else {
            self.complete_input(submission)?
        };
        let admit = |open| self.admit_request(input.bytes.len() as u64, open);
        let (id, is_new) = self.store.add_request(submission, &input, admit)?;
        if is_new {
            let label = submission.options.label.as_deref();
            info!(label, "request {id} is queued");
            self.metrics.accepted.inc();
            self.wake_scheduler();
        }
        self.request(&id)
    }

    pub fn request(&self, id: &str) -> Result<Request> {
        // Read first, so that a request that ends meanwhile does not show as queued again.
        let running = self.progress();
        let unknown = || Kind::NotFound.because("no request has this id; it may have expired");
        Ok(self.complete(self.store.request(id)?.ok_or_else(unknown)?, &running))
    }

    /// The newest first.
    pub fn requests(&self, filter: Filter) -> Result<Vec<Request>> {
        let Filter { state, limit, .. } = filter;
        if let Some(before) = filter.before
            && self.store.request(before)?.is_none()
        {
            return Err(
                Kind::NotFound.because("no request has the id in `before`; it may have expired")
            );
        }
        let running = self.progress();
        let stored = match state {
            Some(State::Queued | State::Proving) => Filter {
                state: Some(State::Queued),
                limit: u32::MAX,
                ..filter
            },
            _ => filter,
        };
        let found = self.store.newest_requests(stored)?.into_iter();
        let found = found.map(|it| self.complete(it, &running));
        Ok(found
            .filter(|it| state.is_none_or(|state| it.state == state))
            .take(limit as usize)
            .collect())
    }

    fn progress(&self) -> HashMap<String, Progress> {
        self.running
            .lock()
            .iter()
            .map(|(id, it)| (id.clone(), it.counts.into()))
            .collect()
    }

    /// Adds what the store does not know.
    fn complete(&self, mut request: Request, running: &HashMap<String, Progress>) -> Request {
        if request.state == State::Queued
            && let Some(&progress) = running.get(&request.id)
        {
            request.state = State::Proving;
            request.progress = Some(progress);
        }
        request.expires_at = request
            .ended_at
            .map(|it| it + self.settings.keep_results.as_secs_f64());
        request
    }

    /// Ends a request and stops its proving, unless it has ended already.
    pub fn end(&self, id: &str, ending: &Ending) -> Result<()> {
        if self.store.end_request(id, ending)? {
            self.has_ended(id, ending);
        }
        Ok(())
    }

    /// Does what follows from an `ending` that is stored: wakes the clients that wait, counts it, and stops the proving.
    pub fn has_ended(&self, id: &str, ending: &Ending) {
        self.metrics.ended(ending);
        match ending {
            Ending::Failed(error, _) => info!("request {id} has failed: {:?}", error.message),
            other => info!("request {id} is {}", other.state()),
        }
        self.endings.send_modify(|_| {});
        self.running
            .lock()
            .get(id)
            .inspect(|it| it.cancellation.cancel());
    }
}
