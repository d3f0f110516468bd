//! Every call into OpenVM's machine, chips and aggregation, whose steps change between its releases.
//!
//! | File | Does |
//! |---|---|
//! | `executor`, `intervals`, `counter` | The one execution, which counts rows and makes checkpoints |
//! | `native`, `compiled`, `hints`, `pairing` | That execution in `vortica-executor` |
//! | `interpreter`, `interpreted` | The same on OpenVM's handlers, for what cannot be compiled |
//! | `prints` | What the guest prints, in either |
//! | `cuts`, `sizer`, `layout` | Where a segment ends, by its rows and by what the AIRs allow |
//! | `checkpoint`, `guest` | The guest's state as data, and as OpenVM's `VmState` |
//! | `records`, `native_recorder`, `recorder` | A segment's records, by either executor, and its traces |
//! | `aggregation` | The traces of the nodes over segments |
//! | `device`, `worker` | What is loaded on a device, and the steps above as the runtime's `Machine` |
//! | `backend` | All of that without type parameters, for the rest of the crate |
//! | `spec`, `proofs` | What workers are given, and what they give back |
//! | `traces`, `host` | What differs between CPU and GPU chips, and the CPU side of that |

mod aggregation;
pub(crate) mod backend;
pub(crate) mod checkpoint;
mod compiled;
mod counter;
pub(crate) mod cuts;
pub(crate) mod device;
pub(crate) mod executor;
pub(crate) mod guest;
mod hints;
#[cfg(feature = "host-traces")]
pub(crate) mod host;
mod interpreted;
pub(crate) mod interpreter;
mod intervals;
mod layout;
pub(crate) mod native;
pub(crate) mod native_recorder;
mod pairing;
mod prints;
pub(crate) mod proofs;
mod recorder;
mod records;
pub(crate) mod sizer;
pub(crate) mod spec;
pub mod traces;
mod worker;
