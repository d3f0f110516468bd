//! A [`Worker`]: what does the jobs of `vortica-runtime` for OpenVM, on one device.
//!
//! A segment is executed again for its [`records`], from which [`tracegen`] makes its traces. The `plan` has the other
//! jobs, which get their traces from `aggregation`. One of the [`provers`] then proves either. Tracing and proving each have a side
//! for a card and one for the CPU. [`messages`] has what a client sends to a worker.
//!
//! This crate offers no stable interface.

mod aggregation;
mod kernels;
mod loaded;
mod machine;
pub mod messages;
mod node_proof;
mod part_verifier;
mod plan;
mod planner;
pub mod provers;
pub mod records;
mod threads;
pub mod tracegen;
mod worker;

pub use aggregation::root_heights;
pub use kernels::compile_for_cards;
pub use node_proof::NodeProof;
pub use part_verifier::PartVerifier;
pub use plan::{AGGREGATION, AggregationPlan, Node, Root, Task};
pub use planner::{LARGEST_SEGMENT, MemoryPlan, Planner, segment_sizer};
pub use worker::{Worker, WorkerOptions};
