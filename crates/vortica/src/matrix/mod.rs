//! Trace matrices on the device.

use std::sync::Arc;

use openvm_stark_backend::prover::MatrixDimensions;
use vortica_device::{Buffer, Grid, Ptr, Stream, shared_struct};

use crate::{
    DeviceChoice, Error, Result,
    field::{F, Fp, as_words, convert},
    runtime::{Runtime, Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "transpose",
    definitions: || definitions!(Transpose),
    files: &[kernel_file!("matrix/transpose.cu")],
};

/// The side of the square that one block transposes.
const TILE: usize = 32;
/// The cells of a row-major matrix that are on the device at a time, if a row is shorter.
const STAGED_CELLS: usize = 1 << 22;

shared_struct! {
    struct Transpose {
        pub from: Ptr<Fp>,
        pub to: Ptr<Fp>,
        pub rows: u64,
        pub width: u64,
        pub height: u64,
    }
}

/// A column-major matrix in device memory. Clones share the cells.
///
/// Upstream's transport methods cannot fail, so a matrix whose upload failed holds the error, and
/// the first stage that reads it returns that.
#[derive(Clone)]
pub struct Matrix {
    cells: Result<Buffer<Fp>>,
    height: usize,
    width: usize,
    /// Counts the clones.
    clones: Arc<()>,
}

impl MatrixDimensions for Matrix {
    fn height(&self) -> usize {
        self.height
    }

    fn width(&self) -> usize {
        self.width
    }
}

impl Matrix {
    /// A matrix of `width` columns, which lie one after another in `cells` as Montgomery words.
    /// Whatever writes them must have finished.
    pub fn from_buffer(cells: Buffer<u32>, width: usize) -> Self {
        Self::new(cells.len(), width, || Ok(cells.cast()))
    }

    fn new(len: usize, width: usize, cells: impl FnOnce() -> Result<Buffer<Fp>>) -> Self {
        let height = len.checked_div(width).unwrap_or(0);
        let cells = if height * width == len {
            cells()
        } else {
            let problem = format!("{len} cells do not make whole rows of {width} columns");
            Err(Error::Traces(problem))
        };
        Self {
            cells,
            height,
            width,
            clones: Arc::default(),
        }
    }

    pub(crate) fn cells(&self) -> Result<&Buffer<Fp>> {
        self.cells.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn from_columns(session: Result<Session>, values: &[F], width: usize) -> Self {
        Self::new(values.len(), width, || {
            let session = session?;
            let cells = session.keep(as_words(values))?;
            session.stream.synchronize()?;
            Ok(cells)
        })
    }

    pub(crate) fn from_rows(runtime: &Runtime, values: &[F], width: usize) -> Self {
        Self::new(values.len(), width, || {
            let cells = runtime.device.alloc(values.len())?;
            transpose(runtime, &cells, values, width)?;
            Ok(cells)
        })
    }

    /// Replaces the cells, which are on `device`, by the row-major `values`. It returns once they
    /// have arrived. It fails while a clone exists, as one does in a commitment or in a proof under way.
    pub fn write_rows(&self, device: DeviceChoice, values: &[F]) -> Result<(), Error> {
        let cells = self.cells()?;
        if values.len() != cells.len() {
            let problem = format!("{} values do not fill {} cells", values.len(), cells.len());
            return Err(Error::Traces(problem));
        }
        if Arc::strong_count(&self.clones) > 1 {
            let problem = "a clone or a commitment shares this matrix's cells; drop that first, or write to a new matrix";
            return Err(Error::Traces(problem.into()));
        }
        transpose(Runtime::open(device.target())?, cells, values, self.width)
    }

    /// The cells, column by column.
    pub(crate) fn download(&self, session: &Session) -> Result<Vec<F>> {
        Ok(convert(&session.stream.download(self.cells()?)?))
    }
}

/// Uploads whole rows of `width` values into `cells`, which is as long, and waits.
fn transpose(runtime: &Runtime, cells: &Buffer<Fp>, values: &[F], width: usize) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    let stream = runtime.device.stream()?;
    let staged = stream.scratch(values.len().min(STAGED_CELLS.max(width)))?;
    let height = values.len() / width;
    queue_transpose(&stream, &staged, (cells, height), values, width)?;
    Ok(stream.synchronize()?)
}

/// Queues such an upload to the first rows of columns that start `height` cells apart. It goes through `staged` in batches of
/// whole rows.
pub(crate) fn queue_transpose(
    stream: &Stream,
    staged: &Buffer<Fp>,
    (cells, height): (&Buffer<Fp>, usize),
    values: &[F],
    width: usize,
) -> Result<()> {
    let runtime = Runtime::open(stream.device().target())?;
    let kernel = runtime.module(&UNIT)?.kernel("transpose")?;
    assert!((width - 1) * height + values.len() / width <= cells.len());
    let batch_rows = staged.len() / width;
    for (index, batch) in values.chunks(batch_rows * width).enumerate() {
        stream.upload(&staged.slice(..batch.len()), as_words(batch))?;
        let rows = batch.len() / width;
        let params = Transpose {
            from: staged.ptr(),
            to: cells.ptr().add(index * batch_rows),
            rows: rows as u64,
            width: width as u64,
            height: height as u64,
        };
        let grid = Grid {
            blocks: rows.div_ceil(TILE) * width.div_ceil(TILE),
            threads: 128,
            shared_bytes: TILE * (TILE + 1) * size_of::<Fp>(),
        };
        // SAFETY: `staged` holds the batch, whose rows all lie within `cells`.
        unsafe { stream.launch(&kernel, grid, &params) }?;
    }
    Ok(())
}
