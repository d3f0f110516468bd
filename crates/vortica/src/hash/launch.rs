//! Launches of `merkle.cu` and `merkle_fp64.cu`.

use bytemuck::Zeroable;
use openvm_stark_backend::p3_field::{PrimeCharacteristicRing, PrimeField32};
use vortica_device::{Arena, Buffer, Grid, Ptr, shared_struct};

use super::{Digest, Hash};
use crate::{
    Result,
    field::{F, Fp},
    ntt::{Codeword, Encoded},
    runtime::{Session, WARP, definitions},
};

pub(super) const THREADS: usize = 128;
/// Grinding blocks for each multiprocessor. More would overshoot the witness by more.
const GRINDING_BLOCKS: usize = 6;
/// The blocks for each multiprocessor from which there are warps for both the integer and the FP64 units.
const FP64_BLOCKS: usize = 2;
/// The shared memory that every card gives a block.
const SHARED_BYTES: usize = 48 << 10;

/// The state of a transcript, in the form that its hash's kernel reads.
pub(crate) type Sponge = [u32; 31];

shared_struct! {
    /// A digest on the device.
    pub(crate) struct Node {
        pub words: [u32; 8],
    }

    pub(super) struct SpongeLanes {
        pub rate: Ptr<Fp>,
        pub capacity: Ptr<Fp>,
    }

    pub(super) struct HashLeaves {
        pub codeword: Codeword,
        pub sponges: SpongeLanes,
        pub leaves: Ptr<Node>,
        pub log_leaf_rows: u32,
        /// The first leaf of `codeword` in bit-reversed order, in a tree of 2^`log_leaves`.
        pub first_leaf: u32,
        pub log_leaves: u32,
        pub has_doubles: u32,
    }

    pub(super) struct Absorb {
        pub cells: Ptr<Fp>,
        pub stride: u64,
        pub sponges: SpongeLanes,
        pub log_rows: u32,
        pub blocks: u32,
        pub next_width: u32,
        pub resumes: u32,
        pub has_doubles: u64,
    }

    struct HashLevels {
        pub children: Ptr<Node>,
        pub parents: u32,
        pub levels: u32,
    }

    struct Grind {
        pub state: Ptr<u32>,
        pub sponge: Sponge,
        pub bits: u32,
    }
}

pub(super) fn definitions() -> String {
    definitions!(
        Codeword,
        Node,
        SpongeLanes,
        HashLeaves,
        Absorb,
        HashLevels,
        Grind
    )
}

/// A Merkle tree: its levels one after another, from the leaves to the root.
#[derive(Clone)]
pub(crate) struct Tree {
    pub nodes: Buffer<Node>,
    pub log_leaves: usize,
}

impl Tree {
    pub(crate) fn carve(arena: &mut Arena, log_leaves: usize) -> Result<Self> {
        let nodes = arena.take(Self::nodes(log_leaves))?;
        Ok(Self { nodes, log_leaves })
    }

    /// One more than a tree has, which makes its memory a power of two that WHIR can reuse.
    pub(crate) fn nodes(log_leaves: usize) -> usize {
        2 << log_leaves
    }

    /// Hashes the rows of `codeword` into this tree. If it `yields`, it fills whatever another proof's short kernels and round
    /// trips leave of the card.
    pub(crate) fn build<H: Hash>(
        &self,
        session: &Session,
        codeword: &Encoded,
        yields: bool,
    ) -> Result<()> {
        let has_doubles = H::HAS_LANE_KERNELS && has_doubles(session, 1 << self.log_leaves);
        let kernel = if has_doubles && codeword.width > 0 {
            "hash_leaves_with_fp64"
        } else {
            "hash_leaves"
        };
        self.build_with::<H>(session, codeword, kernel, yields)
    }

    /// The same with this `kernel` for the leaves.
    pub(super) fn build_with<H: Hash>(
        &self,
        session: &Session,
        codeword: &Encoded,
        kernel: &str,
        yields: bool,
    ) -> Result<()> {
        let params = HashLeaves {
            codeword: codeword.view(),
            log_leaf_rows: (codeword.log_height - self.log_leaves) as u32,
            ..Zeroable::zeroed()
        };
        self.hash_leaves::<H>(session, params, kernel, yields)?;
        self.hash_levels::<H>(session)
    }

    /// Launches `kernel` with `params`, which lack what follows from this tree.
    pub(super) fn hash_leaves<H: Hash>(
        &self,
        session: &Session,
        mut params: HashLeaves,
        kernel: &str,
        yields: bool,
    ) -> Result<()> {
        let count = 1usize << (params.codeword.log_height - params.log_leaf_rows);
        assert!(params.first_leaf as usize + count <= 1 << self.log_leaves);
        params.leaves = self.nodes.ptr();
        params.log_leaves = self.log_leaves as u32;
        let waiting_bytes = params.log_leaf_rows as usize * size_of::<Node>();
        let threads = if THREADS * waiting_bytes <= SHARED_BYTES {
            THREADS
        } else {
            WARP
        };
        let grid = Grid {
            blocks: count.div_ceil(threads),
            threads: threads as u32,
            shared_bytes: threads * waiting_bytes,
        };
        let kernel = session.runtime.module(H::unit())?.kernel(kernel)?;
        // SAFETY: the kernel reads each row of the codeword, and writes one node for each leaf.
        Ok(unsafe {
            if yields {
                session.stream.launch_yielding(&kernel, grid, &params)
            } else {
                session.stream.launch(&kernel, grid, &params)
            }
        }?)
    }

    /// Hashes the levels above the leaves.
    pub(crate) fn hash_levels<H: Hash>(&self, session: &Session) -> Result<()> {
        let mut remaining = self.log_leaves;
        while remaining > 0 {
            let parents = 1usize << (remaining - 1);
            // A level that leaves multiprocessors idle takes little longer than its launch, so blocks go on above it.
            let levels = if parents <= session.per_multiprocessor(THREADS) {
                remaining.min(1 + THREADS.ilog2() as usize)
            } else {
                1
            };
            let params = HashLevels {
                children: self
                    .nodes
                    .slice(Self::nodes(self.log_leaves) - Self::nodes(remaining)..)
                    .ptr(),
                parents: parents as u32,
                levels: levels as u32,
            };
            let grid = Grid {
                blocks: parents.div_ceil(THREADS),
                threads: THREADS as u32,
                shared_bytes: 0,
            };
            // SAFETY: `children` starts with twice `parents` nodes, and has room for all levels above them.
            unsafe { session.launch(H::unit(), "hash_levels", grid, &params) }?;
            remaining -= levels;
        }
        Ok(())
    }

    /// Waits for the root.
    pub(crate) fn root<H: Hash>(&self, session: &Session) -> Result<Digest<H>> {
        let index = Self::nodes(self.log_leaves) - 2;
        let root = self.nodes.slice(index..=index);
        // Streams share the queues for copies, so a copy that waited there for the whole tree would hold up those of others.
        session.stream.synchronize()?;
        Ok(H::digest(session.stream.download(&root)?[0]))
    }
}

/// Whether half of so many `threads` hash in doubles.
pub(super) fn has_doubles(session: &Session, threads: usize) -> bool {
    session.runtime.device.info().has_fast_fp64
        && threads >= session.per_multiprocessor(FP64_BLOCKS * THREADS)
}

/// The smallest witness of `bits` bits of work on `transcript`.
pub(crate) fn grind<H: Hash>(
    session: &Session,
    transcript: &H::Transcript,
    bits: usize,
) -> Result<F> {
    let state = session.stream.table(&[u32::MAX, 0])?;
    let params = Grind {
        state: state.ptr(),
        sponge: H::sponge(transcript),
        bits: bits as u32,
    };
    let enough = (4usize << bits).div_ceil(THREADS);
    let grid = Grid {
        blocks: enough.min(session.per_multiprocessor(GRINDING_BLOCKS)),
        threads: THREADS as u32,
        shared_bytes: 0,
    };
    // SAFETY: the kernel touches the two words of `state`.
    unsafe { session.launch(H::unit(), "grind", grid, &params) }?;
    match session.stream.download(&state)?[0] {
        witness if witness < F::ORDER_U32 => Ok(F::from_u32(witness)),
        _ => Err(crate::transcript::NO_WITNESS),
    }
}
