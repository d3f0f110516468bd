//! Setting up OpenVM's pool of device memory, so that a run seldom waits for the driver.

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use openvm_cuda_common::{
    memory_manager::{d_free, d_malloc_on},
    stream::GpuDeviceCtx,
};

/// `cudaMemPoolAttrReleaseThreshold`.
const RELEASE_THRESHOLD: c_int = 4;
/// What CUDA's own pool keeps between segments, for the buffers that are smaller than a page.
const SMALL_BUFFER_BYTES: u64 = 1 << 30;

unsafe extern "C" {
    fn cudaDeviceGetDefaultMemPool(pool: *mut *mut c_void, device: c_int) -> c_int;
    fn cudaMemPoolSetAttribute(pool: *mut c_void, attribute: c_int, value: *const u64) -> c_int;
    fn cudaGetLastError() -> c_int;
}

/// OpenVM makes its pool before `main`. A constructor with a number runs before those without.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static CHOOSE_PAGE_SIZE: extern "C" fn() = choose_page_size;

/// To join free memory for a large trace, the pool maps each page again while every thread waits. With pages
/// of 4 MiB that takes 160 ms for a Keccak trace. A user who has set the pool's size in pages keeps their size.
extern "C" fn choose_page_size() {
    // SAFETY: the strings end in a zero, and no other thread exists yet.
    unsafe {
        if libc::getenv(c"VPMM_PAGES".as_ptr()).is_null() {
            libc::setenv(c"VPMM_PAGE_SIZE".as_ptr(), c"16777216".as_ptr(), 0);
        }
    }
}

/// Grows the pool in one step. It keeps its pages, and growing it during a run would hold up every thread.
/// If the card has less, the allocation that really fails will say so.
pub(crate) fn grow(bytes: u64) {
    if let Ok(context) = GpuDeviceCtx::for_current_device()
        && let Ok(address) = d_malloc_on(bytes.max(1) as usize, &context.stream)
    {
        // SAFETY: the pool has just given this address, and nothing has used it.
        let _ = unsafe { d_free(address) };
        let _ = context.stream.synchronize();
    }
}

/// OpenVM takes small buffers from CUDA's own pool, which by default gives its memory back at every wait.
pub(crate) fn keep_small_buffers() {
    let mut pool = ptr::null_mut();
    // SAFETY: the pointers are valid, and the threshold has the attribute's type.
    unsafe {
        if cudaDeviceGetDefaultMemPool(&mut pool, 0) == 0 {
            cudaMemPoolSetAttribute(pool, RELEASE_THRESHOLD, &SMALL_BUFFER_BYTES);
        }
        // A driver that declines is only slower. OpenVM's next launch must not see the error.
        cudaGetLastError();
    }
}
