//! Matrices in the buffers of `openvm-cuda-common`.

use std::{fmt, sync::Arc};

use openvm_cuda_common::{
    copy::MemCopyD2H, d_buffer::DeviceBuffer, error::MemCopyError, stream::GpuDeviceCtx,
};
use openvm_stark_backend::prover::MatrixDimensions;
use vortica::device::Buffer;

use crate::{ProverError, prelude::F};

/// A column-major matrix in device memory. Clones share the cells.
pub struct DeviceMatrix<T> {
    buffer: Arc<DeviceBuffer<T>>,
    height: usize,
    width: usize,
}

impl<T> DeviceMatrix<T> {
    /// A matrix whose columns lie one after another in `buffer`.
    pub fn new(buffer: Arc<DeviceBuffer<T>>, height: usize, width: usize) -> Self {
        Self {
            buffer,
            height,
            width,
        }
    }

    /// An uninitialised matrix.
    ///
    /// # Panics
    /// As `DeviceBuffer::with_capacity_on` does, if the card is full.
    pub fn with_capacity_on(height: usize, width: usize, device_ctx: &GpuDeviceCtx) -> Self {
        let buffer = match height * width {
            0 => DeviceBuffer::new(),
            cells => DeviceBuffer::with_capacity_on(cells, device_ctx),
        };
        Self::new(Arc::new(buffer), height, width)
    }

    /// A matrix without rows or columns, which stands for an absent trace.
    pub fn dummy() -> Self {
        Self::new(Arc::new(DeviceBuffer::new()), 0, 0)
    }

    /// The cells.
    pub fn buffer(&self) -> &DeviceBuffer<T> {
        &self.buffer
    }

    /// How many handles share the cells.
    pub fn strong_count(&self) -> usize {
        Arc::strong_count(&self.buffer)
    }
}

impl DeviceMatrix<F> {
    /// This matrix's cells, as Vortica takes them.
    ///
    /// # Safety
    /// This matrix or a clone must outlive the view, and all work on it.
    pub(crate) unsafe fn view(&self) -> Result<vortica::Matrix, ProverError> {
        let Self { height, width, .. } = *self;
        let cells = self.buffer.len();
        let len = height
            .checked_mul(width)
            .filter(|&len| len <= cells)
            .ok_or(ProverError::MissingCells {
                height,
                width,
                cells,
            })?;
        // SAFETY: the buffer has that many words, and the caller keeps it.
        let words = unsafe { Buffer::borrowed(self.buffer.as_ptr() as u64, len) };
        Ok(vortica::Matrix::from_buffer(words, width))
    }
}

impl<T> Clone for DeviceMatrix<T> {
    fn clone(&self) -> Self {
        Self::new(self.buffer.clone(), self.height, self.width)
    }
}

impl<T> MatrixDimensions for DeviceMatrix<T> {
    fn height(&self) -> usize {
        self.height
    }

    fn width(&self) -> usize {
        self.width
    }
}

impl<T> MemCopyD2H<T> for DeviceMatrix<T> {
    fn to_host_on(&self, device_ctx: &GpuDeviceCtx) -> Result<Vec<T>, MemCopyError> {
        self.buffer.to_host_on(device_ctx)
    }
}

impl<T> fmt::Debug for DeviceMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "DeviceMatrix({} rows, {} columns)",
            self.height, self.width
        )
    }
}
