//! The threads of one device, which outlive runs.
//!
//! A preflight thread makes a segment's records, and hands them to a tracer. It goes on only when they are spent,
//! which bounds host memory. A tracer takes a planned job first, and else the oldest segment that has its records.
//! Where it has long work without them, it takes the oldest of all, which a preflight thread has then begun too.

mod machine;
mod queues;
mod steps;
mod turns;

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

pub use machine::{Machine, Role};

use self::queues::Queues;
use crate::{Failure, Job, Object, Objects, Result, Times, WorkerInfo};

/// A step in the life of a job.
pub enum Update {
    /// The job's traces are made, so the pool has room for another job.
    Traced,
    /// The job's proof begins, as this pool's first of the run.
    FirstProof,
    /// The job has ended with a proof.
    Proved(Object, Times),
    /// The job has ended without a proof.
    Failed(Failure),
}

/// Hears of a job, on the pool's threads. If the job is cancelled, it is dropped before the end.
pub type Observer = Box<dyn FnMut(Update) + Send>;

/// A run that a pool has loaded.
pub trait OpenRun: Send + Sync {
    /// Waits until every thread has built what it needs for this run, or a later run has been opened. It
    /// returns at once if the pool was at work when this run was opened, since that work would hold it up.
    fn wait_until_ready(&self);

    /// Queues `job`.
    fn submit(&self, job: Job, observer: Observer);

    /// Drops the run's jobs. Those under way stop after the step that they are in.
    fn cancel(&self);
}

/// The queues, without the type of their machine.
trait AnyQueues: Send + Sync {
    fn open(self: Arc<Self>, objects: Arc<dyn Objects>) -> Result<Arc<dyn OpenRun>>;
    fn close(&self);
}

/// Does the jobs of any number of runs on one device. Dropping it waits for the steps under way.
pub struct WorkerPool {
    queues: Arc<dyn AnyQueues>,
    info: WorkerInfo,
    handles: Vec<JoinHandle<()>>,
}

impl WorkerPool {
    /// Starts the threads.
    pub fn start<M: Machine>(machine: M, info: WorkerInfo) -> Result<Self> {
        let threads = info.threads;
        let queues = Arc::new(Queues::new(machine, threads));
        let mut pool = Self {
            queues: queues.clone(),
            info,
            handles: Vec::new(),
        };
        for (role, name, count) in [
            (Role::Preflight, "preflight", threads.preflight),
            (Role::Tracer, "tracer", threads.tracers),
        ] {
            for number in 0..count.get() {
                let queues = queues.clone();
                let builder = thread::Builder::new();
                let builder = builder.name(format!("{name} {number}"));
                pool.handles
                    .push(builder.spawn(move || steps::work(&queues, role))?);
            }
        }
        Ok(pool)
    }

    /// What the worker says of itself.
    pub fn info(&self) -> &WorkerInfo {
        &self.info
    }

    /// Loads a run, on the caller's thread.
    pub fn open(&self, objects: Arc<dyn Objects>) -> Result<Arc<dyn OpenRun>> {
        self.queues.clone().open(objects)
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.queues.close();
        self.handles.drain(..).for_each(|it| drop(it.join()));
    }
}
