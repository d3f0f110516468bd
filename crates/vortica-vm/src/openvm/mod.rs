//! Every call into OpenVM's machine, chips and aggregation, whose steps change between its releases.
//!
//! | File | Does |
//! |---|---|
//! | `executor`, `interpreter`, `meter` | The one execution, which cuts segments and makes their checkpoints |
//! | `checkpoint`, `guest` | The guest's state as data, and as OpenVM's `VmState` |
//! | `recorder`, `machine` | A segment's records, and its traces |
//! | `aggregation` | The traces of the nodes over segments |
//! | `device`, `worker` | What is loaded on a device, and the steps above as the runtime's `Machine` |
//! | `backend` | All of that without type parameters, for the rest of the crate |
//! | `spec`, `proofs` | What workers are given, and what they give back |
//! | `traces`, `host` | What differs between CPU and GPU chips, and the CPU side of that |

mod aggregation;
pub(crate) mod backend;
pub(crate) mod checkpoint;
pub(crate) mod device;
pub(crate) mod executor;
pub(crate) mod guest;
#[cfg(feature = "host-traces")]
pub(crate) mod host;
mod interpreter;
mod machine;
pub(crate) mod meter;
pub(crate) mod proofs;
mod recorder;
pub(crate) mod spec;
pub mod traces;
mod worker;
