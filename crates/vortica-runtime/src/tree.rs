//! The proofs of a run, and which of them each one aggregates.

use std::fmt;

use serde::{Deserialize, Serialize};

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

/// The level whose nodes verify segments.
pub const LEAF: usize = 1;
/// The level whose nodes verify leaves.
pub const INTERNAL_FOR_LEAF: usize = 2;
/// The first of the levels that share one circuit, which can verify its own proofs.
pub const FIRST_RECURSIVE: usize = 3;

/// The shape of a run, which grows as its segments are cut.
///
/// Until the last segment it has only nodes with a full set of children, since those are in the tree of
/// any longer run. Then it gets the nodes at its right edge: recursive levels until one proof is left,
/// and more until the last two have one child each. A proof's size follows from the two nodes under it, so
/// the result is then as small as that of the shortest run.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The number of nodes in each level.
    widths: Vec<usize>,
    arity: Option<Arity>,
    complete: bool,
}

impl Tree {
    /// A tree with no segment yet. Without an `arity` it never has more than segments.
    pub fn new(arity: Option<Arity>) -> Self {
        Self {
            widths: vec![0],
            arity,
            complete: false,
        }
    }

    /// Adds the next segment, and returns its node.
    pub fn push(&mut self, last: bool) -> Node {
        let index = self.segments();
        (self.widths, self.complete) = (vec![index + 1], last);
        while let Some(fan) = self.fan(self.widths.len()) {
            let (level, below) = (self.widths.len(), self.widths[self.widths.len() - 1]);
            let width = if last {
                below.div_ceil(fan)
            } else {
                below / fan
            };
            if width == 0 {
                break;
            }
            self.widths.push(width);
            if last && level > FIRST_RECURSIVE && self.widths[level - 2] == 1 {
                break;
            }
        }
        Node { level: 0, index }
    }

    /// The segments so far.
    pub fn segments(&self) -> usize {
        self.widths[0]
    }

    /// Whether it has the last segment.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// The number of nodes or, before the last segment, the fewest that it can end with.
    pub fn least_size(&self) -> usize {
        let mut whole = self.clone();
        if !whole.complete {
            whole.push(true);
        }
        whole.widths.iter().sum()
    }

    /// `None` for a node of the top level, and for one whose parent is not in the tree yet.
    pub fn parent(&self, node: Node) -> Option<Node> {
        let level = node.level + 1;
        let index = node.index / self.fan(level)?;
        (index < *self.widths.get(level)?).then_some(Node { level, index })
    }

    /// The children of a node of this tree, in the order of execution.
    pub fn children(&self, node: Node) -> impl Iterator<Item = Node> + use<> {
        let (level, fan) = (
            node.level.saturating_sub(1),
            self.fan(node.level).unwrap_or(0),
        );
        let indices = node.index * fan..self.widths[level].min((node.index + 1) * fan);
        indices.map(move |index| Node { level, index })
    }

    /// The most children of a node in `level`.
    fn fan(&self, level: usize) -> Option<usize> {
        match level {
            0 => None,
            LEAF => Some(self.arity?.leaf),
            _ => Some(self.arity?.internal),
        }
    }
}
