//! The process's allocator: jemalloc, except that it ignores the freeing of a piece of a pinned buffer.

use std::alloc::{GlobalAlloc, Layout};

use tikv_jemallocator::Jemalloc;

use crate::pinned::is_piece;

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
        if !is_piece(address, layout.size()) {
            // SAFETY: the caller's.
            unsafe { Jemalloc.dealloc(address, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's, which include that `bytes` is a valid size with this alignment.
        unsafe {
            if !is_piece(address, layout.size()) {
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
