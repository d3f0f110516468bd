//! The paths from the accumulators to the roots of the first and of the last memory, which a proof with deferrals carries.

use std::borrow::Borrow;

use openvm_circuit::{
    arch::hasher::{Hasher, poseidon2::vm_poseidon2_hasher},
    system::memory::{
        AddressMap, CHUNK,
        merkle::{MerkleTree, public_values::UserPublicValuesProof},
    },
};
use openvm_sdk::prover::compute_deferral_merkle_proofs;
use openvm_stark_backend::{p3_field::PrimeField32, proof::Proof};
use openvm_verify_stark_host::{
    VmStarkProof,
    deferral::DeferralMerkleProofs,
    pvs::{DEF_PVS_AIR_ID, DeferralPvs},
};
use serde::{Deserialize, Serialize};

use crate::{Config, Digest, Error, F, Program, SC, StarkProof, Step, cache::cached, calls::guard};

/// The siblings on the way from the first circuit's accumulators to the root of a program's initial memory.
#[derive(Clone, Serialize, Deserialize)]
pub struct AccumulatorPath {
    siblings: Vec<Digest>,
    /// So many of those lie within the accumulators' address space.
    within_space: usize,
}

impl AccumulatorPath {
    /// The path of `program`, or `None` if `config` has no deferrals.
    pub fn of(program: &Program, config: &Config) -> Result<Option<Self>, Error> {
        if !config.has_deferrals() {
            return Ok(None);
        }
        let memory = &config.system().memory_config;
        let dimensions = memory.memory_dimensions();
        let hash_memory = || {
            let mut image = AddressMap::from_mem_config(memory);
            image.set_from_sparse(&program.exe().init_memory);
            let tree = MerkleTree::from_memory(&image, &dimensions, &vm_poseidon2_hasher());
            Self {
                siblings: compute_deferral_merkle_proofs(dimensions, &tree, &tree, 0)
                    .initial_merkle_proof,
                within_space: dimensions.address_height,
            }
        };
        let inputs = (program.hash()?, memory);
        cached("accumulators' path", &inputs, || {
            guard(Step::LoadMemory, hash_memory)
        })
        .map(Some)
    }

    /// Both paths for a run's last proof, `inner`. `None` if that or the path of what it has `revealed` is malformed.
    ///
    /// The last memory is not needed. Nothing but the accumulators changes in their space, and the space beside it is that of the
    /// public values, whose own path goes on from there.
    fn both(
        &self,
        inner: &Proof<SC>,
        revealed: &UserPublicValuesProof<CHUNK, F>,
    ) -> Option<DeferralMerkleProofs<F>> {
        let values = inner.public_values.get(DEF_PVS_AIR_ID)?;
        let deferrals: &DeferralPvs<F> = values.get(..DeferralPvs::<u8>::width())?.borrow();
        let mut initial = self.siblings.clone();
        // The proof itself gives the root of the accumulators' subtree, so the levels within that are left out.
        initial
            .get_mut(..deferrals.depth.as_canonical_u32() as usize)?
            .fill(Digest::default());

        let spaces = self.siblings.len().checked_sub(self.within_space)?;
        let (within, above) = revealed
            .proof
            .split_at(revealed.proof.len().checked_sub(spaces)?);
        let hasher = vm_poseidon2_hasher();
        let neighbour = within
            .iter()
            .fold(revealed.public_values_commit, |node, sibling| {
                hasher.compress(&node, sibling)
            });
        Some(DeferralMerkleProofs {
            final_merkle_proof: [&initial[..self.within_space], &[neighbour], above.get(1..)?]
                .concat(),
            initial_merkle_proof: initial,
        })
    }
}

impl StarkProof {
    /// The aggregated proof of a run, from its last node's proof. A program with deferrals has a `path`.
    pub fn assemble(
        inner: Proof<SC>,
        revealed: UserPublicValuesProof<CHUNK, F>,
        path: Option<&AccumulatorPath>,
    ) -> Result<Self, Error> {
        let malformed = || Error::InvalidProofMade("its public values are malformed".into());
        let paths = path.map(|it| it.both(&inner, &revealed).ok_or_else(malformed));
        Ok(Self(VmStarkProof {
            deferral_merkle_proofs: paths.transpose()?,
            inner,
            user_pvs_proof: revealed,
        }))
    }
}
