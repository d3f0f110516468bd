//! Which pages the device hashes for a segment, and which of their nodes have rows.

use std::{iter::zip, ops::RangeInclusive, sync::Arc};

use bytemuck::Zeroable;
use itertools::Itertools;
use openvm_circuit::{
    arch::{
        ADDR_SPACE_OFFSET, AddressSpaceHostLayout, DEFAULT_BLOCK_SIZE, MemoryCellType, MemoryConfig,
    },
    system::memory::{CHUNK, TimestampedValues},
};
use openvm_stark_backend::p3_field::PrimeField32;
use openvm_stark_sdk::config::baby_bear_poseidon2::F;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use vortica::kernels::to_montgomery;
use vortica_device::{Error, Result, SharedStruct, shared_struct};

use super::{NONE, PAGE_HEIGHT, Page, PageId, Words};

const ZERO_PAGE: &Page = &[0; size_of::<Page>()];

/// The words that have a bit for each node of a page.
const NODE_WORDS: usize = 2 << PAGE_HEIGHT >> 5;

/// A block of cells by its address space and its first cell, with its last access.
type Block = ((u32, u32), TimestampedValues<F, DEFAULT_BLOCK_SIZE>);

shared_struct! {
    /// One version of one page, for one block of threads.
    pub(super) struct PageJob {
        /// The number of its root among the nodes of that height.
        pub position: u64,
        pub height: u32,
        pub cell_bytes: u32,
        /// Whether cells are field elements in Montgomery form, and not integers.
        pub montgomery: u32,
        /// The page's place among the uploaded pages.
        pub slot: u32,
        /// Where its root goes.
        pub digest: u32,
        /// The index of the page's `TouchedPage`, or `NONE`.
        pub touched: u32,
        pub is_final: u32,
        pub padding: u32,
    }

    pub(super) struct TouchedPage {
        /// A bit for each node over a touched leaf. The root is bit 1, and the children of n are 2n and 2n + 1.
        pub nodes: [u32; NODE_WORDS],
        /// By height, the number of its first pair of rows: in the boundary trace for the leaves, and in the
        /// Merkle trace above.
        pub first_pair: [u32; PAGE_HEIGHT + 1],
    }
}

pub(super) fn definitions() -> String {
    PageJob::cpp_definition() + &TouchedPage::cpp_definition()
}

/// A page as a node of the tree.
pub(super) struct Subtree {
    /// The number of its first leaf in the whole tree.
    pub first_leaf: u64,
    pub height: usize,
    pub root: Roots,
}

/// The indices of a node's digests. It has a final one if it is touched.
#[derive(Clone, Copy)]
pub(super) struct Roots {
    pub initial: u32,
    pub last: Option<u32>,
}

#[derive(Default)]
pub(super) struct Pages {
    /// The digests that are known, and room for the rest.
    pub digests: Vec<Words>,
    pub subtrees: Vec<Subtree>,
    /// The digest of each initial page.
    pub initial_roots: Vec<u32>,
    pub jobs: Vec<PageJob>,
    /// Until `Top::plan`, their pairs of Merkle rows are counted within each height.
    pub touched: Vec<TouchedPage>,
    /// The touched nodes of each height.
    pub pairs: [u32; PAGE_HEIGHT + 1],
    /// The contents of the pages to upload.
    pub words: Vec<u32>,
    /// For each touched leaf, the last access to each of its halves.
    pub timestamps: Vec<[u32; 2]>,
}

impl Pages {
    /// `empty` has the roots of empty subtrees, which become the first digests.
    pub fn plan(
        config: &MemoryConfig,
        empty: Vec<Words>,
        initial: &[(PageId, &Arc<Page>)],
        touched: &[Block],
        known: &FxHashMap<PageId, (Arc<Page>, Words)>,
    ) -> Result<Self> {
        let mut pages = Self {
            digests: empty,
            ..Self::default()
        };
        let mut touched = by_page(config, touched)?;
        if touched.is_empty() {
            // The Merkle AIR needs a path down from the root, even with no leaf at its end.
            touched.push(((ADDR_SPACE_OFFSET, 0), &[]));
        }
        let all = initial
            .iter()
            .merge_join_by(touched, |page, blocks| page.0.cmp(&blocks.0));
        let all: Vec<_> = all
            .collect_vec()
            .into_par_iter()
            .map(|pair| {
                let id = pair.as_ref().map_any(|it| it.0, |it| it.0).into_left();
                let job = job(config, id)?;
                let (page, blocks) = pair.map_any(|it| it.1, |it| it.1).left_and_right();
                let before = page.map_or(ZERO_PAGE, |it| it);
                Ok((
                    id,
                    job,
                    page,
                    blocks.map(|it| Accesses::new(job, before, it)),
                ))
            })
            .collect::<Result<_>>()?;
        // Growing these would copy them, and touch twice the memory.
        let accessed = || all.iter().flat_map(|it| &it.3);
        let versions = all.len() + accessed().count();
        pages.words.reserve(versions * size_of::<Page>() / 4);
        let leaves = accessed().map(|it| it.timestamps.len()).sum();
        pages.timestamps.reserve(leaves);

        for (id, job, page, accesses) in all {
            let before = page.map_or(ZERO_PAGE, |it| it);
            let root = match accesses {
                Some(accesses) => pages.add_touched(job, before, &accesses),
                None => {
                    let is_same = |old| page.is_some_and(|it| Arc::ptr_eq(old, it));
                    let root = known.get(&id).filter(|(old, _)| is_same(old));
                    pages.add_untouched(job, before, root.map(|(_, root)| *root))
                }
            };
            pages.initial_roots.extend(page.and(Some(root.initial)));
            pages.subtrees.push(Subtree {
                first_leaf: job.position << job.height,
                height: job.height as usize,
                root,
            });
        }
        Ok(pages)
    }

    pub fn new_digest(&mut self, value: Words) -> u32 {
        self.digests.push(value);
        self.digests.len() as u32 - 1
    }

    fn add_job(&mut self, job: PageJob, page: &Page) -> u32 {
        let slot = (size_of_val(&self.words[..]) / size_of::<Page>()) as u32;
        let words = page.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
        self.words.extend(words);
        let digest = self.new_digest(Words::default());
        self.jobs.push(PageJob {
            slot,
            digest,
            ..job
        });
        digest
    }

    fn add_untouched(&mut self, job: PageJob, page: &Page, root: Option<Words>) -> Roots {
        let initial = match root {
            Some(root) => self.new_digest(root),
            None => self.add_job(job, page),
        };
        Roots {
            initial,
            last: None,
        }
    }

    fn add_touched(&mut self, mut job: PageJob, page: &Page, accesses: &Accesses) -> Roots {
        job.touched = self.touched.len() as u32;
        self.touched.push(TouchedPage {
            nodes: accesses.nodes,
            first_pair: self.pairs,
        });
        zip(&mut self.pairs, accesses.pairs).for_each(|(all, own)| *all += own);
        self.timestamps.extend_from_slice(&accesses.timestamps);
        Roots {
            initial: self.add_job(job, page),
            last: Some(self.add_job(PageJob { is_final: 1, ..job }, &accesses.last)),
        }
    }
}

/// What a segment's accesses do to one page.
struct Accesses {
    /// As in [`TouchedPage`], and how many of those nodes each height has.
    nodes: [u32; NODE_WORDS],
    pairs: [u32; PAGE_HEIGHT + 1],
    /// As in [`Pages`].
    timestamps: Vec<[u32; 2]>,
    /// The page at the segment's end.
    last: Box<Page>,
}

impl Accesses {
    fn new(job: PageJob, page: &Page, blocks: &[Block]) -> Self {
        let mut own = Self {
            nodes: [0; NODE_WORDS],
            pairs: [0; PAGE_HEIGHT + 1],
            timestamps: Vec::with_capacity(blocks.len() / 2 + 1),
            last: Box::new(*page),
        };
        let height = job.height as usize;
        let bytes = job.cell_bytes as usize;
        if blocks.is_empty() {
            own.touch(0, 1..=height);
        }
        for ((_, cell), access) in blocks {
            let cell = *cell as usize & ((CHUNK << height) - 1);
            own.touch(cell / CHUNK, 0..=height);
            if own.pairs[0] as usize > own.timestamps.len() {
                own.timestamps.push([0; 2]);
            }
            let times = own.timestamps.last_mut().expect("the leaf is touched");
            times[cell % CHUNK / DEFAULT_BLOCK_SIZE] = access.timestamp;
            let words = access.values.map(|value| match job.montgomery {
                0 => value.as_canonical_u32(),
                _ => to_montgomery(value),
            });
            let cells = &mut own.last[cell * bytes..];
            if bytes == 1 {
                cells[..DEFAULT_BLOCK_SIZE].copy_from_slice(&words.map(|it| it as u8));
                continue;
            }
            for (word, to) in zip(words, cells.chunks_mut(bytes)) {
                to.copy_from_slice(&word.to_le_bytes()[..bytes]);
            }
        }
        own
    }

    /// Marks the nodes over `leaf` on these `levels`, the last of which has the page's root.
    fn touch(&mut self, leaf: usize, levels: RangeInclusive<usize>) {
        let leaf = 1 << levels.end() | leaf;
        for level in levels {
            let node = leaf >> level;
            let (word, bit) = (&mut self.nodes[node / 32], 1 << (node % 32));
            if *word & bit != 0 {
                break;
            }
            *word |= bit;
            self.pairs[level] += 1;
        }
    }
}

fn layout(config: &MemoryConfig, space: u32) -> Result<MemoryCellType> {
    let spaces = ADDR_SPACE_OFFSET..ADDR_SPACE_OFFSET + (1 << config.addr_space_height);
    let layout = config.addr_spaces.get(space as usize).map(|it| it.layout);
    layout
        .filter(|it| spaces.contains(&space) && matches!(it.size(), 1 | 2 | 4))
        .ok_or_else(|| Error::Misuse(format!("the config's memory has no address space {space}")))
}

/// `touched` is in the order of its addresses.
fn by_page<'a>(
    config: &MemoryConfig,
    mut touched: &'a [Block],
) -> Result<Vec<(PageId, &'a [Block])>> {
    let mut pages = Vec::new();
    while let Some(&((space, cell), _)) = touched.first() {
        let cells = (size_of::<Page>() / layout(config, space)?.size()) as u32;
        let id = (space, cell / cells);
        let count = touched.partition_point(|((space, cell), _)| (*space, cell / cells) <= id);
        let (blocks, rest) = touched.split_at(count);
        pages.push((id, blocks));
        touched = rest;
    }
    Ok(pages)
}

/// The job for an untouched version of a page, without its slot and its digest.
fn job(config: &MemoryConfig, (space, index): PageId) -> Result<PageJob> {
    let layout = layout(config, space)?;
    let dimensions = config.memory_dimensions();
    let height = (PAGE_HEIGHT - layout.size().ilog2() as usize).min(dimensions.address_height);
    let pages = 1u64 << (dimensions.address_height - height);
    if u64::from(index) >= pages {
        return Err(Error::Misuse(format!(
            "page {index} of address space {space} is outside the config's memory"
        )));
    }
    Ok(PageJob {
        position: u64::from(space - ADDR_SPACE_OFFSET) * pages + u64::from(index),
        height: height as u32,
        cell_bytes: layout.size() as u32,
        montgomery: matches!(layout, MemoryCellType::F { .. }).into(),
        touched: NONE,
        ..PageJob::zeroed()
    })
}
