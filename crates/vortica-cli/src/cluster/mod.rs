//! The commands for a cluster. `prove --nats` is with the rest of `prove`.

pub mod args;
pub mod status;
mod supervisor;
pub mod worker;
