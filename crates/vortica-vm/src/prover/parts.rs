//! What a run is made of, and how the parts become a verified proof.

use std::time::Duration;

use openvm_circuit::arch::{ContinuationVmProof, execution_mode::Segment};
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::MultiStarkVerifyingKey,
    proof::Proof,
    prover::{MatrixDimensions, ProverBackend, ProvingContext},
};
use openvm_verify_stark_host::{VmStarkProof, pvs::VkCommit};
use serde::{Deserialize, Serialize};

use super::{Proved, RunStats, machine::PublicValues};
use crate::{
    AppProof, Baseline, Error, ExeCommit, F, Keys, SC, StarkProof, StockEngine,
    error::caught,
    verifier::{app_statement, stark_statement},
};

/// Where a run is cut into segments.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub segment_max_memory: u64,
    pub segments: Vec<Segment>,
}

impl Plan {
    /// The most rows that each AIR has in any segment.
    pub fn heights(&self, airs: usize) -> Vec<usize> {
        let rows = |air| (self.segments.iter()).filter_map(move |it| it.trace_heights.get(air));
        let tallest = |air: usize| rows(air).max().map_or(0, |&rows: &u32| rows as usize);
        (0..airs).map(tallest).collect()
    }
}

/// A segment's or a node's proof, with what the run needs to know of the segments under it.
#[derive(Serialize, Deserialize)]
pub(super) struct Part<P = Proof<SC>> {
    pub proof: P,
    /// Cells of their main traces.
    pub cells: u64,
    /// Only the last segment has them.
    pub public_values: Option<PublicValues>,
}

impl<PB: ProverBackend> Part<ProvingContext<PB>> {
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

impl<P> Part<P> {
    /// The part over `children`, which `make` makes from their proofs.
    pub fn over<'a>(
        children: impl Iterator<Item = &'a Part> + Clone,
        make: impl FnOnce(&[Proof<SC>]) -> Result<P, Error>,
    ) -> Result<Self, Error> {
        let proofs: Vec<_> = children.clone().map(|it| it.proof.clone()).collect();
        Ok(Self {
            proof: make(&proofs)?,
            cells: children.clone().map(|child| child.cells).sum(),
            public_values: children.last().and_then(|it| it.public_values.clone()),
        })
    }

    pub fn prove(self, prove: impl FnOnce(P) -> Result<Proof<SC>, Error>) -> Result<Part, Error> {
        Ok(Part {
            proof: prove(self.proof)?,
            cells: self.cells,
            public_values: self.public_values,
        })
    }
}

impl Part {
    pub fn verify(&self, vk: &MultiStarkVerifyingKey<SC>) -> Result<(), Error> {
        caught(|| StockEngine::new(vk.inner.params.clone()).verify(vk, &self.proof))
            .map_err(Error::InvalidProofMade)
    }
}

/// What a run leaves, not yet verified.
pub(super) struct Outcome {
    /// Those of the segments, or the one over them all.
    proofs: Vec<Proof<SC>>,
    public_values: PublicValues,
    exe_commit: ExeCommit,
    pub stats: RunStats,
}

impl Outcome {
    /// `top` has the parts of the tree's top level.
    pub fn new(
        plan: &Plan,
        mut top: Vec<Part>,
        exe_commit: ExeCommit,
        time: Duration,
    ) -> Result<Self, Error> {
        let public_values = top.last_mut().and_then(|part| part.public_values.take());
        Ok(Self {
            public_values: public_values
                .ok_or_else(|| Error::InvalidProofMade("it has no public values".into()))?,
            exe_commit,
            stats: RunStats {
                instructions: plan.segments.iter().map(|it| it.num_insns).sum(),
                segments: plan.segments.len(),
                resumed_segments: 0,
                cells: top.iter().map(|part| part.cells).sum(),
                segment_max_memory: plan.segment_max_memory,
                threads: None,
                time,
            },
            proofs: top.into_iter().map(|part| part.proof).collect(),
        })
    }

    pub fn into_app(self, keys: &Keys) -> Result<Proved<AppProof>, Error> {
        let proof = AppProof(ContinuationVmProof {
            per_segment: self.proofs,
            user_public_values: self.public_values,
        });
        let statement = app_statement(&keys.app_vk()?, &proof).map_err(Error::InvalidProofMade)?;
        if statement.exe_commit != self.exe_commit {
            return Err(Error::InvalidProofMade("it is of another program".into()));
        }
        Ok(Proved {
            proof,
            statement,
            stats: self.stats,
        })
    }

    /// `commits` are those to the four verifying keys.
    pub fn into_stark(
        mut self,
        keys: &Keys,
        commits: [VkCommit<F>; 4],
    ) -> Result<(Proved<StarkProof>, Baseline), Error> {
        let proof = StarkProof(VmStarkProof {
            inner: self.proofs.remove(0),
            user_pvs_proof: self.public_values,
            deferral_merkle_proofs: None,
        });
        let baseline = Baseline::from_commits(keys.config(), self.exe_commit, commits);
        let statement = stark_statement(keys.stark_vk(&baseline)?, &proof)
            .map_err(|error| Error::InvalidProofMade(error.to_string()))?;
        let proved = Proved {
            proof,
            statement,
            stats: self.stats,
        };
        Ok((proved, baseline))
    }
}
