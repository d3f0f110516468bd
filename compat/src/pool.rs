//! Vortica's memory, from the pool of `openvm-cuda-common`. That pool never returns a page to the
//! driver, so a second allocator beside it would starve.

use std::{
    io::{self, Write},
    sync::{Arc, OnceLock},
};

use openvm_cuda_common::{
    d_buffer::DeviceBuffer,
    error::{CudaError, MemCopyError, MemoryError},
    memory_manager::{d_free, d_malloc_on},
    stream::{CudaStream, GpuDeviceCtx, StreamGuard},
};
use tracing::subscriber::NoSubscriber;
use vortica::{
    DeviceChoice,
    device::{self, Device, Pool},
};

use crate::{ProverError, base::DeviceMatrix};

/// `cudaErrorMemoryAllocation` and `cudaErrorUnknown`.
const OUT_OF_MEMORY: i32 = 2;
const UNKNOWN: i32 = 999;

/// The pool orders memory by a stream. This one has no other work, so it never delays a block.
struct OpenVmPool(StreamGuard);

// SAFETY: CUDA aligns allocations to 256 bytes, and the pool makes the stream wait for the memory's
// last user.
unsafe impl Pool for OpenVmPool {
    fn take(&self, bytes: usize) -> device::Result<u64> {
        let full = |free: usize| device::Error::OutOfMemory {
            requested: bytes as u64,
            free: free as u64,
        };
        let failed = |cause: &dyn std::error::Error| device::Error::Pool(cause.to_string());
        let address = d_malloc_on(bytes, &self.0).map_err(|error| match error {
            MemoryError::OutOfMemory { available, .. } => full(available),
            MemoryError::Cuda(cause) if cause.is_out_of_memory() => full(0),
            other => failed(&other),
        })?;
        self.0.synchronize().map_err(|cause| failed(&cause))?;
        Ok(address as u64)
    }

    unsafe fn give_back(&self, address: u64) {
        // SAFETY: the caller's. It fails only in a broken context, which the next call reports.
        let _ = unsafe { d_free(address as _) };
    }
}

/// Vortica's name for the card of `device_ctx`.
pub(crate) fn choice(device_ctx: &GpuDeviceCtx) -> DeviceChoice {
    match DeviceChoice::from_env() {
        Ok(DeviceChoice::Emulated) if cfg!(feature = "emulator") => DeviceChoice::Emulated,
        _ => DeviceChoice::Cuda(device_ctx.device_id),
    }
}

/// Readies that card for Vortica: its memory comes from the pool, and the stream has finished.
pub(crate) fn take_over(device_ctx: &GpuDeviceCtx) -> Result<(), ProverError> {
    static POOL: OnceLock<OpenVmPool> = OnceLock::new();
    let pool = match POOL.get() {
        Some(pool) => pool,
        None => {
            let stream = CudaStream::new_non_blocking().map_err(ProverError::StreamSynchronize)?;
            POOL.get_or_init(|| {
                announce();
                OpenVmPool(StreamGuard::new(stream))
            })
        }
    };
    let device = Device::open(choice(device_ctx).target()).map_err(vortica::Error::from)?;
    device.take_memory_from(pool);
    device_ctx
        .stream
        .synchronize()
        .map_err(ProverError::StreamSynchronize)
}

/// Shows an operator that the patch has taken: in the program's log or, if it has none, on standard error.
fn announce() {
    const LINE: &str = concat!(
        "Vortica proves in place of openvm-cuda-backend ",
        env!("CARGO_PKG_VERSION")
    );
    if tracing::dispatcher::get_default(|it| it.is::<NoSubscriber>()) {
        let _ = writeln!(io::stderr(), "{LINE}");
    }
    tracing::info!("{LINE}");
}

/// As [`DeviceMatrix::with_capacity_on`], but a full card is an error.
pub(crate) fn matrix<T>(
    height: usize,
    width: usize,
    device_ctx: &GpuDeviceCtx,
) -> Result<DeviceMatrix<T>, MemCopyError> {
    let cells = height * width;
    if cells == 0 {
        return Ok(DeviceMatrix::with_capacity_on(height, width, device_ctx));
    }
    let address =
        d_malloc_on(cells * size_of::<T>(), &device_ctx.stream).map_err(|error| match error {
            MemoryError::Cuda(cause) => cause.into(),
            full @ MemoryError::OutOfMemory { .. } => copy_error(OUT_OF_MEMORY, full),
            other => copy_error(UNKNOWN, other),
        })?;
    // SAFETY: the pool has just given this many cells.
    let buffer = unsafe { DeviceBuffer::from_raw_parts(address.cast(), cells) };
    Ok(DeviceMatrix::new(Arc::new(buffer), height, width))
}

/// A failure of Vortica's, in the one form that a copy can report.
pub(crate) fn upload_error(error: ProverError) -> MemCopyError {
    match error {
        ProverError::Vortica(vortica::Error::Device(device::Error::OutOfMemory { .. })) => {
            copy_error(OUT_OF_MEMORY, error)
        }
        _ => copy_error(UNKNOWN, error),
    }
}

fn copy_error(code: i32, cause: impl ToString) -> MemCopyError {
    CudaError {
        message: cause.to_string(),
        ..CudaError::new(code)
    }
    .into()
}
