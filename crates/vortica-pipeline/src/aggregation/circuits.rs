//! The keys and verifiers of one config on a device, and the traces of each job from those.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use openvm_stark_backend::{proof::Proof, prover::MatrixDimensions};
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_openvm::{
    Child, Circuit, Error, F, Keys, OnceMap, ROOT_VERIFIER, SC, StarkProof, Step, calls::guard,
};
use vortica_runtime::{Failure, Result};

use super::{Constraints, Frame, NodeTracegen, Verifier, frame::Verified};
use crate::{
    plan::{Node, Work},
    provers::{Cpu, Key, Traces},
    threads::all_at_once,
};

/// A proof that is too tall for the root is wrapped in so many more nodes at most. Two are enough for any that OpenVM makes.
const MOST_WRAPS: usize = 8;

/// Each part is loaded when it is first needed.
pub(crate) struct Circuits<P: NodeTracegen> {
    keys: Arc<Keys>,
    on_device: OnceMap<Circuit, Arc<Key<P>>>,
    /// By the circuit that is verified, and the one that verifies it.
    verifiers: OnceMap<(Circuit, Circuit), Arc<Verifier<P>>>,
    root_key: OnceCell<P::RootKey>,
    root_verifier: OnceCell<Verifier<P>>,
}

impl<P: NodeTracegen> Circuits<P> {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self {
            keys,
            on_device: OnceMap::default(),
            verifiers: OnceMap::default(),
            root_key: OnceCell::new(),
            root_verifier: OnceCell::new(),
        }
    }

    /// Loads all for these `verifications`, each of a child by a parent.
    pub fn load(&self, prover: &P, verifications: &[(Circuit, Circuit)]) -> Result<()> {
        // Making the keys is a stage of its own.
        for &(_, parent) in verifications {
            self.keys.proving(parent)?;
        }
        let _span = tracing::info_span!("load_key").entered();
        all_at_once(verifications, |&(child, parent)| {
            self.key(prover, parent)?;
            self.verifier(prover, child, parent).map(drop)
        })
    }

    pub fn load_root(&self, prover: &P) -> Result<()> {
        self.keys.root()?;
        let _span = tracing::info_span!("load_key").entered();
        self.root_key(prover)?;
        self.root_verifier(prover).map(drop)
    }

    pub fn key(&self, prover: &P, circuit: Circuit) -> Result<Arc<Key<P>>> {
        let load = || Ok(Arc::new(prover.load_key(&*self.keys.proving(circuit)?)?));
        self.on_device.get_or_make(circuit, load)
    }

    pub fn root_key(&self, prover: &P) -> Result<&P::RootKey> {
        self.root_key
            .get_or_try_init(|| prover.load_root_key(self.keys.root()?))
    }

    fn verifier(&self, prover: &P, child: Circuit, parent: Circuit) -> Result<Arc<Verifier<P>>> {
        self.verifiers.get_or_make((child, parent), || {
            let vk = self.keys.verifying(child)?;
            let params = &self.keys.proving(parent)?.params;
            guard(Step::Commit, || {
                Ok(Arc::new(Verifier {
                    constraints: Constraints::Committed(prover.commit_constraints(params, &vk)),
                    tracer: prover.tracer(&vk, parent.slots(), parent.verifier_config())?,
                    vk,
                }))
            })?
        })
    }

    fn root_verifier(&self, prover: &P) -> Result<&Verifier<P>> {
        self.root_verifier.get_or_try_init(|| {
            let vk = self.keys.verifying(Circuit::Recursive)?;
            Ok(Verifier {
                constraints: Constraints::Hashed(self.keys.constraints_for_root()?.clone()),
                tracer: guard(Step::MakeTraces, || prover.tracer(&vk, 1, ROOT_VERIFIER))??,
                vk,
            })
        })
    }

    /// The commitment by which `parent` names the key of `child`.
    pub fn commit(&self, prover: &P, child: Circuit, parent: Circuit) -> Result<VkCommit<F>> {
        let verifier = self.verifier(prover, child, parent)?;
        let Constraints::Committed(cached) = &verifier.constraints else {
            unreachable!("only the root hashes its constraints");
        };
        Ok(VkCommit {
            cached_commit: cached.commitment,
            vk_pre_hash: verifier.vk.pre_hash,
        })
    }

    /// The traces of `node`, over the `proofs` of other jobs or over one of the run's `children`.
    pub fn trace(
        &self,
        prover: &P,
        node: Node,
        proofs: &[&Proof<SC>],
        children: &[Child],
    ) -> Result<Traces<P>> {
        let verifier = self.verifier(prover, node.child, node.circuit)?;
        let verified = Verified {
            circuit: node.child,
            commit: self.commit(prover, node.child, node.circuit)?,
            proofs,
        };
        let trace = || {
            let mut proofs = proofs.to_vec();
            let frame = match node.work {
                Work::Join { absent, .. } => {
                    Frame::join(&verified, self.keys.config().has_deferrals(), absent)
                }
                Work::Child { place } => {
                    proofs.push(&children[place].proof.0.inner);
                    Frame::child(&children[place], self.keys.config().memory_dimensions())
                }
                Work::Gather { depth } => Frame::gather(&verified, depth),
                Work::Hook { index } => Frame::hook(
                    proofs[0],
                    children.iter().filter(|it| it.kind.index == index),
                ),
            };
            prover.trace_node(&verifier, &proofs, frame)
        };
        Ok(guard(Step::MakeTraces, trace)??.expect("only the root has fixed heights"))
    }

    /// The root's traces over `proof`, which is first wrapped as often as it takes to fit their `heights`.
    pub fn trace_root(
        &self,
        prover: &P,
        mut proof: StarkProof,
        heights: &[usize],
    ) -> Result<Traces<P>> {
        let wrap = Node::recursive(0);
        for _ in 0..=MOST_WRAPS {
            if let Some(traces) = self.try_root(prover, &proof, Some(heights))? {
                return Ok(traces);
            }
            tracing::debug!("wrapping a proof that is too tall for the root");
            let traces = self.trace(prover, wrap, &[&proof.0.inner], &[])?;
            proof.0.inner = prover.prove(&*self.key(prover, wrap.circuit)?, traces)?;
        }
        Err(Failure::from(Error::NoAggregation(
            "no proof fits the heights of the root's key; make root.pk again".into(),
        )))
    }

    fn try_root(
        &self,
        prover: &P,
        proof: &StarkProof,
        heights: Option<&[usize]>,
    ) -> Result<Option<Traces<P>>> {
        let verifier = self.root_verifier(prover)?;
        guard(Step::MakeTraces, || {
            let frame = Frame::root(&proof.0, self.keys.config().memory_dimensions(), heights);
            prover.trace_node(verifier, &[&proof.0.inner], frame)
        })?
    }
}

/// The least heights that the root's traces can have over `proof`, by the CPU.
pub fn root_heights(keys: Arc<Keys>, proof: &StarkProof) -> Result<Vec<usize>> {
    let traces = Circuits::new(keys).try_root(&Cpu, proof, None)?;
    let traces = traces.expect("no heights were demanded").per_trace;
    Ok(traces
        .iter()
        .map(|(_, it)| it.common_main.height())
        .collect())
}
