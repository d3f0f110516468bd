//! The circuits that a proof passes through, and how many proofs each of them verifies.

use serde::{Deserialize, Serialize};

/// One of the four circuits of a config. Each has a key of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Circuit {
    /// The VM, which proves a segment.
    App,
    /// Verifies the proofs of segments.
    Leaf,
    /// Verifies the proofs of leaves.
    InternalForLeaf,
    /// Verifies the proofs of the circuit before it, or its own.
    Recursive,
}

/// What a run is proved by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProofKind {
    /// A proof for each segment.
    App,
    /// One proof, aggregated from those.
    Stark,
}

impl ProofKind {
    /// The circuits that such a proof passes through, in order.
    pub fn circuits(self) -> &'static [Circuit] {
        use Circuit::*;
        match self {
            Self::App => &[App],
            Self::Stark => &[App, Leaf, InternalForLeaf, Recursive],
        }
    }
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
