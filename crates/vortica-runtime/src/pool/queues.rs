//! What the threads of a pool share: the jobs that wait, and the turns on the device.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};

use super::{
    AnyQueues, Observer, OpenRun,
    machine::{Machine, Role, blame},
    turns::Turns,
};
use crate::{
    Chain, Failure, Inputs, Job, JobId, Objects, Result, Segment, Threads, Times, caught,
    checkpoint::RecentStates,
};

/// A run, as the threads see it.
pub(super) struct Run<M: Machine> {
    pub loaded: M::Run,
    pub objects: Arc<dyn Objects>,
    pub states: RecentStates<M::Checkpoint>,
    pub has_begun_proving: AtomicBool,
    pub cancelled: AtomicBool,
    /// No job of this run is begun while so many tracers are at work. A failure lowers it, in case the
    /// card was full.
    pub tracers: AtomicUsize,
    /// Whether the last segment has come, and the segments that tracers are at work on. Both change under the lock of the queues.
    has_last: AtomicBool,
    segments_at_work: AtomicUsize,
    /// The numbers of those segments whose proofs have not begun. It changes under that lock too.
    before_turn: Mutex<Vec<usize>>,
}

impl<M: Machine> Run<M> {
    fn has_had_turn(&self, id: JobId) {
        let mut waiting = self.before_turn.lock();
        waiting.retain(|&it| !id.is_segment() || it != id.index);
    }
}

/// A segment's records, on their way to its tracer. The preflight thread waits until `spent` is dropped.
pub(super) struct Recorded<M: Machine> {
    pub records: Result<M::Records>,
    pub times: Times,
    pub spent: Sender<()>,
}

/// A preflight thread's part of a segment's job.
pub(super) struct RecordTask<M: Machine> {
    pub run: Arc<Run<M>>,
    pub job: Job,
    pub segment: Segment,
    pub chain: Chain,
    pub give: Sender<Recorded<M>>,
}

/// A tracer's part of any job.
pub(super) struct ProveTask<M: Machine> {
    pub run: Arc<Run<M>>,
    pub job: Job,
    pub records: Receiver<Recorded<M>>,
    pub observer: Observer,
    /// The job's part of the card's memory for traces.
    pub share: f64,
}

pub(super) enum Task<M: Machine> {
    /// Build the context for a run that has just been opened, if it still exists.
    Prepare(Weak<Run<M>>),
    Record(RecordTask<M>),
    Prove(ProveTask<M>),
}

struct State<M: Machine> {
    to_record: VecDeque<RecordTask<M>>,
    segments: VecDeque<ProveTask<M>>,
    planned: VecDeque<ProveTask<M>>,
    /// The tracers at work, and the sum of their tasks' shares.
    tracing: usize,
    shares: f64,
    /// The number of runs opened, the latest of them, and the threads that are prepared for it.
    opened: u64,
    latest: Weak<Run<M>>,
    prepared: usize,
    closed: bool,
}

pub(super) struct Queues<M: Machine> {
    pub machine: M,
    threads: Threads,
    state: Mutex<State<M>>,
    changed: Condvar,
    turns: Turns,
}

impl<M: Machine> Queues<M> {
    pub fn new(machine: M, threads: Threads) -> Self {
        Self {
            machine,
            threads,
            state: Mutex::new(State {
                to_record: VecDeque::new(),
                segments: VecDeque::new(),
                planned: VecDeque::new(),
                tracing: 0,
                shares: 0.0,
                opened: 0,
                latest: Weak::new(),
                prepared: 0,
                closed: false,
            }),
            changed: Condvar::new(),
            turns: Turns::new(threads.provers.get()),
        }
    }

    /// Waits until `attempt` succeeds. `None` if the pool is closed first.
    fn when<T>(&self, mut attempt: impl FnMut(&mut State<M>) -> Option<T>) -> Option<T> {
        let mut state = self.state.lock();
        while !state.closed {
            if let Some(value) = attempt(&mut state) {
                return Some(value);
            }
            self.changed.wait(&mut state);
        }
        None
    }

    fn update<T>(&self, change: impl FnOnce(&mut State<M>) -> T) -> T {
        let value = change(&mut self.state.lock());
        self.changed.notify_all();
        value
    }

    /// The next task for a thread that has prepared for the run numbered `seen`.
    pub fn next(&self, role: Role, seen: &mut u64) -> Option<Task<M>> {
        self.when(|state| {
            if std::mem::replace(seen, state.opened) != state.opened {
                return Some(Task::Prepare(state.latest.clone()));
            }
            if role == Role::Preflight {
                return state.to_record.pop_front().map(Task::Record);
            }
            let is_ready =
                |task: &ProveTask<M>| self.machine.loads_memory_ahead() || !task.records.is_empty();
            let (queue, at) = if state.planned.is_empty() {
                let at = state.segments.iter().position(is_ready)?;
                (&mut state.segments, at)
            } else {
                (&mut state.planned, 0)
            };
            let ProveTask {
                run, job, share, ..
            } = &queue[at];
            let has_room = state.tracing == 0 || state.shares + share <= 1.0;
            if !has_room || state.tracing >= run.tracers.load(Ordering::Relaxed) {
                return None;
            }
            run.segments_at_work
                .fetch_add(job.id.is_segment().into(), Ordering::Relaxed);
            let segment = job.id.is_segment().then_some(job.id.index);
            run.before_turn.lock().extend(segment);
            state.tracing += 1;
            state.shares += share;
            queue.remove(at).map(Task::Prove)
        })
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub fn has_prepared(&self, seen: u64) {
        self.update(|state| state.prepared += usize::from(state.opened == seen));
    }

    pub fn has_recorded(&self) {
        self.update(|_| ());
    }

    /// Lowers a job's `share` to what its `traces` hold.
    pub fn has_traced(&self, share: &mut f64, traces: &M::Traces) {
        let held = self
            .machine
            .held_share(traces)
            .map_or(*share, |it| it.min(*share));
        self.update(|state| state.shares -= std::mem::replace(share, held) - held);
    }

    /// Waits while all that is left of the segments of `run` is under way. The card would idle while the node over the last of
    /// them is traced, so other nodes are better proved then.
    pub fn wait_for_last_segments(&self, run: &Arc<Run<M>>) {
        self.when(|state| {
            let is_closing = run.has_last.load(Ordering::Relaxed)
                && run.segments_at_work.load(Ordering::Relaxed) > 0
                && !state
                    .segments
                    .iter()
                    .any(|task| Arc::ptr_eq(&task.run, run));
            (!is_closing).then_some(())
        });
    }

    pub fn has_finished_proof_task(&self, run: &Run<M>, id: JobId, share: f64) {
        self.update(|state| {
            run.segments_at_work
                .fetch_sub(id.is_segment().into(), Ordering::Relaxed);
            run.has_had_turn(id);
            state.tracing -= 1;
            state.shares -= share;
        });
    }

    /// Runs `prove` for `job` once fewer than the allowed number of proofs are under way.
    pub fn in_turn<T>(
        &self,
        run: &Run<M>,
        job: &Job,
        prove: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // A short last segment is traced sooner than the one before it. If it overtook that, a full leaf would be left to
        // trace at the end, and not its own. So it lets others go first while the card has work.
        if matches!(&job.inputs, Inputs::Segment(segment, _) if segment.last) {
            let is_behind = || run.before_turn.lock().iter().any(|&it| it < job.id.index);
            self.when(|_| (!is_behind() || self.turns.is_idle()).then_some(()));
        }
        let _turn = self.turns.wait();
        self.update(|_| run.has_had_turn(job.id));
        if self.is_closed() {
            return Err(Failure::cancelled());
        }
        prove()
    }

    /// Drops the tasks of the runs that `is_over`, which also frees the threads that wait for those.
    fn drop_tasks(&self, is_over: impl Fn(&Run<M>) -> bool) {
        self.update(|state| {
            state.to_record.retain(|task| !is_over(&task.run));
            state.segments.retain(|task| !is_over(&task.run));
            state.planned.retain(|task| !is_over(&task.run));
        });
    }
}

impl<M: Machine> AnyQueues for Queues<M> {
    fn open(self: Arc<Self>, objects: Arc<dyn Objects>) -> Result<Arc<dyn OpenRun>> {
        let loaded = caught(|| self.machine.load(&*objects));
        let run = Arc::new(Run {
            loaded: loaded.map_err(|error| blame(&self.machine, error))?,
            objects,
            states: RecentStates::new(self.threads.segments()),
            has_begun_proving: AtomicBool::new(false),
            cancelled: AtomicBool::new(false),
            tracers: AtomicUsize::new(self.threads.tracers.get()),
            has_last: AtomicBool::new(false),
            segments_at_work: AtomicUsize::new(0),
            before_turn: Mutex::default(),
        });
        let (number, was_idle) = self.update(|state| {
            state.latest = Arc::downgrade(&run);
            state.prepared = 0;
            state.opened += 1;
            let was_idle = state.tracing == 0 && state.segments.is_empty();
            (state.opened, was_idle)
        });
        Ok(Arc::new(RunHandle {
            queues: self,
            run,
            number,
            was_idle,
        }))
    }

    fn close(&self) {
        self.update(|state| state.closed = true);
        self.drop_tasks(|_| true);
    }
}

struct RunHandle<M: Machine> {
    queues: Arc<Queues<M>>,
    run: Arc<Run<M>>,
    number: u64,
    was_idle: bool,
}

impl<M: Machine> OpenRun for RunHandle<M> {
    fn wait_until_ready(&self) {
        let threads = self.queues.threads.segments();
        let is_ready = |state: &State<M>| state.opened != self.number || state.prepared == threads;
        if self.was_idle {
            self.queues.when(|state| is_ready(state).then_some(()));
        }
    }

    fn submit(&self, job: Job, observer: Observer) {
        let run = self.run.clone();
        let (give, records) = bounded(1);
        let segment = match &job.inputs {
            Inputs::Segment(segment, _) => Some(segment),
            Inputs::Results(..) => None,
        };
        let machine = &self.queues.machine;
        let share = machine.trace_share(&run.loaded, segment).min(1.0);
        self.queues.update(|state| {
            if state.closed {
                return;
            }
            let queue = match &job.inputs {
                Inputs::Results(..) => &mut state.planned,
                Inputs::Segment(segment, chain) => {
                    run.has_last.fetch_or(segment.last, Ordering::Relaxed);
                    state.to_record.push_back(RecordTask {
                        run: run.clone(),
                        job: job.clone(),
                        segment: segment.clone(),
                        chain: *chain,
                        give,
                    });
                    &mut state.segments
                }
            };
            queue.push_back(ProveTask {
                run,
                job,
                records,
                observer,
                share,
            });
        });
    }

    fn cancel(&self) {
        self.run.cancelled.store(true, Ordering::Relaxed);
        self.queues
            .drop_tasks(|run| run.cancelled.load(Ordering::Relaxed));
    }
}
