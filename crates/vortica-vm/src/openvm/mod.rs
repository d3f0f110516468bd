//! Every call into OpenVM's machine, chips and aggregation, whose steps change between its releases.
//!
//! | File | Does |
//! |---|---|
//! | `executor`, `metered`, `counter` | The one execution, which counts rows and makes checkpoints |
//! | `native` | A config, a program and a guest as `vortica-executor` takes them |
//! | `phantoms`, `hints` | What the guest prints, and the hints that it asks for and reads |
//! | `cuts`, `sizer`, `leaf`, `layout` | Where a segment ends, by its rows and by what the keys allow |
//! | `checkpoint`, `guest` | The guest's state as data, and in OpenVM's memory |
//! | `records`, `recorder` | A segment's records, and its traces |
//! | `aggregation` | The traces of the nodes over segments |
//! | `device`, `worker` | What is loaded on a device, and the steps above as the runtime's `Machine` |
//! | `backend` | All of that without type parameters, for the rest of the crate |
//! | `spec`, `proofs`, `part_verifier` | What workers are given, what they give back, and verifying that |
//! | `traces`, `card`, `cpu` | What differs between devices, and the two kinds: our kernels and prover, and OpenVM's CPU chips and prover |

mod aggregation;
pub(crate) mod backend;
pub(crate) mod card;
pub(crate) mod checkpoint;
mod counter;
pub(crate) mod cpu;
pub(crate) mod cuts;
pub(crate) mod device;
pub(crate) mod executor;
pub(crate) mod guest;
mod hints;
mod layout;
mod leaf;
mod metered;
pub(crate) mod native;
pub(crate) mod part_verifier;
mod phantoms;
pub(crate) mod proofs;
pub(crate) mod recorder;
pub(crate) mod records;
pub(crate) mod sizer;
pub(crate) mod spec;
pub(crate) mod traces;
mod worker;
