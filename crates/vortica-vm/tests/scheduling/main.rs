//! The order and the limits of a run's steps. These sources use nothing of OpenVM, so they are tested
//! apart from the library, with steps that cost nothing.

#![allow(dead_code, reason = "the library uses more of them than the tests do")]

#[path = "../../src/prover/pipeline.rs"]
mod pipeline;
#[path = "../../src/prover/share.rs"]
mod share;
#[path = "../../src/prover/steps.rs"]
mod steps;
#[path = "../../src/prover/threads.rs"]
mod threads;
#[path = "../../src/prover/tree.rs"]
mod tree;

mod running;
mod sizing;
