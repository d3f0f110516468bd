//! Reused buffers of pinned host memory, from which the card copies records without the CPU.
//!
//! OpenVM's chips take their records as a `Vec`, queue its copy and drop it. So the process's allocator is
//! jemalloc with one change: it ignores the freeing of a piece of these buffers.

use std::{
    alloc::{GlobalAlloc, Layout},
    ptr,
    sync::atomic::{AtomicUsize, Ordering},
};

use openvm_cuda_common::pinned::{register_region, unregister_region};
use parking_lot::Mutex;
use tikv_jemallocator::Jemalloc;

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
        let bytes = Some(bytes.next_multiple_of(PINNED_STEP)).filter(|&it| it <= BUFFER_BYTES)?;
        let mut idle = IDLE.lock();
        idle.sort_unstable_by_key(|it| it.pinned);
        let mut region = idle.pop().or_else(map)?;
        drop(idle);
        if region.pinned < bytes {
            let (_span, start) = (
                tracing::info_span!("pin_records").entered(),
                region.start as *mut u8,
            );
            if region.pinned > 0 {
                unregister_region(start);
            }
            // SAFETY: the range is within the buffer, which nothing else uses. Faulting its pages here keeps
            // that out of the driver, where threads would take turns.
            unsafe {
                start
                    .add(region.pinned)
                    .write_bytes(0, bytes - region.pinned)
            };
            register_region(start, bytes);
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

fn is_piece(address: *mut u8, layout: Layout) -> bool {
    let starts = STARTS.iter().map(|it| it.load(Ordering::Acquire));
    layout.size() >= LEAST_PIECE
        && (starts.take_while(|&start| start != 0))
            .any(|start| (address as usize).wrapping_sub(start) < BUFFER_BYTES)
}

/// jemalloc's settings. A segment or an aggregation node takes and frees hundreds of megabytes, which it would
/// otherwise give back at once, and then fault in again in small pages.
#[unsafe(export_name = "_rjem_malloc_conf")]
static JEMALLOC_SETTINGS: &[u8; 32] = b"thp:always,oversize_threshold:0\0";

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: every block is jemalloc's and goes back to it, but for pieces, which are never freed.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        unsafe { Jemalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's.
        unsafe { Jemalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        if !is_piece(address, layout) {
            // SAFETY: the caller's.
            unsafe { Jemalloc.dealloc(address, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's, which include that `bytes` is a valid size with this alignment.
        unsafe {
            if !is_piece(address, layout) {
                return Jemalloc.realloc(address, layout, bytes);
            }
            let moved = Jemalloc.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(address, bytes.min(layout.size()));
            }
            moved
        }
    }
}
