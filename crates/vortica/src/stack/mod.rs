//! The stacked matrix, which is never copied: kernels read the traces through a table of segments.

use openvm_stark_backend::{SystemParams, prover::MatrixDimensions};
use vortica_device::{Buffer, Ptr, shared_struct};

use crate::{
    Matrix, Result,
    field::{Ext, Fp, log2},
    runtime::{File, Session, kernel_file},
};

pub(crate) const STACK_SOURCE: File = kernel_file!("stack/stack.cuh");

shared_struct! {
    /// The cells of the stack from index `first` to the next segment's.
    pub(crate) struct Segment {
        pub first: u64,
        /// Null for padding, which is zero.
        pub cells: Ptr<Fp>,
        /// Each cell is followed by 2^this − 1 zeros.
        pub log_spread: u32,
        /// The cells lie 2^this words apart in memory.
        pub log_step: u32,
    }

    pub(crate) struct StackView {
        pub segments: Ptr<Segment>,
        pub count: u64,
    }
}

/// The size of one matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dimensions {
    pub log_height: usize,
    pub width: usize,
}

impl Dimensions {
    pub(crate) fn of(matrix: &Matrix) -> Self {
        Self {
            log_height: log2(matrix.height()),
            width: matrix.width(),
        }
    }

    /// The cells that the matrix takes in the stack, where no column is shorter than the skip domain.
    pub(crate) fn stacked_cells(&self, params: &SystemParams) -> usize {
        self.width << self.log_height.max(params.l_skip)
    }
}

/// The columns of the stacked matrix of one commitment.
pub(crate) fn stacked_width(matrices: &[Dimensions], params: &SystemParams) -> usize {
    let cells: usize = matrices.iter().map(|m| m.stacked_cells(params)).sum();
    cells.div_ceil(1 << params.log_stacked_height())
}

impl StackView {
    /// The stacked matrices of `commitments`, side by side. Each lists its matrices, tallest first.
    pub(crate) fn of_traces<'a>(
        session: &Session,
        commitments: impl IntoIterator<Item = &'a [Matrix]>,
    ) -> Result<Self> {
        let params = &session.params;
        let mut segments = Vec::new();
        let mut end = 0;
        for matrices in commitments {
            for matrix in matrices {
                let size = Dimensions::of(matrix);
                let log_spread = params.l_skip.saturating_sub(size.log_height);
                segments.push(Segment::new(end, matrix.cells()?.ptr(), log_spread, 0));
                end += size.stacked_cells(params);
            }
            segments.push(Segment::new(end, Ptr::null(), 0, 0));
            end = end.next_multiple_of(1 << params.log_stacked_height());
        }
        Self::upload(session, &segments)
    }

    /// The four coordinates of `values`, as four columns.
    pub(crate) fn of_coordinates(session: &Session, values: &Buffer<Ext>) -> Result<Self> {
        let segment = |i| match i {
            0..4 => Segment::new(i * values.len(), values.ptr().cast::<Fp>().add(i), 0, 2),
            _ => Segment::new(i * values.len(), Ptr::null(), 0, 0),
        };
        Self::upload(session, &[0, 1, 2, 3, 4].map(segment))
    }

    fn upload(session: &Session, segments: &[Segment]) -> Result<Self> {
        Ok(Self {
            segments: session.stream.table(segments)?.ptr(),
            count: segments.len() as u64,
        })
    }
}

impl Segment {
    fn new(first: usize, cells: Ptr<Fp>, log_spread: usize, log_step: usize) -> Self {
        Self {
            first: first as u64,
            cells,
            log_spread: log_spread as u32,
            log_step: log_step as u32,
        }
    }
}
