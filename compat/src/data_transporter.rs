//! Moves keys and matrices between the host and the card.

use std::{fmt::Debug, iter::zip, sync::Arc};

use openvm_cuda_common::{
    copy::{MemCopyD2H, cuda_memcpy_on},
    d_buffer::DeviceBuffer,
    error::MemCopyError,
    stream::GpuDeviceCtx,
};
use openvm_stark_backend::{
    StarkEngine,
    keygen::types::MultiStarkProvingKey,
    p3_matrix::{Matrix, dense::RowMajorMatrix},
    prover::{
        ColMajorMatrix, CommittedTraceData, DeviceDataTransporter, DeviceMultiStarkProvingKey,
        DeviceStarkProvingKey, MatrixDimensions, stacked_pcs::StackedPcsData,
    },
};

use crate::{
    AirDataGpu, GenericGpuBackend, GpuDevice, GpuHashScheme, PcsDataGpu, ProverError,
    base::DeviceMatrix, pool, prelude::F,
};

/// Up to so many cells, the host transposes in less time than it would wait for a card that is proving.
const HOST_TRANSPOSE_CELLS: usize = 1 << 18;

/// The trait's methods cannot fail. What went wrong is found again by the first stage that needs it.
impl<HS: GpuHashScheme> DeviceDataTransporter<HS::SC, GenericGpuBackend<HS>> for GpuDevice {
    fn transport_pk_to_device(
        &self,
        pk: &MultiStarkProvingKey<HS::SC>,
    ) -> DeviceMultiStarkProvingKey<GenericGpuBackend<HS>> {
        let native = Arc::new(self.transporter::<HS>().device().transport_pk_to_device(pk));
        let per_air = zip(&pk.per_air, &native.per_air).map(|(air, prepared)| {
            let preprocessed = air
                .preprocessed_data
                .as_ref()
                .zip(prepared.preprocessed_data.as_ref());
            DeviceStarkProvingKey {
                air_name: air.air_name.clone(),
                vk: air.vk.clone(),
                preprocessed_data: preprocessed.map(|(host, committed)| CommittedTraceData {
                    commitment: committed.commitment,
                    trace: self.upload(&host.mat_view(0).to_matrix()),
                    data: Arc::new(PcsDataGpu::owning(committed.data.clone())),
                }),
                other_data: AirDataGpu(native.clone()),
            }
        });
        DeviceMultiStarkProvingKey::new(
            per_air.collect(),
            pk.trace_height_constraints.clone(),
            pk.max_constraint_degree,
            pk.params.clone(),
            pk.vk_pre_hash,
        )
    }

    fn transport_matrix_to_device(&self, matrix: &ColMajorMatrix<F>) -> DeviceMatrix<F> {
        self.upload(matrix)
    }

    fn transport_pcs_data_to_device(&self, data: &StackedPcsData<F, HS::Digest>) -> PcsDataGpu<HS> {
        let engine = self.transporter::<HS>();
        PcsDataGpu::owning(Arc::new(engine.device().transport_pcs_data_to_device(data)))
    }

    /// # Panics
    /// If the matrix cannot be read, since this debugging aid has no way to fail.
    fn transport_matrix_from_device_to_host(&self, matrix: &DeviceMatrix<F>) -> ColMajorMatrix<F> {
        transport_matrix_d2h_col_major(matrix, &self.device_ctx)
            .unwrap_or_else(|error| panic!("cannot download a matrix: {error}"))
    }
}

impl GpuDevice {
    fn transporter<HS: GpuHashScheme>(&self) -> vortica::Engine<HS::Hash> {
        self.native::<HS>()
            .unwrap_or_else(|_| self.deferred::<HS>())
    }

    /// After a failure the matrix has its dimensions and no cells.
    fn upload(&self, matrix: &ColMajorMatrix<F>) -> DeviceMatrix<F> {
        transport_matrix_h2d_col_major(matrix, &self.device_ctx).unwrap_or_else(|_| {
            DeviceMatrix::new(
                Arc::new(DeviceBuffer::new()),
                matrix.height(),
                matrix.width(),
            )
        })
    }
}

/// Uploads a column-major matrix.
pub fn transport_matrix_h2d_col_major<T>(
    matrix: &ColMajorMatrix<T>,
    device_ctx: &GpuDeviceCtx,
) -> Result<DeviceMatrix<T>, MemCopyError> {
    let uploaded = pool::matrix(matrix.height(), matrix.width(), device_ctx)?;
    let to = uploaded.buffer();
    let from = &matrix.values[..uploaded.buffer().len()];
    // SAFETY: both have this length. The source is pageable, so it is read before the call returns.
    unsafe {
        cuda_memcpy_on::<false, true>(
            to.as_mut_raw_ptr(),
            from.as_ptr().cast(),
            size_of_val(from),
            device_ctx,
        )
    }?;
    Ok(uploaded)
}

/// Uploads a row-major matrix. A large one is transposed on the card.
pub fn transport_matrix_h2d_row(
    matrix: &RowMajorMatrix<F>,
    device_ctx: &GpuDeviceCtx,
) -> Result<DeviceMatrix<F>, MemCopyError> {
    if Matrix::height(matrix).is_power_of_two() && matrix.values.len() <= HOST_TRANSPOSE_CELLS {
        let rows = matrix.values.chunks_exact(matrix.width);
        let columns = (0..matrix.width).flat_map(|column| rows.clone().map(move |row| row[column]));
        let columns = ColMajorMatrix::new(columns.collect(), matrix.width);
        return transport_matrix_h2d_col_major(&columns, device_ctx);
    }
    let uploaded = pool::matrix(Matrix::height(matrix), matrix.width, device_ctx)?;
    let write = || -> Result<(), ProverError> {
        // The stream may still have work on the memory's last use.
        pool::take_over(device_ctx)?;
        // SAFETY: the rows have arrived when the call returns.
        Ok(unsafe { uploaded.view() }?.write_rows(pool::choice(device_ctx), &matrix.values)?)
    };
    write().map_err(pool::upload_error)?;
    Ok(uploaded)
}

/// Downloads a matrix.
pub fn transport_matrix_d2h_col_major<T>(
    matrix: &DeviceMatrix<T>,
    device_ctx: &GpuDeviceCtx,
) -> Result<ColMajorMatrix<T>, MemCopyError> {
    Ok(ColMajorMatrix::new(
        cells(matrix, device_ctx)?,
        matrix.width(),
    ))
}

/// Downloads a matrix, and transposes it on the host.
pub fn transport_matrix_d2h_row_major(
    matrix: &DeviceMatrix<F>,
    device_ctx: &GpuDeviceCtx,
) -> Result<RowMajorMatrix<F>, MemCopyError> {
    Ok(RowMajorMatrix::new(cells(matrix, device_ctx)?, matrix.height()).transpose())
}

fn cells<T>(matrix: &DeviceMatrix<T>, device_ctx: &GpuDeviceCtx) -> Result<Vec<T>, MemCopyError> {
    let mut cells = matrix.to_host_on(device_ctx)?;
    let len = matrix.height() * matrix.width();
    if cells.len() < len {
        return Err(MemCopyError::SizeMismatch {
            operation: "the download of a matrix",
            src_len: cells.len(),
            dst_len: len,
        });
    }
    cells.truncate(len);
    Ok(cells)
}

/// For tests: panics, naming the first cell that differs, unless the matrices are equal.
#[track_caller]
pub fn assert_eq_host_and_device_matrix_col_maj<T: Clone + Send + Sync + PartialEq + Debug>(
    cpu: &ColMajorMatrix<T>,
    gpu: &DeviceMatrix<T>,
    device_ctx: &GpuDeviceCtx,
) {
    let height = cpu.height();
    let width = cpu.width();
    assert_cells(
        gpu,
        (height, width),
        |row, column| &cpu.values[column * height + row],
        device_ctx,
    );
}

/// Panics unless a row-major matrix on the host equals a matrix on the card.
#[track_caller]
pub fn assert_eq_host_and_device_matrix<T: Clone + Send + Sync + PartialEq + Debug>(
    cpu: Arc<RowMajorMatrix<T>>,
    gpu: &DeviceMatrix<T>,
    device_ctx: &GpuDeviceCtx,
) {
    let height = Matrix::height(&*cpu);
    let width = cpu.width;
    assert_cells(
        gpu,
        (height, width),
        |row, column| &cpu.values[row * width + column],
        device_ctx,
    );
}

/// Panics unless two matrices on the card are equal.
#[track_caller]
pub fn assert_eq_device_matrix<T: Clone + Send + Sync + PartialEq + Debug>(
    a: &DeviceMatrix<T>,
    b: &DeviceMatrix<T>,
    device_ctx: &GpuDeviceCtx,
) {
    let a = transport_matrix_d2h_col_major(a, device_ctx).expect("the matrix can be read");
    assert_eq_host_and_device_matrix_col_maj(&a, b, device_ctx);
}

#[track_caller]
fn assert_cells<'a, T: PartialEq + Debug + 'a>(
    found: &DeviceMatrix<T>,
    (height, width): (usize, usize),
    expected: impl Fn(usize, usize) -> &'a T,
    device_ctx: &GpuDeviceCtx,
) {
    assert_eq!(
        (height, width),
        (found.height(), found.width()),
        "rows and columns"
    );
    let cells = cells(found, device_ctx).expect("the matrix can be read");
    for (index, cell) in cells.iter().enumerate() {
        let row = index % height;
        let column = index / height;
        assert_eq!(expected(row, column), cell, "row {row}, column {column}");
    }
}
