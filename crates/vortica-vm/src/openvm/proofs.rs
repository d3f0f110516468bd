//! What the job for one node of the tree leaves.

use openvm_circuit::system::memory::{CHUNK, merkle::public_values::UserPublicValuesProof};
use openvm_stark_backend::{
    proof::Proof,
    prover::{MatrixDimensions, ProverBackend, ProvingContext},
};
use serde::{Deserialize, Serialize};

use crate::{Error, F, SC, wire::serde_payload};

pub(crate) type PublicValues = UserPublicValuesProof<CHUNK, F>;

/// What the job leaves in a run that only checks: no fault was found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sound;

serde_payload!(Sound);
serde_payload!(NodeProof);

/// A segment's or a node's proof, with what the run needs to know of the segments under it. Work
/// folders hold this, so it changes only with their version.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NodeProof<P = Proof<SC>> {
    pub proof: P,
    /// Cells of their main traces.
    pub cells: u64,
    /// The guest's public values, which only the last segment and the nodes over it have.
    pub public_values: Option<PublicValues>,
}

impl<PB: ProverBackend> NodeProof<ProvingContext<PB>> {
    pub fn segment((traces, public_values): (ProvingContext<PB>, Option<PublicValues>)) -> Self {
        let mains = traces.per_trace.iter().flat_map(|(_, air)| {
            let cached = air.cached_mains.iter().map(|cached| &cached.trace);
            cached.chain([&air.common_main])
        });
        Self {
            cells: mains.map(|it| (it.height() * it.width()) as u64).sum(),
            proof: traces,
            public_values,
        }
    }
}

impl<P> NodeProof<P> {
    /// The node over `children`, which `make` makes from their proofs.
    pub fn over<'a>(
        children: impl Iterator<Item = &'a NodeProof> + Clone,
        make: impl FnOnce(&[&Proof<SC>]) -> Result<P, Error>,
    ) -> Result<Self, Error> {
        let proofs: Vec<_> = children.clone().map(|it| &it.proof).collect();
        Ok(Self {
            proof: make(&proofs)?,
            cells: children.clone().map(|child| child.cells).sum(),
            public_values: children.last().and_then(|it| it.public_values.clone()),
        })
    }

    pub fn prove(
        self,
        prove: impl FnOnce(P) -> Result<Proof<SC>, Error>,
    ) -> Result<NodeProof, Error> {
        Ok(NodeProof {
            proof: prove(self.proof)?,
            cells: self.cells,
            public_values: self.public_values,
        })
    }
}
