//! A run of a program as jobs, and the threads that do them.
//!
//! ```text
//! Executor ──segment + checkpoint──▶ Coordinator ──Job──▶ WorkerPool: restore ▸ record ▸ trace ▸ prove
//!                                      ▲     │                                                    │
//!                             Store ◀──┘     └──── a parent, when its children are in ◀──Report───┘
//! ```
//!
//! A [`Coordinator`] drives one run, and a [`WorkerPool`] one device. A [`Transport`] joins them:
//! [`InProcess`], [`ChildProcesses`], or NATS in `vortica-cluster`. What is executed and proved stays
//! behind the traits [`Guest`] and [`Machine`].
//!
//! This crate serves `vortica-vm` and the `vortica` command, and offers no stable interface.

mod budget;
mod cancellation;
mod checkpoint;
mod coordinator;
mod error;
mod job;
mod object;
mod pool;
mod threads;
mod transport;
mod tree;

pub use budget::{MemoryBudget, MemoryNeeds, MemoryShares};
pub use cancellation::Cancellation;
pub use checkpoint::{Chain, Checkpoint};
pub use coordinator::{Coordinator, Counts, Executor, Guest, Outcome, Progress, RunObjects, Store};
pub use error::{
    Cause, Classified, Error, ErrorKind, Failure, Result, describe_panic, is_exhaustion,
    panic_message,
};
pub use job::{Inputs, Job, Report, Segment, StepTimes};
pub use object::{Object, Objects, Payload};
pub use pool::{DeviceInfo, Machine, Observer, OpenRun, Role, Update, WorkerPool};
pub use threads::Threads;
pub use transport::{
    ChildProcesses, InProcess, Reports, Restarts, Transport, Workers, end_with_parent, serve_parent,
};
pub use tree::{Arity, FIRST_RECURSIVE, INTERNAL_FOR_LEAF, LEAF, Node, Tree};
