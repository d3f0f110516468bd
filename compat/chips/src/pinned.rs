//! Reused buffers of pinned host memory, from which the card copies records without the CPU.
//!
//! OpenVM's chips take their records as a `Vec`, queue its copy and drop it. So there are buffers only where the
//! process's allocator is ours, which ignores the freeing of a piece of one.

use std::{
    ffi::{c_int, c_uint, c_void},
    ptr,
    sync::atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;

/// The address space of each buffer. Only what is pinned of it takes memory.
const BUFFER_BYTES: usize = 2 << 30;
const MAX_BUFFERS: usize = 64;
/// A huge page, in which memory is pinned several times as fast.
const PINNED_STEP: usize = 2 << 20;
/// The shortest piece. Freeing anything shorter costs no search.
pub(crate) const LEAST_PIECE: usize = 64 << 10;

/// Where the buffers start, and then zeros. None is ever unmapped, so a copy from one cannot fault.
static STARTS: [AtomicUsize; MAX_BUFFERS] = [const { AtomicUsize::new(0) }; MAX_BUFFERS];
static IDLE: Mutex<Vec<Region>> = Mutex::new(Vec::new());

/// `cudaHostRegisterPortable`.
const FOR_ALL_CONTEXTS: c_uint = 1;

unsafe extern "C" {
    fn cudaHostRegister(start: *mut c_void, bytes: usize, flags: c_uint) -> c_int;
    fn cudaHostUnregister(start: *mut c_void) -> c_int;
    fn cudaGetLastError() -> c_int;
}

#[derive(Clone, Copy)]
struct Region {
    start: usize,
    pinned: usize,
}

/// The use of one buffer, which keeps the contents that its last user left.
pub(crate) struct PinnedBuffer(Region);

impl PinnedBuffer {
    /// `None` if the system has no such buffer to give. One that CUDA will not pin is only slower.
    pub fn take(bytes: usize) -> Option<Self> {
        let bytes = bytes.next_multiple_of(PINNED_STEP);
        if bytes > BUFFER_BYTES || !cfg!(feature = "allocator") {
            return None;
        }
        let mut idle = IDLE.lock();
        idle.sort_unstable_by_key(|it| it.pinned);
        let mut region = idle.pop().or_else(map)?;
        drop(idle);
        if region.pinned < bytes {
            let (_span, start) = (
                tracing::info_span!("pin_records").entered(),
                region.start as *mut u8,
            );
            // SAFETY: the range is within the buffer, which nothing else uses. Faulting its pages here keeps
            // that out of the driver, where threads would take turns.
            unsafe {
                if region.pinned > 0 {
                    cudaHostUnregister(start.cast());
                }
                (start.add(region.pinned)).write_bytes(0, bytes - region.pinned);
                cudaHostRegister(start.cast(), bytes, FOR_ALL_CONTEXTS);
                // OpenVM's next launch on this thread must not see a failure of these.
                cudaGetLastError();
            }
            region.pinned = bytes;
        }
        Some(Self(region))
    }

    /// The bytes from `offset` on, as a vector that frees nothing.
    ///
    /// # Safety
    /// The piece has at least [`LEAST_PIECE`] bytes, lies within those that were asked for, and overlaps no
    /// other. It is dropped before this buffer is, and the copies from it have ended by then.
    pub unsafe fn piece(&self, offset: usize, bytes: usize) -> Vec<u8> {
        // SAFETY: the bytes are initialised and the caller's alone, and the allocator knows them.
        unsafe { Vec::from_raw_parts((self.0.start + offset) as *mut u8, bytes, bytes) }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        IDLE.lock().push(self.0);
    }
}

/// A new buffer. The caller holds the lock of `IDLE`.
fn map() -> Option<Region> {
    let entry = STARTS.iter().find(|it| it.load(Ordering::Relaxed) == 0)?;
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
    );
    // SAFETY: it maps new memory wherever there is room.
    let mapped = unsafe {
        libc::mmap(
            ptr::null_mut(),
            BUFFER_BYTES + PINNED_STEP,
            access,
            kind,
            -1,
            0,
        )
    };
    let start =
        (mapped != libc::MAP_FAILED).then(|| (mapped as usize).next_multiple_of(PINNED_STEP))?;
    // SAFETY: this advice changes no contents. A kernel that declines it is only slower.
    unsafe { libc::madvise(start as _, BUFFER_BYTES, libc::MADV_HUGEPAGE) };
    entry.store(start, Ordering::Release);
    Some(Region { start, pinned: 0 })
}

#[cfg(feature = "allocator")]
pub(crate) fn is_piece(address: *mut u8, bytes: usize) -> bool {
    let starts = STARTS.iter().map(|it| it.load(Ordering::Acquire));
    bytes >= LEAST_PIECE
        && (starts.take_while(|&start| start != 0))
            .any(|start| (address as usize).wrapping_sub(start) < BUFFER_BYTES)
}
