//! Carries the objects, jobs and reports of `vortica-runtime` between machines, on NATS JetStream.
//!
//! A [`Cluster`] is a coordinator's way to the workers, and a [`Worker`] feeds one pool. The server holds all
//! that outlives a process, so any of them may die. `docs/cluster.md` lists the subjects and streams.
//!
//! This crate serves the `vortica` command, and offers no stable interface.

mod client;
mod error;
mod loopback;
mod messages;
mod nats;
mod roster;
mod status;
mod worker;

pub use client::Cluster;
pub use error::Error;
pub use loopback::has_foreign_host;
pub use messages::{Presence, RunState};
pub use nats::Server;
pub use status::{RunStatus, Status, WorkerStatus};
pub use worker::{OPEN_METRICS, Worker};

type Result<T, E = Error> = std::result::Result<T, E>;
