//! The commitment that names a program.

use std::fmt;

use openvm_continuations::CommitBytes;

use crate::Digest;

/// OpenVM's commitment to a program's code, initial memory and entry point. It depends on the
/// config, and is displayed as `cargo openvm` displays it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExeCommit(pub Digest);

impl fmt::Display for ExeCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        CommitBytes::from(self.0).fmt(f)
    }
}
