//! The result of a job.

use std::sync::Arc;

use openvm_circuit::system::memory::{CHUNK, merkle::public_values::UserPublicValuesProof};
use openvm_stark_backend::proof::Proof;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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

impl<P: Serialize + DeserializeOwned + Send + Sync + 'static> NodeProof<P> {
    /// The proof in the `result` of a job.
    pub fn of(result: &Object) -> Result<Arc<Plain<Self>>> {
        result.value("a job's result")
    }
}

impl<T> NodeProof<T> {
    /// What `make` makes of the proofs in the results of other jobs, and of the public values if one of those has them.
    pub(crate) fn over<P: Serialize + DeserializeOwned + Send + Sync + 'static>(
        results: &[Object],
        make: impl FnOnce(&[&P], Option<&PublicValues>) -> Result<T>,
    ) -> Result<Self> {
        let under: Vec<_> = results
            .iter()
            .map(NodeProof::<P>::of)
            .collect::<Result<_>>()?;
        let proofs = Vec::from_iter(under.iter().map(|it| &it.0.proof));
        let public_values = under.iter().find_map(|it| it.0.public_values.as_ref());
        Ok(Self {
            proof: make(&proofs, public_values)?,
            cells: under.iter().map(|it| it.0.cells).sum(),
            public_values: public_values.cloned(),
        })
    }

    /// The result of a job, with what `prove` makes of these traces.
    pub fn into_result<P>(self, prove: impl FnOnce(T) -> Result<P>) -> Result<Object>
    where
        P: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Ok(Object::new(Plain(NodeProof {
            proof: prove(self.proof)?,
            cells: self.cells,
            public_values: self.public_values,
        })))
    }
}
