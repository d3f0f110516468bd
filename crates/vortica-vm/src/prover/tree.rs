//! The proofs of a run, and which of them each one aggregates.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

/// How many proofs a node of the aggregation tree verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arity {
    leaf: usize,
    internal: usize,
}

impl Arity {
    /// The most that OpenVM's circuits hold, and the default.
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

/// One proof. Level 0 has the segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Node {
    /// How far it is above the segments.
    pub level: usize,
    /// Its place in the level.
    pub index: usize,
}

impl Node {
    /// `segment`, `leaf` or `internal`.
    pub fn kind(self) -> &'static str {
        match self.level {
            0 => "segment",
            LEAF => "leaf",
            _ => "internal",
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.level {
            0 | LEAF => write!(f, "{} {}", self.kind(), self.index),
            level => write!(f, "internal node {} of level {level}", self.index),
        }
    }
}

/// The levels of the leaves, of the internal nodes over them, and of the first recursive nodes.
pub const LEAF: usize = 1;
pub const INTERNAL_FOR_LEAF: usize = 2;
pub const FIRST_RECURSIVE: usize = 3;

/// The shape of a run.
pub struct Tree {
    /// The number of nodes in each level.
    widths: Vec<usize>,
    arity: Arity,
}

impl Tree {
    /// Without an `arity`, the segments alone. With one, OpenVM's tree: recursive levels until one
    /// proof is left, and one more to shrink that proof.
    pub fn new(segments: usize, arity: Option<Arity>) -> Self {
        let mut tree = Self {
            widths: vec![segments],
            arity: arity.unwrap_or(Arity::MAX),
        };
        if arity.is_some() {
            while tree.top() < FIRST_RECURSIVE || tree.width(tree.top()) > 1 {
                let below = tree.width(tree.top());
                tree.widths.push(below.div_ceil(tree.fan(tree.top() + 1)));
            }
            tree.widths.push(1);
        }
        tree
    }

    fn top(&self) -> usize {
        self.widths.len() - 1
    }

    fn width(&self, level: usize) -> usize {
        self.widths[level]
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        self.count(0..self.widths.len())
    }

    /// Every node, level by level.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        let levels = self.widths.iter().enumerate();
        levels.flat_map(|(level, &width)| (0..width).map(move |index| Node { level, index }))
    }

    /// The number of nodes in these levels.
    pub fn count(&self, levels: Range<usize>) -> usize {
        self.widths[levels].iter().sum()
    }

    /// `None` in the top level.
    pub fn parent(&self, node: Node) -> Option<Node> {
        let level = node.level + 1;
        (level <= self.top()).then(|| Node {
            level,
            index: node.index / self.fan(level),
        })
    }

    /// In the order of execution.
    pub fn children(&self, node: Node) -> impl Iterator<Item = Node> + use<> {
        let (level, fan) = (node.level.saturating_sub(1), self.fan(node.level));
        let below = if node.level == 0 {
            0
        } else {
            self.width(level)
        };
        let indices = node.index * fan..below.min((node.index + 1) * fan);
        indices.map(move |index| Node { level, index })
    }

    fn fan(&self, level: usize) -> usize {
        match level {
            LEAF => self.arity.leaf,
            _ => self.arity.internal,
        }
    }
}
