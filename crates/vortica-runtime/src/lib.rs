//! A run of a program as jobs, and the threads that do them.
//!
//! ```text
//! Segmenter ──segment + checkpoint──▶ Coordinator ──Job──▶ WorkerPool: restore ▸ preflight ▸ trace ▸ prove
//!                                      ▲     │                                                       │
//!                             Store ◀──┘     └── the Plan's next job, once its inputs are in ◀──Report
//! ```
//!
//! A [`Coordinator`] drives one run, and a [`WorkerPool`] one device. A [`Transport`] joins them:
//! [`InProcess`], [`ChildProcesses`], or NATS in `vortica-cluster`. What is executed and proved stays
//! behind the traits [`Guest`], [`Plan`] and [`Machine`].
//!
//! This crate offers no stable interface.

mod admission;
mod cancellation;
mod checkpoint;
mod coordinator;
mod device;
mod host;
mod job;
mod object;
mod plan;
mod pool;
mod progress;
mod store;
mod supervisor;
mod threads;
mod times;
mod transport;
mod tree;

pub use admission::{Underway, needs_another_run, share_of_workers};
pub use cancellation::Cancellation;
pub use checkpoint::{Chain, Checkpoint};
pub use coordinator::{Coordinator, Guest, Outcome, Segmenter};
pub use device::{Device, WorkerInfo};
pub use host::{host_memory, resident_memory};
pub use job::{Inputs, Job, JobId, Need, Report, Segment};
pub use object::{Object, Objects, Payload, RunObjects};
pub use plan::{Plan, PlannedJob};
pub use pool::{Machine, Observer, OpenRun, Role, Update, WorkerPool};
pub use progress::{Counts, Progress};
pub use store::Store;
pub use supervisor::{Life, Restarts, supervise};
pub use threads::Threads;
pub use times::Times;
pub use transport::{ChildProcesses, InProcess, Reports, Transport, Workers, serve_parent};
pub use tree::Tree;
pub use vortica_failure::{Cause, ErrorKind, Failure, Retry};

/// A result whose error is a [`Failure`].
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Turns a panic of `step` into a failure, since other threads wait for its result.
fn caught<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    vortica_failure::catch_panic(step)?
}
