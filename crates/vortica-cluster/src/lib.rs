//! Spreads one proof over many GPUs and machines, on NATS JetStream.
//!
//! A [`Client`] plans a run, queues a job for each proof whose inputs exist, and verifies every result.
//! Each [`Worker`] takes jobs for one device. The server holds all that outlives a process, so any of
//! them may die. `docs/cluster.md` lists the subjects and streams.
//!
//! This crate serves the `vortica` command, and offers no stable interface.

mod client;
mod error;
mod messages;
mod nats;
mod roster;
mod status;
mod worker;

pub use client::{Client, Delivery};
pub use error::Error;
pub use messages::{Presence, RunState};
pub use nats::Server;
pub use status::{RunStatus, Status, WorkerStatus};
pub use worker::{Open, Worker};

type Result<T, E = Error> = std::result::Result<T, E>;
