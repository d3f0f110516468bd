//! The stacked commitment: a Merkle tree over the Reed-Solomon codewords of the stacked columns.

mod open;

pub(crate) use open::{Openings, UNIT as OPEN_UNIT};
use openvm_stark_backend::{SystemParams, prover::MatrixDimensions};
use vortica_device::{Arena, Buffer};

use crate::{
    Hash, Matrix, Options, Result,
    hash::{Digest, Tree},
    ntt::{Columns, Encoded},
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
    /// The codeword, or `None` if it was dropped to save memory.
    codeword: Option<Encoded>,
}

/// The memory that a commitment is made in.
pub(crate) struct Buffers {
    pub tree: Tree,
    codeword: Encoded,
}

impl Buffers {
    /// What must last until the commitment is opened stays taken from `arena`. Also returns the
    /// most of the arena that is in use meanwhile.
    pub(crate) fn carve(
        arena: &mut Arena,
        width: usize,
        params: &SystemParams,
        options: &Options,
    ) -> Result<(Self, usize)> {
        let log_height = params.log_stacked_height() + params.log_blowup;
        let tree = Tree::carve(arena, log_height - params.k_whir())?;
        let mut scratch = arena.clone();
        let codeword = Encoded::carve(&mut scratch, width, log_height)?;
        let peak = scratch.used();
        if options.keep_codeword {
            *arena = scratch;
        }
        Ok((Self { tree, codeword }, peak))
    }

    /// Memory of its own, for a commitment that outlives a proof.
    pub(crate) fn allocate(session: &Session, width: usize) -> Result<Self> {
        let device = &session.runtime.device;
        let params = &session.params;
        let log_height = params.log_stacked_height() + params.log_blowup;
        let log_leaves = log_height - params.k_whir();
        Ok(Self {
            tree: Tree {
                nodes: device.alloc(Tree::nodes(log_leaves))?,
                log_leaves,
            },
            codeword: Encoded {
                cells: device.alloc(Encoded::words(width, log_height))?,
                width,
                log_height,
            },
        })
    }
}

/// Commits to `matrices`, which come tallest first.
pub(crate) fn commit<H: Hash>(
    session: &Session,
    buffers: Buffers,
    matrices: Vec<Matrix>,
) -> Result<(Digest<H>, Committed)> {
    let Buffers { tree, codeword } = buffers;
    codeword.encode(session, &columns(session, &matrices)?)?;
    tree.build::<H>(session, &codeword)?;
    let root = tree.root::<H>(session)?;
    let committed = Committed {
        matrices,
        width: codeword.width,
        code: code(&session.params),
        tree,
        codeword: session.options.keep_codeword.then_some(codeword),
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
        self.codeword.is_some()
    }

    /// Gathers the leaves at `indices`. A dropped codeword is recomputed in `scratch`, as many
    /// columns at a time as that holds.
    pub(crate) fn open(
        &self,
        session: &Session,
        indices: &Buffer<u32>,
        openings: &Openings,
        scratch: &Encoded,
    ) -> Result<()> {
        openings.gather_paths(session, indices, &self.tree)?;
        if let Some(codeword) = &self.codeword {
            return openings.gather_rows(session, indices, codeword, 0);
        }
        let mut columns = columns(session, &self.matrices)?;
        while columns.first < self.width {
            let batch = Encoded {
                width: scratch.width.min(self.width - columns.first),
                ..scratch.clone()
            };
            batch.encode(session, &columns)?;
            openings.gather_rows(session, indices, &batch, columns.first)?;
            columns.first += batch.width;
        }
        Ok(())
    }
}
