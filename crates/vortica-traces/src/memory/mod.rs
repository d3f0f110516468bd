//! The traces that tie a segment's memory accesses to the Merkle roots before and after it.
//!
//! A leaf is 8 cells. Each leaf that the segment touches has two boundary rows, initial and final, and each
//! node above one has two Merkle rows. Their distinct compressions are the rows of the Poseidon2 trace.
//!
//! Only pages that are touched, or that have changed since this tracer's last segment, are uploaded and
//! hashed. The roots of the others are remembered, and an empty subtree has the known hash of its height.

mod pages;
mod top;

use std::{mem::offset_of, sync::Arc};

use openvm_circuit::{
    arch::{
        MemoryConfig,
        hasher::{Hasher, poseidon2::vm_poseidon2_hasher},
    },
    system::{
        TouchedMemory,
        memory::{CHUNK, merkle::MemoryMerkleCols, persistent::PersistentBoundaryCols},
    },
};
use openvm_stark_backend::p3_field::PrimeCharacteristicRing;
use openvm_stark_sdk::config::baby_bear_poseidon2::{Digest, F};
use rustc_hash::FxHashMap;
use vortica::kernels::{self, from_montgomery, to_montgomery};
use vortica_device::{Device, Grid, Module, Ptr, SharedStruct, Source, shared_struct};

use self::{
    pages::{PageJob, Pages, TouchedPage},
    top::{Top, TopNode},
};
use crate::{
    context::{self, Columns, Context, Trace},
    poseidon2::{Inputs, Poseidon2Tracer},
};

/// The address space of a page, and its number there.
pub type PageId = (u32, u32);
/// Guest memory, in the host's layout.
pub type Page = [u8; 4096];

/// A digest as the device holds it.
type Words = [u32; CHUNK];

/// Stands for no row, or for no index.
const NONE: u32 = u32::MAX;
/// The height of a page of bytes. Pages of wider cells are lower.
const PAGE_HEIGHT: usize = 9;
/// The threads that hash one page, or the top of the tree.
const TREE_THREADS: u32 = 256;

shared_struct! {
    struct TreeTraces {
        pub boundary: Columns,
        pub merkle: Columns,
        /// The roots of empty subtrees and of pages, and the nodes above them.
        pub digests: Ptr<Words>,
        pub address_height: u32,
        pub overall_height: u32,
    }

    struct HashPages {
        pub tree: TreeTraces,
        pub jobs: Ptr<PageJob>,
        pub touched: Ptr<TouchedPage>,
        pub words: Ptr<u32>,
        pub timestamps: Ptr<[u32; 2]>,
    }

    struct HashTop {
        pub tree: TreeTraces,
        pub nodes: Ptr<TopNode>,
        /// Where the nodes of each height end.
        pub ends: Ptr<u32>,
    }
}

pub(crate) fn source() -> Result<Source, vortica::Error> {
    let text = [
        kernels::poseidon2_prelude()?,
        context::prelude(),
        format!("constexpr u32 NONE = {NONE}u, PAGE_HEIGHT = {PAGE_HEIGHT};\n"),
        pages::definitions(),
        TopNode::cpp_definition(),
        TreeTraces::cpp_definition(),
        HashPages::cpp_definition(),
        HashTop::cpp_definition(),
        include_str!("tree.cu").into(),
    ];
    Ok(Source {
        name: "memory_traces".into(),
        text: text.concat(),
    })
}

/// What [`MemoryTracer::trace`] makes.
pub struct MemoryTraces {
    /// The trace of `PersistentBoundaryAir`.
    pub boundary: Trace,
    /// The trace of `MemoryMerkleAir`.
    pub merkle: Trace,
    /// The Merkle trace's public values: the roots before and after the segment.
    pub roots: [Digest; 2],
    /// The trace of `Poseidon2PeripheryAir`.
    pub poseidon2: Trace,
    /// The final tree down to the roots of the address spaces, level by level from its root.
    pub top_tree: Vec<Digest>,
}

/// Makes the memory traces of any segments, in any order.
pub struct MemoryTracer {
    module: Module,
    config: MemoryConfig,
    poseidon2: Poseidon2Tracer,
    /// The root of an empty subtree, by its height.
    empty: Vec<Words>,
    /// The pages at the start of the last segment, with their roots.
    known: FxHashMap<PageId, (Arc<Page>, Words)>,
}

impl MemoryTracer {
    /// `poseidon2_width` is the width of the Poseidon2 AIR, which follows from the degree of constraints.
    pub fn new(
        device: &Device,
        config: &MemoryConfig,
        poseidon2_width: usize,
    ) -> Result<Self, vortica::Error> {
        let hasher = vm_poseidon2_hasher::<F>();
        let leaf = hasher.hash(&[F::ZERO; CHUNK]);
        let empty = std::iter::successors(Some(leaf), |it| Some(hasher.compress(it, it)));
        let heights = config.memory_dimensions().overall_height() + 1;
        Ok(Self {
            module: context::load(device, source()?)?,
            config: config.clone(),
            poseidon2: Poseidon2Tracer::new(device, poseidon2_width, 1)?,
            empty: empty
                .take(heights)
                .map(|it| it.map(to_montgomery))
                .collect(),
            known: FxHashMap::default(),
        })
    }

    /// The traces of a segment that starts with the `initial` pages, in the order of their ids, and zeros
    /// elsewhere. `touched` is what OpenVM's execution with records leaves.
    pub fn trace(
        &mut self,
        context: &mut Context,
        initial: &[(PageId, &Arc<Page>)],
        touched: &TouchedMemory<F>,
    ) -> vortica_device::Result<MemoryTraces> {
        let dimensions = self.config.memory_dimensions();
        let mut pages = Pages::plan(
            &self.config,
            self.empty.clone(),
            initial,
            touched,
            &self.known,
        )?;
        let top = Top::plan(dimensions, &mut pages);

        let boundary_width = PersistentBoundaryCols::<F, CHUNK>::width();
        let rows = [2 * pages.timestamps.len(), top.merkle_rows];
        let boundary = context.zeroed_trace(rows[0], boundary_width)?;
        let merkle = context.zeroed_trace(rows[1], MemoryMerkleCols::<F, CHUNK>::width())?;
        let digests = context.upload(&pages.digests)?;
        let tree = TreeTraces {
            boundary: boundary.columns(),
            merkle: merkle.columns(),
            digests: digests.ptr(),
            address_height: dimensions.address_height as u32,
            overall_height: dimensions.overall_height() as u32,
        };
        self.hash(context, tree, &pages, &top)?;
        let values = offset_of!(PersistentBoundaryCols<u8, CHUNK>, values);
        let children = offset_of!(MemoryMerkleCols<u8, CHUNK>, left_child_hash);
        let compressions = [
            Inputs {
                lanes: CHUNK as u32,
                ..Inputs::in_trace(&boundary, values, rows[0], 0)
            },
            Inputs::in_trace(&merkle, children, rows[1], 0),
        ];
        let poseidon2 = self.poseidon2.trace(context, &compressions, 1)?;

        let digests = context.stream.download(&digests)?;
        let known = initial
            .iter()
            .zip(&pages.initial_roots)
            .map(|(&(id, page), &root)| (id, (page.clone(), digests[root as usize])));
        self.known = known.collect();
        let digest = |index: &u32| digests[*index as usize].map(from_montgomery);
        Ok(MemoryTraces {
            boundary,
            merkle,
            roots: top.roots.each_ref().map(digest),
            poseidon2,
            top_tree: top.top_tree.iter().map(digest).collect(),
        })
    }

    fn hash(
        &self,
        context: &mut Context,
        tree: TreeTraces,
        pages: &Pages,
        top: &Top,
    ) -> vortica_device::Result<()> {
        let params = HashPages {
            tree,
            jobs: context.upload(&pages.jobs)?.ptr(),
            touched: context.upload(&pages.touched)?.ptr(),
            words: context.upload(&pages.words)?.ptr(),
            timestamps: context.upload(&pages.timestamps)?.ptr(),
        };
        let grid = |blocks, shared_bytes| Grid {
            blocks,
            threads: TREE_THREADS,
            shared_bytes,
        };
        let page_grid = grid(pages.jobs.len(), size_of::<Words>() << (PAGE_HEIGHT + 1));
        // SAFETY: the plan's rows and indices are below the lengths from which the buffers were sized.
        unsafe { context.launch((&self.module, "hash_pages"), page_grid, &params) }?;
        let params = HashTop {
            tree,
            nodes: context.upload(&top.nodes)?.ptr(),
            ends: context.upload(&top.ends)?.ptr(),
        };
        // SAFETY: as above.
        unsafe { context.launch((&self.module, "hash_top"), grid(1, 0), &params) }
    }
}
