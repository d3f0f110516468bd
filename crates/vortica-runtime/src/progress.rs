//! What a coordinator tells of its run while that lasts.

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Segments cut so far.
    pub segments: usize,
    /// Those of them that have no proof yet.
    pub unproved_segments: usize,
    /// Whether the guest has exited, so that no segment follows.
    pub complete: bool,
    /// The proofs of the run. Until it is complete, this is a lower bound.
    pub proofs: usize,
    /// The proofs that have been made.
    pub proved: usize,
}

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Executing the first segment.
    Executing,
    /// Loading keys and program on the workers.
    Loading,
    /// Proving, and executing the further segments.
    Proving(Counts),
    /// Making the result from the last proofs, and verifying it.
    Finishing,
}
