//! The nodes between the pages and the root, and the order of the Merkle trace.

use openvm_circuit::system::memory::dimensions::MemoryDimensions;
use vortica_device::shared_struct;

use super::{
    NONE, Words,
    pages::{Pages, Roots, Subtree},
};

shared_struct! {
    /// One version of a node that is not empty.
    pub(super) struct TopNode {
        /// The node's number among those of its height.
        pub position: u64,
        /// The indices of its children's digests, and of its own.
        pub children: [u32; 2],
        pub digest: u32,
        /// The node's row in the Merkle trace, or `NONE`. Odd rows are final.
        pub row: u32,
        /// Whether each child is touched.
        pub touched: [u32; 2],
    }
}

pub(super) struct Top {
    /// The nodes to hash, from the lowest to the root.
    pub nodes: Vec<TopNode>,
    /// Where those of each height end.
    pub ends: Vec<u32>,
    pub merkle_rows: usize,
    /// The digests of the initial root and of the final one.
    pub roots: [u32; 2],
    /// The final digests down to the roots of the address spaces.
    pub top_tree: Vec<u32>,
}

struct Planner<'a> {
    pages: &'a mut Pages,
    dimensions: MemoryDimensions,
    /// The nodes of each height, whose rows are counted within it, and its touched nodes.
    levels: Vec<(Vec<TopNode>, u32)>,
    top_tree: Vec<u32>,
}

impl Top {
    /// Plans the tree above the `pages`, and gives them their final rows: the AIR wants rows sorted by height, the root's
    /// first.
    pub fn plan(dimensions: MemoryDimensions, pages: &mut Pages) -> Self {
        let height = dimensions.overall_height();
        let pairs = |level| pages.pairs.get(level).copied().filter(|_| level > 0);
        let empty = |node: u32| (height - node.ilog2() as usize) as u32;
        let mut planner = Planner {
            levels: (0..=height)
                .map(|it| (Vec::new(), pairs(it).unwrap_or(0)))
                .collect(),
            top_tree: (1..2 << dimensions.addr_space_height).map(empty).collect(),
            pages,
            dimensions,
        };
        let subtrees = std::mem::take(&mut planner.pages.subtrees);
        let root = planner.visit(height, 0, &subtrees);

        let mut pairs_above = 0;
        for (level, (nodes, pairs)) in planner.levels.iter_mut().enumerate().skip(1).rev() {
            for node in nodes.iter_mut().filter(|it| it.row != NONE) {
                node.row += 2 * pairs_above;
            }
            let firsts = planner.pages.touched.iter_mut();
            firsts
                .filter_map(|it| it.first_pair.get_mut(level))
                .for_each(|it| *it += pairs_above);
            pairs_above += *pairs;
        }
        let mut nodes = Vec::new();
        let mut ends = Vec::new();
        for (level, _) in planner.levels {
            nodes.extend(level);
            ends.push(nodes.len() as u32);
        }
        Self {
            nodes,
            ends,
            merkle_rows: 2 * pairs_above as usize,
            roots: [root.initial, root.latest()],
            top_tree: planner.top_tree,
        }
    }
}

impl Roots {
    fn latest(self) -> u32 {
        self.last.unwrap_or(self.initial)
    }
}

impl Planner<'_> {
    /// Plans the node at `position` of this `height`, under which are the pages `below`.
    fn visit(&mut self, height: usize, position: u64, below: &[Subtree]) -> Roots {
        let roots = match below {
            // The first digests are those of empty subtrees.
            [] => Roots {
                initial: height as u32,
                last: None,
            },
            [page] if page.height == height => page.root,
            _ => {
                let middle = (2 * position + 1) << (height - 1);
                let (left, right) =
                    below.split_at(below.partition_point(|it| it.first_leaf < middle));
                let left = self.visit(height - 1, 2 * position, left);
                let right = self.visit(height - 1, 2 * position + 1, right);
                self.join(height, position, [left, right])
            }
        };
        if height >= self.dimensions.address_height {
            let above = (1 << (self.dimensions.overall_height() - height)) - 1;
            self.top_tree[above + position as usize] = roots.latest();
        }
        roots
    }

    fn join(&mut self, height: usize, position: u64, children: [Roots; 2]) -> Roots {
        let (nodes, pairs) = &mut self.levels[height];
        let touched = children.map(|it| u32::from(it.last.is_some()));
        let row = (touched != [0, 0]).then_some(2 * *pairs);
        *pairs += u32::from(row.is_some());
        let mut add = |children, row| {
            let digest = self.pages.new_digest(Words::default());
            nodes.push(TopNode {
                position,
                children,
                digest,
                row,
                touched,
            });
            digest
        };
        Roots {
            initial: add(children.map(|it| it.initial), row.unwrap_or(NONE)),
            last: row.map(|row| add(children.map(Roots::latest), row + 1)),
        }
    }
}
