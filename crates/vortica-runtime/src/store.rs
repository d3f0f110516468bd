//! What lets a run go on after its coordinator has ended.

use crate::{JobId, Object, Result, Segment};

/// Where a run's cuts and proofs outlive its coordinator, so that another can resume it.
pub trait Store: Sync {
    /// The segments that earlier coordinators have cut, from the first on.
    fn segments(&self) -> Vec<Segment>;

    /// Stores the segment after those, before any job for it exists.
    fn keep_segment(&self, index: usize, segment: &Segment) -> Result<()>;

    /// Whether [`proof`](Self::proof) is worth calling. It answers at once.
    fn may_have(&self, id: JobId) -> bool;

    /// A proof that was made for an earlier coordinator, under these same cuts.
    fn proof(&self, id: JobId) -> Result<Option<Object>>;

    /// Offers a new proof for keeping. A segment's proof has been verified.
    fn keep_proof(&self, id: JobId, proof: &Object) -> Result<()>;
}
