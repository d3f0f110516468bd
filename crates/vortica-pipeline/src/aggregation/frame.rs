//! The few small AIRs around the verifier, which state what each circuit shows. OpenVM's CPU code makes their traces.

use std::borrow::Borrow;

use openvm_circuit::system::memory::dimensions::MemoryDimensions;
use openvm_continuations::circuit::{
    SubCircuitTraceData,
    deferral::{
        hook::{DeferralHookTraceGen, DeferralHookTraceGenImpl},
        inner::{DeferralInnerTraceGen, DeferralInnerTraceGenImpl},
    },
    inner::{InnerTraceGen, InnerTraceGenImpl, ProofsType},
    root::{RootTraceGen, RootTraceGenImpl},
};
use openvm_recursion_circuit::system::VerifierExternalData;
use openvm_stark_backend::{p3_field::PrimeCharacteristicRing, proof::Proof};
use openvm_verify_stark_circuit::{DeferredVerifyTraceGen, DeferredVerifyTraceGenImpl};
use openvm_verify_stark_host::{
    VmStarkProof,
    pvs::{DeferralPvs, VERIFIER_PVS_AIR_ID, VerifierBasePvs, VerifierDefPvs, VkCommit},
};
use vortica_openvm::{Child, Circuit, F, SC};
use vortica_traces::{HostTrace, without_openings};

use crate::{plan::Absent, provers::Host};

type State = [F; 16];

/// The traces of a circuit besides its verifier's, and what they look up in the verifier's tables.
#[derive(Default)]
pub(crate) struct Frame<'a> {
    /// Makes the very first trace from the last state of the child's transcript, which the verifier leaves in `last_state`.
    first: Option<Box<dyn FnOnce(State) -> HostTrace + 'a>>,
    last_state: State,
    before: Vec<HostTrace>,
    after: Vec<HostTrace>,
    compressions: Vec<State>,
    permutations: Vec<State>,
    ranges: Vec<usize>,
    powers: Vec<usize>,
    /// The heights that the verifier's traces must have.
    heights: Option<&'a [usize]>,
}

/// The children of a node, and the commitment to their key.
pub(super) struct Verified<'a> {
    pub circuit: Circuit,
    pub commit: VkCommit<F>,
    pub proofs: &'a [&'a Proof<SC>],
}

impl Verified<'_> {
    /// Copies of the proofs, as far as a frame reads them.
    fn shortened(&self) -> Vec<Proof<SC>> {
        self.proofs.iter().map(|it| without_openings(it)).collect()
    }

    /// Whether the proofs are of segments, of hooks, one of each, or already of both.
    fn contents(&self) -> ProofsType {
        let flag = |proof: &&Proof<SC>| {
            let own = &proof.public_values[VERIFIER_PVS_AIR_ID][VerifierBasePvs::<u8>::width()..];
            let deferrals: Option<&VerifierDefPvs<F>> = (!own.is_empty()).then(|| own.borrow());
            deferrals.map_or(F::ZERO, |it| it.deferral_flag)
        };
        match self.circuit {
            Circuit::App => ProofsType::Vm,
            Circuit::Hook => ProofsType::Deferral,
            _ => match [self.proofs.first(), self.proofs.last()].map(|it| it.map(flag)) {
                [first, last] if first != last => ProofsType::Mix,
                [Some(F::ONE), _] => ProofsType::Deferral,
                [Some(F::TWO), _] => ProofsType::Combined,
                _ => ProofsType::Vm,
            },
        }
    }
}

impl From<SubCircuitTraceData<Host>> for Frame<'_> {
    fn from(made: SubCircuitTraceData<Host>) -> Self {
        Self {
            before: made.air_proving_ctxs,
            compressions: made.poseidon2_compress_inputs,
            permutations: made.poseidon2_permute_inputs,
            ranges: made.range_check_inputs,
            ..Self::default()
        }
    }
}

impl<'a> Frame<'a> {
    /// Of a node over segments, over hooks or over both. One over hooks may have an `absent` subtree beside its child.
    pub(super) fn join(
        children: &Verified,
        deferral_enabled: bool,
        absent: Option<Absent>,
    ) -> Self {
        let maker = InnerTraceGenImpl { deferral_enabled };
        let absent = absent.map(|it| {
            let stated = DeferralPvs {
                initial_acc_hash: it.root,
                final_acc_hash: it.root,
                depth: F::from_usize(it.depth),
                node_idx: F::from_usize(it.index),
            };
            let is_child_on_the_right = it.index % 2 == 0;
            (stated, is_child_on_the_right)
        });
        let proofs = children.shortened();
        let contents = children.contents();
        let is_leaf = matches!(children.circuit, Circuit::App | Circuit::Hook);
        let before = maker.generate_pre_verifier_subcircuit_ctxs(
            &proofs,
            contents,
            absent,
            is_leaf,
            children.commit,
            &(),
        );
        Self {
            after: maker.generate_post_verifier_subcircuit_ctxs(&proofs, contents, is_leaf, &()),
            ..before.into()
        }
    }

    /// Of the deferral circuit that verifies `child`.
    pub(super) fn child(child: &'a Child, dimensions: MemoryDimensions) -> Self {
        let maker = DeferredVerifyTraceGenImpl {
            deferral_enabled: child.kind.has_deferrals,
        };
        let VmStarkProof {
            inner,
            user_pvs_proof,
            deferral_merkle_proofs,
        } = &child.proof.0;
        let index = child.kind.index;
        let paths = deferral_merkle_proofs.as_ref();
        let made = maker.pre_verifier_subcircuit_tracegen(
            inner,
            user_pvs_proof,
            dimensions,
            index,
            paths,
            &(),
        );
        let first = move |state| {
            maker.generate_verifier_pvs_ctx(
                inner,
                made.verifier_pvs_record,
                state,
                made.output_commit,
                index,
                &(),
            )
        };
        Self {
            first: Some(Box::new(first)),
            before: made.pre_verifier_ctxs.into(),
            after: made.post_verifier_ctxs,
            compressions: made.poseidon2_compress_inputs,
            permutations: made.poseidon2_permute_inputs,
            ranges: made.range_inputs,
            ..Self::default()
        }
    }

    /// Of a node in the tree over one deferral circuit's proofs.
    pub(super) fn gather(children: &Verified, depth: Option<usize>) -> Self {
        let is_over_nodes = !matches!(children.circuit, Circuit::Child(_));
        let proofs = children.shortened();
        let made = DeferralInnerTraceGenImpl.pre_verifier_subcircuit_tracegen(
            &proofs,
            is_over_nodes,
            children.commit,
            depth,
            &(),
        );
        Self {
            before: vec![made.verifier_pvs_ctx, made.def_pvs_ctx, made.input_ctx],
            compressions: made.poseidon2_compress_inputs,
            permutations: made.poseidon2_permute_inputs,
            ranges: made.range_check_inputs,
            ..Self::default()
        }
    }

    /// Of the hook over the `top` of that tree, which has these `children` under it.
    pub(super) fn hook<'c>(top: &Proof<SC>, children: impl Iterator<Item = &'c Child>) -> Self {
        let calls = children.map(|it| (it.claim.input_commit, it.output_commit));
        let made =
            DeferralHookTraceGenImpl.pre_verifier_subcircuit_tracegen(top, calls.collect(), &());
        Self {
            before: vec![made.verifier_pvs_ctx, made.decommit_ctx, made.onion_ctx],
            compressions: made.poseidon2_compress_inputs,
            permutations: made.poseidon2_permute_inputs,
            ranges: made.range_check_inputs,
            powers: made.power_check_inputs,
            ..Self::default()
        }
    }

    /// Of the root over `proof`. Its `heights` are those of all its traces, and without them each is as low as it can be.
    pub(super) fn root(
        proof: &VmStarkProof,
        dimensions: MemoryDimensions,
        heights: Option<&'a [usize]>,
    ) -> Self {
        let paths = proof.deferral_merkle_proofs.as_ref();
        let maker = RootTraceGenImpl {
            deferral_enabled: paths.is_some(),
        };
        let before: SubCircuitTraceData<Host> = maker.generate_pre_verifier_subcircuit_ctx(
            &proof.inner,
            &proof.user_pvs_proof,
            dimensions,
            &(),
        );
        let (after, compressions): (Vec<HostTrace>, _) =
            maker.generate_other_proving_ctxs(&proof.inner, dimensions, paths, &());
        let mut frame = Self::from(before);
        frame.heights = heights.map(|it| &it[frame.before.len()..it.len() - after.len()]);
        frame.compressions.extend(compressions);
        Self { after, ..frame }
    }

    /// What the verifier is to know of the frame.
    pub(super) fn lookups(&mut self) -> VerifierExternalData<'_> {
        VerifierExternalData {
            poseidon2_compress_inputs: &self.compressions,
            poseidon2_permute_inputs: &self.permutations,
            range_check_inputs: &self.ranges,
            power_check_inputs: &self.powers,
            required_heights: self.heights,
            final_transcript_state: self.first.is_some().then_some(&mut self.last_state),
        }
    }

    /// The traces that come before the verifier's, and those after, once that has been traced.
    pub(super) fn into_traces(self) -> (Vec<HostTrace>, Vec<HostTrace>) {
        let first = self.first.map(|make| make(self.last_state));
        (first.into_iter().chain(self.before).collect(), self.after)
    }
}
