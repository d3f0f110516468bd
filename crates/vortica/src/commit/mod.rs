//! The stacked commitment: a Merkle tree over the Reed-Solomon codewords of the stacked columns.

mod open;

pub(crate) use open::{Openings, UNIT as OPEN_UNIT};
use openvm_stark_backend::{SystemParams, prover::MatrixDimensions};
use vortica_device::{Arena, Buffer};

use crate::{
    Hash, Matrix, Options, Result,
    hash::{Digest, RATE, Sponges, Tree},
    ntt::{Columns, Encoded, LOG_TILE, Rows},
    runtime::Session,
    stack::StackView,
};

/// What the prover keeps of a commitment in order to open it.
///
/// As with [`Matrix`], one that could not be transported holds the error.
pub struct Commitment<H: Hash>(
    pub(crate) Result<Committed>,
    pub(crate) std::marker::PhantomData<H>,
);

/// The traces of a commitment, and its tree.
pub(crate) struct Committed {
    /// Tallest first.
    pub matrices: Vec<Matrix>,
    pub width: usize,
    code: [usize; 4],
    pub tree: Tree,
    /// The first columns of the codeword. The others were dropped to save memory.
    kept: Encoded,
}

/// The memory that a commitment is made in.
pub(crate) struct Buffers {
    pub tree: Tree,
    width: usize,
    kept: Encoded,
    scratch: Scratch,
}

/// Where the columns that are not kept are hashed.
enum Scratch {
    None,
    /// The whole codeword, none of which is kept.
    Codeword(Encoded),
    /// The sponges of some cosets, which take a batch of columns at a time.
    Sponges(Sponges),
}

/// Whether a commitment under `params` can hash its codeword in parts, and so keep some of it.
fn has_parts<H: Hash>(params: &SystemParams) -> bool {
    H::HAS_LANE_KERNELS && params.log_stacked_height() >= LOG_TILE
}

impl Buffers {
    /// Takes from `arena` what must last until the commitment is opened, which includes up to `most_kept` of its `width`
    /// columns. [`with_scratch`](Self::with_scratch) has to follow.
    pub(crate) fn carve<H: Hash>(
        arena: &mut Arena,
        width: usize,
        most_kept: usize,
        params: &SystemParams,
    ) -> Result<Self> {
        let log_height = params.log_stacked_height() + params.log_blowup;
        let kept = match most_kept {
            _ if most_kept >= width => width,
            _ if has_parts::<H>(params) => most_kept / RATE * RATE,
            _ => 0,
        };
        Ok(Self {
            tree: Tree::carve(arena, log_height - params.k_whir())?,
            width,
            kept: Encoded::carve(arena, kept, log_height)?,
            scratch: Scratch::None,
        })
    }

    /// Takes from `arena` what is needed only while the commitment is made.
    pub(crate) fn with_scratch<H: Hash>(
        mut self,
        arena: &mut Arena,
        params: &SystemParams,
        options: &Options,
    ) -> Result<Self> {
        let log_height = self.kept.log_height;
        let log_rows = options
            .tuning
            .log_hashed_rows
            .clamp(params.log_stacked_height(), log_height);
        let blocks = options.tuning.hashed_blocks;
        let in_parts = has_parts::<H>(params)
            && self.width > RATE
            && match self.kept.width {
                // Proofs that share a card need the short blocks of the sponges' kernel.
                _ if self.keeps_all() => options.shared_memory.is_some(),
                0 => self.width << log_height > ((blocks + 1) * RATE) << log_rows,
                _ => true,
            };
        self.scratch = if in_parts {
            Scratch::Sponges(Sponges::carve(arena, blocks, log_rows)?)
        } else if self.keeps_all() {
            Scratch::None
        } else {
            Scratch::Codeword(Encoded::carve(arena, self.width, log_height)?)
        };
        Ok(self)
    }

    pub(crate) fn keeps_all(&self) -> bool {
        self.kept.width == self.width
    }

    /// Memory of its own, for a commitment that outlives a proof.
    pub(crate) fn allocate(session: &Session, width: usize) -> Result<Self> {
        let device = &session.runtime.device;
        let params = &session.params;
        let log_height = params.log_stacked_height() + params.log_blowup;
        let log_leaves = log_height - params.k_whir();
        let codeword = |width| -> Result<Encoded> {
            let cells = device.alloc(Encoded::words(width, log_height))?;
            Ok(Encoded {
                cells,
                width,
                log_height,
            })
        };
        let nodes = device.alloc(Tree::nodes(log_leaves))?;
        let (kept, scratch) = if session.options.keep_codeword {
            (codeword(width)?, Scratch::None)
        } else {
            (codeword(0)?, Scratch::Codeword(codeword(width)?))
        };
        Ok(Self {
            tree: Tree { nodes, log_leaves },
            width,
            kept,
            scratch,
        })
    }

    /// Hashes the kept columns and then the others of `columns`, which pass through the `sponges`.
    fn hash_in_parts<H: Hash>(
        &self,
        session: &Session,
        mut columns: Columns,
        sponges: &Sponges,
    ) -> Result<()> {
        let log_height = self.kept.log_height;
        for index in 0..1 << (log_height - sponges.batch.log_height) {
            sponges.absorb::<H>(session, &self.kept, (0, self.width), index, &self.tree)?;
            for first in (self.kept.width..self.width).step_by(sponges.batch.width) {
                let batch = sponges
                    .batch
                    .narrowed(sponges.batch.width.min(self.width - first));
                columns.first = first;
                batch.encode(session, &columns, Rows::Part { index, log_height })?;
                sponges.absorb::<H>(session, &batch, (first, self.width), index, &self.tree)?;
            }
        }
        self.tree.hash_levels::<H>(session)
    }
}

/// Commits to `matrices`, which come tallest first. The host does `meanwhile` while the device hashes.
pub(crate) fn commit<H: Hash>(
    session: &Session,
    buffers: Buffers,
    matrices: Vec<Matrix>,
    meanwhile: impl FnOnce(),
) -> Result<(Digest<H>, Committed)> {
    let columns = columns(session, &matrices)?;
    let at_once = match &buffers.scratch {
        Scratch::Codeword(codeword) => codeword,
        _ => &buffers.kept,
    };
    at_once.encode(session, &columns, Rows::All)?;
    match &buffers.scratch {
        Scratch::Sponges(sponges) => buffers.hash_in_parts::<H>(session, columns, sponges)?,
        _ => buffers.tree.build::<H>(session, at_once, true)?,
    }
    meanwhile();
    let root = buffers.tree.root::<H>(session)?;
    let committed = Committed {
        matrices,
        width: buffers.width,
        code: code(&session.params),
        tree: buffers.tree,
        kept: buffers.kept,
    };
    Ok((root, committed))
}

/// The parameters that a commitment depends on.
fn code(params: &SystemParams) -> [usize; 4] {
    [
        params.l_skip,
        params.n_stack,
        params.log_blowup,
        params.k_whir(),
    ]
}

fn columns(session: &Session, matrices: &[Matrix]) -> Result<Columns> {
    Ok(Columns {
        stack: StackView::of_traces(session, [matrices])?,
        first: 0,
        log_height: session.params.log_stacked_height(),
        l_skip: session.params.l_skip,
    })
}

impl Committed {
    /// Whether this was made under `params`, from matrices of the sizes of `matrices`.
    pub(crate) fn holds(&self, matrices: &[&Matrix], params: &SystemParams) -> bool {
        let size = |matrix: &Matrix| (matrix.height(), matrix.width());
        self.code == code(params)
            && self
                .matrices
                .iter()
                .map(size)
                .eq(matrices.iter().copied().map(size))
    }

    pub(crate) fn has_codeword(&self) -> bool {
        self.kept.width == self.width
    }

    /// Gathers the leaves of the `queries`, which the device has as `indices`. Their dropped columns are recomputed in
    /// `scratch`, as many at a time as that holds.
    pub(crate) fn open(
        &self,
        session: &Session,
        (queries, indices): (&[u32], &Buffer<u32>),
        openings: &Openings,
        scratch: &Encoded,
    ) -> Result<()> {
        openings.gather_paths(session, indices, &self.tree)?;
        openings.gather_rows(session, indices, &self.kept, 0)?;
        if self.has_codeword() {
            return Ok(());
        }
        let mut columns = columns(session, &self.matrices)?;
        for first in (self.kept.width..self.width).step_by(scratch.width) {
            let batch = scratch.narrowed(scratch.width.min(self.width - first));
            columns.first = first;
            batch.encode(session, &columns, Rows::Leaves(queries))?;
            openings.gather_rows(session, indices, &batch, first)?;
        }
        Ok(())
    }
}
