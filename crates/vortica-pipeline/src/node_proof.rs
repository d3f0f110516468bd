//! The result of a job.

use std::sync::Arc;

use openvm_circuit::system::memory::{CHUNK, merkle::public_values::UserPublicValuesProof};
use openvm_stark_backend::proof::Proof;
use serde::{Deserialize, Serialize};
use vortica_openvm::{F, SC};
use vortica_runtime::{Object, Result};

use crate::messages::Plain;

pub(crate) type PublicValues = UserPublicValuesProof<CHUNK, F>;

/// A segment's or a node's proof, or the traces for it, with what the run needs to know of the segments under it.
/// Work folders hold this, so it changes only with their version.
#[derive(Clone, Serialize, Deserialize)]
pub struct NodeProof<P = Proof<SC>> {
    /// The proof, or its traces.
    pub proof: P,
    /// The cells of those segments' main traces.
    pub cells: u64,
    /// The guest's public values, which only the last segment and the nodes over it have.
    pub public_values: Option<PublicValues>,
}

impl NodeProof {
    /// The proof in the `result` of a job.
    pub fn of(result: &Object) -> Result<Arc<Plain<Self>>> {
        result.value("a job's result")
    }
}
