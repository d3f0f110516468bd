//! Verifying a child proof, whichever program it is of, with the stock verifier.

use std::{borrow::Borrow, slice, sync::Arc};

use openvm_circuit::{
    arch::hasher::poseidon2::vm_poseidon2_hasher, system::program::trace::compute_exe_commit,
};
use openvm_stark_backend::{keygen::types::MultiStarkVerifyingKey, p3_field::PrimeField32};
use openvm_verify_stark_circuit::extension::get_raw_deferral_results;
use openvm_verify_stark_host::{
    pvs::{VERIFIER_PVS_AIR_ID, VM_PVS_AIR_ID, VerifierBasePvs, VkCommit, VmPvs},
    vk::{VerificationBaseline, VmStarkVerifyingKey},
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{MAX_CHILDREN, digest_of, refusal};
use crate::{
    Baseline, ChildKind, Circuit, Digest, Error, ExeCommit, F, Keys, SC, StarkProof, Statement,
    calls::caught,
};

/// The most bytes that a child may reveal. The contract has the same limit.
const MAX_PUBLIC_VALUES: usize = 8192;

/// What a valid aggregated proof shows of its own program. Only the guest can judge whether that is the right one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    /// What a guest names this very proof by.
    pub input_commit: Digest,
    /// The commitment to the child's program.
    pub exe_commit: Digest,
    /// The commitment to the child's VM and its aggregation.
    pub vm_commit: Digest,
    /// The bytes that the child has revealed.
    pub public_values: Vec<u8>,
    has_deferrals: bool,
    /// The last three, as the guest reads them.
    pub(super) output: Vec<u8>,
}

impl Claim {
    /// Verifies `proofs` side by side, under the parameters of `keys`.
    #[tracing::instrument(name = "verify_children", skip_all)]
    pub fn of_all(keys: &Keys, proofs: &[StarkProof]) -> Result<Vec<Self>, Error> {
        if proofs.len() > MAX_CHILDREN {
            let problem = format!(
                "a run takes at most {MAX_CHILDREN}; verify them in several runs, and those runs in another"
            );
            return Err(refusal(MAX_CHILDREN, problem));
        }
        // Keys are made on this thread, since a thread of rayon's must not wait for one.
        let trusted = proofs.iter().map(|proof| Trusted::new(keys, proof));
        let trusted: Vec<_> = trusted.collect::<Result<_, _>>()?;
        let verdicts = proofs
            .par_iter()
            .zip(trusted)
            .map(|(proof, it)| caught(|| it.verify(proof)));
        let verdicts: Vec<_> = verdicts.collect();
        let verdicts = verdicts.into_iter().enumerate();
        verdicts
            .map(|(place, verdict)| verdict.map_err(|problem| refusal(place, problem)))
            .collect()
    }

    /// The kind of the circuit that would verify it, in the place `index` of a config.
    pub fn kind_at(&self, index: usize) -> ChildKind {
        ChildKind {
            index,
            has_deferrals: self.has_deferrals,
            public_values: self.public_values.len(),
        }
    }

    /// The bytes of a commitment, as a guest has them in a `Commit`.
    pub fn bytes_for_guest(commit: &Digest) -> [u8; 32] {
        bytemuck::cast(commit.map(|it| it.as_canonical_u32()))
    }
}

/// What a child is not believed in.
struct Trusted<'a> {
    keys: &'a Keys,
    vk: Arc<MultiStarkVerifyingKey<SC>>,
    recursive: VkCommit<F>,
    hook: Option<Digest>,
}

impl<'a> Trusted<'a> {
    fn new(keys: &'a Keys, proof: &StarkProof) -> Result<Self, Error> {
        let has_deferrals = proof.0.deferral_merkle_proofs.is_some();
        let circuit = Circuit::AnyRecursive { has_deferrals };
        Ok(Self {
            keys,
            vk: keys.verifying(circuit)?,
            recursive: keys.vk_commit(circuit, circuit)?,
            hook: has_deferrals.then(|| keys.hook_commit()).transpose()?,
        })
    }

    fn verify(self, proof: &StarkProof) -> Result<Claim, String> {
        let revealed = &proof.0.user_pvs_proof.public_values;
        if revealed.len() > MAX_PUBLIC_VALUES {
            return Err(format!(
                "it reveals {} bytes, and a child may reveal {MAX_PUBLIC_VALUES}",
                revealed.len()
            ));
        }
        let invalid = |cause| {
            format!(
                "it is invalid: it is damaged, or was made with other parameters of aggregation or other dimensions of memory ({cause})"
            )
        };
        let baseline = self
            .own_baseline(proof)
            .ok_or_else(|| invalid("its public values are incomplete".into()))?;
        let key = VmStarkVerifyingKey {
            mvk: Arc::unwrap_or_clone(self.vk),
            baseline: baseline.0.clone(),
        };
        let verify = || {
            get_raw_deferral_results(
                &key,
                slice::from_ref(&proof.0),
                self.recursive.cached_commit,
            )
        };
        let result = caught(verify).map_err(invalid)?.remove(0);
        let exe_commit = baseline.0.app_exe_commit;
        Ok(Claim {
            input_commit: digest_of(&result.input),
            exe_commit,
            vm_commit: baseline.vm_commit(),
            public_values: Statement::new(ExeCommit(exe_commit), revealed, 0)?.public_values,
            has_deferrals: self.hook.is_some(),
            output: result.output_raw,
        })
    }

    /// The baseline with the program and the VM that `proof` itself names.
    fn own_baseline(&self, proof: &StarkProof) -> Option<Baseline> {
        let values = |air: usize, count: usize| proof.0.inner.public_values.get(air)?.get(..count);
        let named: &VerifierBasePvs<F> =
            values(VERIFIER_PVS_AIR_ID, VerifierBasePvs::<u8>::width())?.borrow();
        let vm: &VmPvs<F> = values(VM_PVS_AIR_ID, VmPvs::<u8>::width())?.borrow();
        let hasher = vm_poseidon2_hasher();
        Some(Baseline(VerificationBaseline {
            app_exe_commit: compute_exe_commit(
                &hasher,
                &vm.program_commit,
                &vm.initial_root,
                vm.initial_pc,
            ),
            memory_dimensions: self.keys.config().memory_dimensions(),
            num_user_pvs: proof.0.user_pvs_proof.public_values.len(),
            app_vk_commit: named.app_vk_commit,
            leaf_vk_commit: named.leaf_vk_commit,
            internal_for_leaf_vk_commit: named.internal_for_leaf_vk_commit,
            internal_recursive_vk_commit: self.recursive,
            expected_def_hook_commit: self.hook,
        }))
    }
}
