//! An aggregation tree that grows from the left, as a part of a [`Plan`](crate::Plan).

use std::mem;

use crate::JobId;

/// The least height of a whole tree: leaves, one layer over those, and two nodes of one child each.
const LEAST_HEIGHT: usize = 4;

/// Until its last proof, the tree has only nodes with a full set of children, since those are in the tree of any
/// longer run. Then it gets the nodes at its right edge: more layers until one proof is left, and until the last two
/// have one child each. A proof's size follows from the two nodes under it, so the result is then as small as that
/// of the shortest run.
#[derive(Clone, Debug)]
pub struct Tree {
    leaf_children: usize,
    other_children: usize,
    is_wrapped: bool,
    /// The layers from the proofs that were pushed upwards.
    layers: Vec<Layer>,
}

#[derive(Clone, Debug, Default)]
struct Layer {
    width: usize,
    without_parent: Vec<JobId>,
}

impl Tree {
    /// An empty tree, whose leaves and other nodes have up to so many children.
    pub fn new(leaf_children: usize, other_children: usize) -> Self {
        Self {
            leaf_children,
            other_children,
            is_wrapped: true,
            layers: Vec::new(),
        }
    }

    /// This tree, but ending at the first node above its two lowest layers that is alone in its own. It is for a plan that
    /// joins it with another.
    pub fn unwrapped(self) -> Self {
        Self {
            is_wrapped: false,
            ..self
        }
    }

    /// Whether the last node of this `height` is the root.
    fn ends_at(&self, height: usize) -> bool {
        if self.is_wrapped {
            height >= LEAST_HEIGHT && self.layers[height - 2].width == 1
        } else {
            height >= LEAST_HEIGHT - 1 && height == self.layers.len()
        }
    }

    /// Adds the next `proof`, and returns the root after the last. `add_node` plans each new node from its height,
    /// which is 1 for a leaf, and its children.
    pub fn push(
        &mut self,
        mut proof: JobId,
        is_last: bool,
        mut add_node: impl FnMut(usize, Vec<JobId>) -> JobId,
    ) -> Option<JobId> {
        let mut height = 0;
        loop {
            if is_last && self.ends_at(height) {
                return Some(proof);
            }
            if height == self.layers.len() {
                self.layers.push(Layer::default());
            }
            let full = match height {
                0 => self.leaf_children,
                _ => self.other_children,
            };
            let layer = &mut self.layers[height];
            layer.width += 1;
            layer.without_parent.push(proof);
            if !is_last && layer.without_parent.len() < full {
                return None;
            }
            height += 1;
            proof = add_node(height, mem::take(&mut layer.without_parent));
        }
    }
}
