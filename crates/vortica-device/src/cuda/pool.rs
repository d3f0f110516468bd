//! Memory from the driver's own pool, which hands it out and takes it back without waiting for the card. The pool maps
//! its pages anew where that joins free ones, so traces of any sizes can follow each other.

use std::ptr;

use cudarc::driver::sys::{self, CUmemPool_attribute, CUresult};

use super::{
    driver::{self, Context, Status},
    handles::RawStream,
};
use crate::{Error, Pool, Result};

pub(super) struct DriverPool {
    /// This stream has no other work, so what is taken or given back on it is so for every stream at once.
    stream: RawStream,
    handle: sys::CUmemoryPool,
}

// SAFETY: the driver allows calls on a pool from any thread, also concurrently.
unsafe impl Send for DriverPool {}
// SAFETY: as above.
unsafe impl Sync for DriverPool {}

impl DriverPool {
    /// The pool lasts as long as the process, as its device does.
    pub fn new(context: Context, card: sys::CUdevice) -> Result<Self> {
        const ACTION: &str = "making a pool of memory";
        let stream = RawStream::new(context)?;
        let mut handle = ptr::null_mut();
        let mut kept_bytes = u64::MAX;
        // SAFETY: zeros are valid for the properties that are not set, and all pointers are valid.
        unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = card;
            sys::cuMemPoolCreate(&mut handle, &properties).during(ACTION)?;
            let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            sys::cuMemPoolSetAttribute(handle, threshold, (&raw mut kept_bytes).cast())
                .during(ACTION)?;
        }
        Ok(Self { stream, handle })
    }

    pub fn trim(&self) {
        if self.stream.synchronize().is_ok() {
            // SAFETY: the pool is live.
            unsafe { sys::cuMemPoolTrimTo(self.handle, 0) };
        }
    }
}

// SAFETY: the driver aligns to 256 bytes or more, and `take` waits until the allocation has been made.
unsafe impl Pool for DriverPool {
    fn take(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the output is valid, and the pool and the stream are live.
        let status = unsafe {
            sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.handle, self.stream.bind()?)
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Err(Error::OutOfMemory {
                requested: bytes as u64,
                free: driver::free_bytes(),
            });
        }
        status.during("allocating memory")?;
        self.stream.synchronize()?;
        Ok(address)
    }

    unsafe fn give_back(&self, address: u64) {
        if let Ok(stream) = self.stream.bind() {
            // SAFETY: the address is from `take`, and no work is using it.
            unsafe { sys::cuMemFreeAsync(address, stream) };
        }
    }
}
