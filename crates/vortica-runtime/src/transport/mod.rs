//! The ways from a coordinator to worker pools.

mod in_process;
mod process;

use std::collections::HashMap;

pub use in_process::InProcess;
use parking_lot::Mutex;
pub use process::{ChildProcesses, serve_parent};

use crate::{Counts, Failure, Job, Object, Objects, Report, Result, Store, WorkerInfo};

/// Where a transport sends its reports. Sending fails once the run has ended.
pub type Reports = crossbeam_channel::Sender<Report>;

/// Carries the objects and jobs of one run to the workers, and their reports back. It decides nothing
/// about the run, but delivers a job again if its worker dies.
pub trait Transport: Objects {
    /// Stores an object for the workers to fetch.
    fn put(&self, name: &str, object: Object) -> Result<()>;

    /// Drops an object.
    fn remove(&self, name: &str);

    /// Says that this coordinator needs a proof no more. One that resumes the run may.
    fn release(&self, name: &str) {
        self.remove(name);
    }

    /// Has the workers load the run, whose [objects](crate::RunObjects) are stored.
    fn open(&self, reports: Reports) -> Result<()>;

    /// Queues a job of an open run, for a worker that meets its need. The run fails if there is none.
    fn submit(&self, job: &Job) -> Result<()>;

    /// The segments that the workers of an open run can work on at once.
    fn slots(&self) -> usize;

    /// Whether the workers are this program's own, on this machine.
    fn is_trusted(&self) -> bool;

    /// Tells those who watch the run how far it has come.
    fn show(&self, _counts: Counts) {}

    /// The store of a transport whose runs outlive their coordinator.
    fn store(&self) -> Option<&dyn Store> {
        None
    }

    /// Ends the run, which need not be open, and cancels its jobs.
    fn close(&self, failure: Option<&Failure>);
}

/// A client's workers, wherever they are.
pub trait Workers: Send + Sync {
    /// The limit on a segment's memory that suits them all, in bytes.
    fn segment_bytes(&self) -> Result<u64>;

    /// How many there are now.
    fn count(&self) -> usize;

    /// The workers on this machine that this program has started.
    fn local(&self) -> Vec<WorkerInfo>;

    /// Drops what was kept for resuming the runs that have given their proofs, once those are safe elsewhere.
    fn forget_proved_runs(&self) {}

    /// A transport for one run. One that can resume runs asks for the `fingerprint`, which is the same for
    /// each attempt at that run.
    fn transport(
        &self,
        fingerprint: &dyn Fn() -> Result<[u8; 32]>,
    ) -> Result<Box<dyn Transport + '_>>;
}

/// The objects of a run, in the coordinator's own memory.
#[derive(Default)]
struct ObjectMap(Mutex<HashMap<String, Object>>);

impl ObjectMap {
    fn put(&self, name: &str, object: Object) {
        self.0.lock().insert(name.to_owned(), object);
    }

    /// Stores the result of `job`, and returns its name.
    fn put_result(&self, job: &Job, proof: Object) -> String {
        let name = format!("proof-{}-{}-{}", job.id.kind, job.id.index, job.attempt);
        self.put(&name, proof);
        name
    }

    fn remove(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

impl Objects for ObjectMap {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        Ok(self.0.lock().get(name).cloned())
    }
}
