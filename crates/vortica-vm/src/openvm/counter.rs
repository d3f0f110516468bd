//! Counts the rows of a segment while OpenVM's metered handlers execute it.

use openvm_circuit::{
    arch::{
        ADDR_SPACE_OFFSET, BOUNDARY_AIR_ID, MERKLE_AIR_ID, MemoryConfig, VmExecState,
        execution_mode::{ExecutionCtxTrait, MeteredExecutionCtxTrait},
        instructions::riscv::{RV32_NUM_REGISTERS, RV32_REGISTER_AS, RV32_REGISTER_NUM_LIMBS},
    },
    system::memory::{CHUNK, dimensions::MemoryDimensions, online::GuestMemory},
};
use rustc_hash::{FxHashMap, FxHashSet};

/// A block is the subtree of this height in memory's Merkle tree. A `u64` has a bit for each of its leaves.
pub(super) const BLOCK_HEIGHT: usize = 6;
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
    dimensions: MemoryDimensions,
    charge: Charge,
    /// The rows of an empty segment, by AIR.
    fixed: Vec<u32>,
    /// The rows of this segment so far. Those of memory are counted at the end of each interval.
    rows: Vec<u32>,
    /// The rows of this segment before the latest interval.
    before: Vec<u32>,
    /// For every block up to the last address space with cells, the leaves that the interval under way has touched, and the blocks that have any.
    fresh: Vec<u64>,
    fresh_blocks: Vec<u32>,
    /// The blocks that the latest whole interval has touched, with their leaves.
    latest: Vec<(u32, u64)>,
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
    pub fn new(memory: &MemoryConfig, fixed: Vec<u32>, charge: Charge) -> Self {
        let dimensions = memory.memory_dimensions();
        let last_space = (memory.addr_spaces.iter()).rposition(|space| space.num_cells > 0);
        let leaves = last_space.unwrap_or(0) << dimensions.address_height;
        Self {
            fresh: vec![0; leaves.div_ceil(1 << BLOCK_HEIGHT)],
            dimensions,
            charge,
            rows: fixed.clone(),
            before: fixed.clone(),
            fixed,
            fresh_blocks: Vec::new(),
            latest: Vec::new(),
            tree: TouchedTree::default(),
        }
    }

    /// The segment's rows by AIR, up to the end of the latest interval.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The segment's rows by AIR, up to the start of the latest interval.
    pub fn rows_before(&self) -> &[u32] {
        &self.before
    }

    /// The blocks that it has touched.
    pub fn latest_blocks(&self) -> impl Iterator<Item = u32> {
        self.latest.iter().map(|(block, _)| *block)
    }

    pub fn begin_interval(&mut self) {
        self.before.copy_from_slice(&self.rows);
    }

    pub fn end_interval(&mut self) {
        let blocks = self.fresh_blocks.drain(..);
        let leaves = blocks.map(|block| (block, std::mem::take(&mut self.fresh[block as usize])));
        self.latest.clear();
        self.latest.extend(leaves);
        let registers = self.dimensions.label_to_index((RV32_REGISTER_AS, 0)) >> BLOCK_HEIGHT;
        self.latest.push((registers as u32, REGISTER_LEAVES));
        self.count_memory();
    }

    /// Begins a segment after the latest interval.
    pub fn cut_after(&mut self) {
        self.rows.copy_from_slice(&self.fixed);
        self.tree = TouchedTree::default();
    }

    /// Begins a segment with the latest interval.
    pub fn cut_before(&mut self) {
        for ((rows, before), fixed) in self.rows.iter_mut().zip(&self.before).zip(&self.fixed) {
            *rows = *rows - before + fixed;
        }
        self.tree = TouchedTree::default();
        self.count_memory();
    }

    /// Each touched node has an initial and a final row, and each row one compression at most.
    fn count_memory(&mut self) {
        let above = (self.dimensions.overall_height()).saturating_sub(BLOCK_HEIGHT);
        (self.latest.iter()).for_each(|&(block, leaves)| self.tree.add(above, block, leaves));
        let (tree, blocks) = (&self.tree, self.tree.blocks.len() as u32);
        let (leaves, nodes) = match self.charge {
            Charge::Leaves => (tree.leaves, tree.lower + tree.upper.len() as u32),
            Charge::Blocks => (blocks * u64::BITS, blocks * (u64::BITS - 1 + above as u32)),
        };
        let poseidon2 = self.rows.len() - 2;
        self.rows[BOUNDARY_AIR_ID] = 2 * leaves;
        self.rows[MERKLE_AIR_ID] = 2 * nodes;
        self.rows[poseidon2] = 2 * (leaves + nodes);
    }

    #[inline(always)]
    fn touch(&mut self, leaf: u64) {
        let block = leaf >> BLOCK_HEIGHT;
        // An access outside memory fails by itself.
        if let Some(leaves) = self.fresh.get_mut(block as usize) {
            let was_untouched = *leaves == 0;
            *leaves |= 1 << (leaf % u64::from(u64::BITS));
            if was_untouched {
                self.add_fresh(block as u32);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn add_fresh(&mut self, block: u32) {
        self.fresh_blocks.push(block);
    }
}

impl TouchedTree {
    /// Adds the `leaves` of a `block`, over which the tree has so many levels.
    fn add(&mut self, levels: usize, block: u32, leaves: u64) {
        let known = self.blocks.entry(block).or_default();
        let (old, new) = (*known, *known | leaves);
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

impl ExecutionCtxTrait for RowCounter {
    #[inline(always)]
    fn on_memory_operation(&mut self, space: u32, cell: u32, cells: u32) {
        if space == RV32_REGISTER_AS {
            return;
        }
        let base =
            u64::from(space.wrapping_sub(ADDR_SPACE_OFFSET)) << self.dimensions.address_height;
        let leaf = |cell: u64| base + cell / CHUNK as u64;
        let (first, end) = (u64::from(cell), u64::from(cell) + u64::from(cells.max(1)));
        self.touch(leaf(first));
        (leaf(first) + 1..=leaf(end - 1)).for_each(|leaf| self.touch(leaf));
    }

    /// Only OpenVM's own loop asks this.
    fn should_suspend<F>(_: &mut VmExecState<F, GuestMemory, Self>) -> bool {
        false
    }
}

impl MeteredExecutionCtxTrait for RowCounter {
    #[inline(always)]
    fn on_height_change(&mut self, air: usize, rows: u32) {
        self.rows[air] = self.rows[air].saturating_add(rows);
    }
}
