//! Executes OpenVM guests at native speed. It is a part of `vortica-vm`, and its interface is unstable.
//!
//! A [`Program`] is decoded once. A [`Meter`] runs its [`Code`], compiled for x86-64, and counts the rows and
//! the memory that a segment takes. A [`Recorder`] runs one segment again, and writes the records from
//! which OpenVM's chips make traces.
//!
//! | File | Does |
//! |---|---|
//! | `isa`, `instruction`, `program` | OpenVM's instructions, and their decoded form |
//! | `state`, `fault` | What an execution works on, and how it ends |
//! | `interpreter`, `extensions` | What each instruction does, and what its record holds |
//! | `observer`, `meter`, `journal`, `recorder`, `timestamps` | What is kept of an execution |
//! | `compiler` | RV32IM as x86-64, for the meter and for the recorder |

#[cfg_attr(not(target_arch = "x86_64"), path = "compiler/unavailable.rs")]
mod compiler;
mod extensions;
mod fault;
mod instruction;
mod interpreter;
mod isa;
mod journal;
mod meter;
mod observer;
mod program;
mod recorder;
mod state;
mod timestamps;

pub use compiler::{Code, RecordingCode};
pub use fault::{Cause, Fault, Unsupported};
pub use isa::{Curve, Isa, RawInstruction};
pub use meter::{Meter, Touch};
pub use program::Program;
pub use recorder::{Arena, Recorder, TouchedWord};
pub use state::{Hints, Ran, Space, State, Stop};
