//! The proofs of a run, and which of them each one aggregates.

use std::ops::Range;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub level: usize,
    pub index: usize,
}

/// The levels of the leaves, of the internal nodes over them, and of the first recursive nodes.
pub const LEAF: usize = 1;
pub const INTERNAL_FOR_LEAF: usize = 2;
pub const FIRST_RECURSIVE: usize = 3;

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

    pub fn len(&self) -> usize {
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

    pub fn parent(&self, node: Node) -> Option<Node> {
        let level = node.level + 1;
        (level <= self.top()).then(|| Node {
            level,
            index: node.index / self.fan(level),
        })
    }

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
