//! Counts the rows of a segment from what the metered execution reports after each interval.

use std::sync::Arc;

use openvm_circuit::{
    arch::instructions::riscv::{RV32_NUM_REGISTERS, RV32_REGISTER_AS, RV32_REGISTER_NUM_LIMBS},
    system::memory::{CHUNK, dimensions::MemoryDimensions},
};
use rustc_hash::{FxHashMap, FxHashSet};
use vortica_executor::{Space, Table, Unsupported};

use crate::{F, Layout};

/// A block is the subtree of this height in memory's Merkle tree. A `u64` has a bit for each of its leaves.
const BLOCK_HEIGHT: usize = 6;
const REGISTER_LEAVES: u64 = (1 << (RV32_NUM_REGISTERS * RV32_REGISTER_NUM_LIMBS / CHUNK)) - 1;

/// What a segment is charged for the memory that it touches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charge {
    /// The rows that its leaves and their paths really have.
    Leaves,
    /// As OpenVM does: each touched block in full, with a path of its own.
    Blocks,
}

pub(super) struct RowCounter {
    layout: Arc<Layout>,
    dimensions: MemoryDimensions,
    charge: Charge,
    /// The rows of an empty segment, by AIR.
    fixed: Vec<u32>,
    /// The rows of this segment so far. Those of memory are counted at the end of each interval.
    rows: Vec<u32>,
    /// The rows of this segment before the latest interval.
    before: Vec<u32>,
    /// For every block up to the accumulators, the leaves that the interval under way has touched.
    fresh: Table<u64>,
    /// The blocks that have any such leaf.
    fresh_blocks: Vec<u32>,
    tree: TouchedTree,
}

/// The nodes that a segment has touched.
#[derive(Default)]
struct TouchedTree {
    blocks: FxHashMap<u32, u64>,
    /// The touched nodes above the blocks. The root is number 1, and the children of n are 2n and 2n + 1.
    upper: FxHashSet<u64>,
    leaves: u32,
    /// The touched nodes within the blocks, besides the leaves.
    lower: u32,
}

impl RowCounter {
    /// `fixed` has the heights of the traces that do not grow, and zeros for the others.
    pub fn new(layout: Arc<Layout>, fixed: Vec<u32>, charge: Charge) -> Result<Self, Unsupported> {
        let dimensions = layout.system.memory_config.memory_dimensions();
        let leaves = (Space::Accumulators as usize) << dimensions.address_height;
        Ok(Self {
            fresh: Table::new(leaves.div_ceil(1 << BLOCK_HEIGHT))?,
            layout,
            dimensions,
            charge,
            rows: fixed.clone(),
            before: fixed.clone(),
            fixed,
            fresh_blocks: Vec::new(),
            tree: TouchedTree::default(),
        })
    }

    /// The segment's rows by AIR, up to the end of the latest interval.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The segment's rows by AIR, up to the start of the latest interval.
    pub fn rows_before(&self) -> &[u32] {
        &self.before
    }

    pub fn begin_interval(&mut self) {
        self.before.copy_from_slice(&self.rows);
    }

    pub fn add_rows(&mut self, air: usize, rows: u32) {
        self.rows[air] = self.rows[air].saturating_add(rows);
    }

    /// Counts the leaf that has the byte at `address`, at the end of the interval.
    #[inline(always)]
    pub fn touch(&mut self, space: Space, address: u32) {
        let cell = match space {
            Space::Accumulators => address / size_of::<F>() as u32,
            _ => address,
        };
        let leaf = self
            .dimensions
            .label_to_index((space as u32, cell / CHUNK as u32));
        let block = leaf >> BLOCK_HEIGHT;
        let leaves = &mut self.fresh[block as usize];
        if *leaves == 0 {
            self.fresh_blocks.push(block as u32);
        }
        *leaves |= 1 << (leaf % u64::from(u64::BITS));
    }

    pub fn begin_segment(&mut self) {
        self.rows.copy_from_slice(&self.fixed);
        self.tree = TouchedTree::default();
    }

    /// Each touched node has an initial and a final row, and each row one compression at most.
    pub fn end_interval(&mut self) {
        let above = self
            .dimensions
            .overall_height()
            .saturating_sub(BLOCK_HEIGHT);
        for block in self.fresh_blocks.drain(..) {
            let leaves = std::mem::take(&mut self.fresh[block as usize]);
            self.tree.add(above, block, leaves);
        }
        let registers = self.dimensions.label_to_index((RV32_REGISTER_AS, 0)) >> BLOCK_HEIGHT;
        self.tree.add(above, registers as u32, REGISTER_LEAVES);
        let tree = &self.tree;
        let blocks = self.tree.blocks.len() as u32;
        let (leaves, nodes) = match self.charge {
            Charge::Leaves => (tree.leaves, tree.lower + tree.upper.len() as u32),
            Charge::Blocks => (blocks * u64::BITS, blocks * (u64::BITS - 1 + above as u32)),
        };
        self.rows[self.layout.boundary_air] = 2 * leaves;
        self.rows[self.layout.merkle_air] = 2 * nodes;
        self.rows[self.layout.poseidon2_air] = 2 * (leaves + nodes);
    }
}

impl TouchedTree {
    /// Adds the `leaves` of a `block`, over which the tree has so many levels.
    fn add(&mut self, levels: usize, block: u32, leaves: u64) {
        let known = self.blocks.entry(block).or_default();
        let old = *known;
        let new = *known | leaves;
        if old == new {
            return;
        }
        *known = new;
        self.leaves += new.count_ones() - old.count_ones();
        self.lower += nodes_over(new) - nodes_over(old);
        let mut node = (1 << levels | u64::from(block)) / 2;
        while old == 0 && node > 0 && self.upper.insert(node) {
            node /= 2;
        }
    }
}

/// The nodes of a block that are above any of these `leaves`.
fn nodes_over(mut leaves: u64) -> u32 {
    let heights = (0..BLOCK_HEIGHT).map(|below| {
        // The bit of a node's first leaf now stands for the node.
        leaves |= leaves >> (1 << below);
        let firsts = u64::MAX / (u64::MAX >> (64 - (2 << below)));
        (leaves & firsts).count_ones()
    });
    heights.sum()
}
