//! Executes OpenVM guests at native speed. Its interface is unstable.
//!
//! A [`Program`] is decoded once. A [`Meter`] runs its [`Code`], compiled for x86-64, and counts the rows and
//! the memory that a segment takes. A [`Recorder`] runs one segment again, and writes the records from
//! which OpenVM's chips make traces.
//!
//! | File | Does |
//! |---|---|
//! | `isa`, `instruction`, `calls`, `program` | OpenVM's instructions, and their decoded form |
//! | `state`, `fault` | What an execution works on, and how it ends |
//! | `interpreter`, `extensions`, `arithmetic` | What each instruction does, and what its record holds |
//! | `observer`, `counts`, `journal`, `recording`, `timestamps` | What is kept of an execution |
//! | `meter`, `recorder` | The metered execution, and the preflight |
//! | `compiler` | RV32IM as x86-64, for the meter and for the recorder |

#![cfg_attr(
    not(target_arch = "x86_64"),
    allow(dead_code, reason = "only the compiler uses some methods")
)]

mod arithmetic;
mod calls;
#[cfg_attr(not(target_arch = "x86_64"), path = "compiler/unavailable.rs")]
mod compiler;
mod counts;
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
mod recording;
mod state;
mod table;
mod timestamps;

pub use compiler::{Code, RecordingCode};
pub use fault::{Cause, Fault, Unsupported};
pub use isa::{Curve, Isa, RawInstruction, opcode};
pub use meter::{Meter, Touch};
pub use program::Program;
pub use recorder::TouchedWord;
pub use recording::{Arena, Recorder};
pub use state::{ACCUMULATOR_CELLS, DeferredCall, Hints, Ran, Space, State, Stop};
pub use table::Table;
