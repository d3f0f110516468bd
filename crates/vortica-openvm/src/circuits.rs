//! The circuits that a proof passes through, and how many proofs each of them verifies.

use openvm_recursion_circuit::system::VerifierConfig;
use serde::{Deserialize, Serialize};

/// A circuit over BabyBear's own hash. Each has a key of its own. The root's circuit, whose hash is BN254's, is not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Circuit {
    /// The VM, which proves a segment.
    App,
    /// Verifies the proofs of segments.
    Leaf,
    /// Verifies the proofs of leaves.
    InternalForLeaf,
    /// Verifies the proofs of the circuit before it, or its own.
    Recursive,
    /// The recursive circuit of other programs. It is the same for all configs that have deferrals, and for all that have none.
    AnyRecursive {
        /// Whether those configs have deferrals.
        has_deferrals: bool,
    },
    /// A deferral circuit: it verifies one child proof, and shows what the guest is told of that.
    Child(ChildKind),
    /// Verifies two proofs of a deferral circuit.
    ChildLeaf(ChildKind),
    /// Verifies two of those leaves.
    ChildInternal(ChildKind),
    /// Verifies two proofs of the circuit before it, or of its own.
    ChildRecursive,
    /// Turns the tree over one deferral circuit's proofs into the accumulators that the guest must end with.
    Hook,
    /// A leaf over hooks.
    HookLeaf,
    /// Verifies those leaves, and is verified by the recursive circuit.
    HookInternal,
}

/// All that decides a deferral circuit, besides the config's parameters and the dimensions of its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChildKind {
    /// The circuit's place in the config, by which the guest names it.
    pub index: usize,
    /// Whether the children's own config has deferrals.
    pub has_deferrals: bool,
    /// The bytes that each child reveals.
    pub public_values: usize,
}

/// Which of a config's parameters a circuit is proved under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ParamSet {
    App,
    Leaf,
    Internal,
    Hook,
    Root,
}

impl Circuit {
    /// The most proofs that it verifies.
    pub fn slots(self) -> usize {
        use Circuit::*;
        match self {
            App => 0,
            Leaf | HookLeaf => Arity::MAX.leaf,
            InternalForLeaf | HookInternal | Recursive | AnyRecursive { .. } => Arity::MAX.internal,
            ChildLeaf(_) | ChildInternal(_) | ChildRecursive => 2,
            Child(_) | Hook => 1,
        }
    }

    /// The options of the verifier in it. A child is named by the last state of its transcript.
    pub fn verifier_config(self) -> VerifierConfig {
        VerifierConfig {
            continuations_enabled: true,
            final_state_bus_enabled: matches!(self, Self::Child(_)),
            has_cached: true,
        }
    }

    pub(crate) fn param_set(self) -> ParamSet {
        use Circuit::*;
        match self {
            App => ParamSet::App,
            Leaf | HookLeaf | ChildLeaf(_) => ParamSet::Leaf,
            Hook => ParamSet::Hook,
            _ => ParamSet::Internal,
        }
    }
}

impl ChildKind {
    /// The circuit of the children's own proofs.
    pub fn verified(self) -> Circuit {
        let has_deferrals = self.has_deferrals;
        Circuit::AnyRecursive { has_deferrals }
    }

    /// The circuits that such a child passes through, and no other.
    pub fn circuits(self) -> [Circuit; 3] {
        [Circuit::Child, Circuit::ChildLeaf, Circuit::ChildInternal].map(|circuit| circuit(self))
    }
}

/// The options of the root's verifier. It hashes the constraints that it checks, which spares halo2 a second commitment.
pub const ROOT_VERIFIER: VerifierConfig = VerifierConfig {
    continuations_enabled: true,
    final_state_bus_enabled: false,
    has_cached: false,
};

/// What a run is proved by. Each kind is made from the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProofKind {
    /// A proof for each segment.
    App,
    /// One proof, aggregated from those.
    Stark,
    /// A proof of that one, with BN254's hash and traces of fixed heights.
    Root,
    /// A SNARK of that one, which a contract verifies.
    Evm,
}

/// How many proofs a node of the aggregation tree verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arity {
    leaf: usize,
    internal: usize,
}

impl Arity {
    /// The most that the aggregation circuits hold, and the default.
    pub const MAX: Self = Self {
        leaf: 4,
        internal: 3,
    };

    /// `None` unless a `leaf` takes 1 to 4 segments and an `internal` node 2 or 3 proofs.
    pub fn new(leaf: usize, internal: usize) -> Option<Self> {
        let fits = (1..=Self::MAX.leaf).contains(&leaf);
        (fits && (2..=Self::MAX.internal).contains(&internal)).then_some(Self { leaf, internal })
    }

    /// The segments of a leaf.
    pub const fn leaf(self) -> usize {
        self.leaf
    }

    /// The children of any other node.
    pub const fn internal(self) -> usize {
        self.internal
    }
}
