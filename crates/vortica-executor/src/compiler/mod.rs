//! Compiles RV32IM to x86-64, in two modes: for the meter, and for the recorder.
//!
//! A basic block runs whole or not at all, and takes its length from a budget. Whatever is not the start of a
//! compiled block is left to the interpreter.
//!
//! A guest is confined by three things. It reaches memory only at an address that is aligned and has passed a
//! check of its bounds. It jumps only through a table of blocks, after a check of the index. And code is never
//! writable once it is executable.
//!
//! | File | Does |
//! |---|---|
//! | `blocks` | Finds the basic blocks |
//! | `emitter`, `instructions`, `frame` | The code that both modes share, and how it is entered |
//! | `metering`, `accesses` | Counting rows and touched leaves |
//! | `recording`, `records` | The code that writes records |
//! | `regions` | Compiling what runs often |

// `dynasm!` converts the number of every register.
#![allow(clippy::useless_conversion)]

/// One instruction with a memory operand `[@ registers]`, to which `offset` is added in the shortest encoding.
macro_rules! displaced {
    ($out:expr, $offset:expr; $($tokens:tt)*) => { displaced!(@find $out, $offset, []; $($tokens)*) };
    (@find $out:expr, $offset:expr, [$($head:tt)*]; [@ $($registers:tt)*] $($tail:tt)*) => {
        match $offset {
            offset @ -128..128 => dynasm!($out; $($head)* [BYTE $($registers)* + offset as i8] $($tail)*),
            offset => dynasm!($out; $($head)* [$($registers)* + offset] $($tail)*),
        }
    };
    (@find $out:expr, $offset:expr, [$($head:tt)*]; $next:tt $($tail:tt)*) => {
        displaced!(@find $out, $offset, [$($head)* $next]; $($tail)*)
    };
}

mod accesses;
mod blocks;
mod emitter;
mod frame;
mod instructions;
mod metering;
mod recording;
mod records;
mod regions;

pub use metering::Code;
pub use recording::RecordingCode;
