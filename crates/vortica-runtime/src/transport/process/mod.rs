//! The transport to a child process for each device, over a socket that is the child's standard input.
//!
//! A card gets a process of its own since a fault of the card can be cleared only by ending the process.

mod child;
mod dispatch;
mod frames;
mod parent;

pub use child::serve_parent;
pub use parent::ChildProcesses;
