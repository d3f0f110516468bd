//! OpenVM's three aggregation circuits, with their keys on the device.

use openvm_continuations::prover::ChildVkKind;
use openvm_verify_stark_host::pvs::VkCommit;
use vortica_openvm::{Circuit, F, Keys, Step, calls::guard};
use vortica_runtime::{Object, Result};

use super::{NodeTracegen, plan::Node};
use crate::{
    NodeProof,
    provers::{Key, Traces},
    threads::side_by_side,
};

struct Loaded<P: NodeTracegen> {
    key: Key<P>,
    tracer: P::Tracer,
}

pub(crate) struct Circuits<P: NodeTracegen> {
    leaf: Loaded<P>,
    internal_for_leaf: Loaded<P>,
    recursive: Loaded<P>,
}

impl<P: NodeTracegen> Circuits<P> {
    pub fn load(prover: &P, keys: &Keys) -> Result<Self> {
        // Making the keys is a stage of its own.
        keys.proving(Circuit::Recursive)?;
        let _span = tracing::info_span!("load_key").entered();
        let load = |circuit, child| {
            Ok(Loaded {
                key: prover.load_key(keys.proving(circuit)?)?,
                tracer: guard(Step::Commit, || prover.tracer(keys, circuit, child))??,
            })
        };
        let internals = || {
            side_by_side(
                || load(Circuit::InternalForLeaf, Circuit::Leaf),
                || load(Circuit::Recursive, Circuit::InternalForLeaf),
            )
        };
        let (leaf, (internal_for_leaf, recursive)) =
            side_by_side(|| load(Circuit::Leaf, Circuit::App), internals)?;
        Ok(Self {
            leaf,
            internal_for_leaf,
            recursive,
        })
    }

    /// The circuit of `node`, and the kind of its children's key.
    fn of(&self, node: Node) -> (&Loaded<P>, ChildVkKind) {
        match node {
            Node::Leaf => (&self.leaf, ChildVkKind::App),
            Node::InternalForLeaf => (&self.internal_for_leaf, ChildVkKind::Standard),
            Node::Recursive(0) => (&self.recursive, ChildVkKind::Standard),
            Node::Recursive(_) => (&self.recursive, ChildVkKind::RecursiveSelf),
        }
    }

    pub fn key(&self, node: Node) -> &Key<P> {
        &self.of(node).0.key
    }

    /// The traces of `node`, over the results of its `children`.
    pub fn trace(
        &self,
        prover: &P,
        node: Node,
        children: &[Object],
    ) -> Result<NodeProof<Traces<P>>> {
        let children: Vec<_> = children.iter().map(NodeProof::of).collect::<Result<_>>()?;
        let proofs = Vec::from_iter(children.iter().map(|it| &it.0.proof));
        let (circuit, kind) = self.of(node);
        let trace = || prover.trace_node(&circuit.tracer, &proofs, kind);
        Ok(NodeProof {
            proof: guard(Step::MakeTraces, trace)??,
            cells: children.iter().map(|it| it.0.cells).sum(),
            public_values: children.last().and_then(|it| it.0.public_values.clone()),
        })
    }

    /// The commitments to the four verifying keys, from the app's to the recursive one.
    pub fn commits(&self) -> [VkCommit<F>; 4] {
        use Node::*;
        [Leaf, InternalForLeaf, Recursive(0), Recursive(1)].map(|node| {
            let (circuit, kind) = self.of(node);
            P::vk_commit(&circuit.tracer, kind)
        })
    }
}
