//! What every layer of Vortica says of a failure: whose fault it is, whether its job is worth another attempt, and
//! which setting would mend it.

mod failure;
mod panics;
pub mod settings;

pub use failure::{Cause, ErrorKind, Failure, Retry};
pub use panics::{Panic, catch_panic, one_line};
