//! A large table of which little is used.

use std::{
    io,
    ops::{Deref, DerefMut},
    ptr::NonNull,
};

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

/// Zeros that take no memory until they are written. An allocator that reuses memory would have to clear all of them first.
pub struct Table<T> {
    /// The contents of `pages`, as the hot loops take them.
    entries: NonNull<[T]>,
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "it is only dropped")
    )]
    pages: Option<MmapMut>,
}

// SAFETY: the table owns its entries, as a box would.
unsafe impl<T: Send> Send for Table<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Table<T> {}

impl<T: Pod> Table<T> {
    /// A table of `len` zeros, for entries that are scattered.
    pub fn new(len: usize) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        let options = options.len(len * size_of::<T>()).no_reserve_swap();
        let mut pages = options.map_anon()?;
        Ok(Self {
            entries: bytemuck::cast_slice_mut(&mut pages).into(),
            pages: Some(pages),
        })
    }

    /// The same for entries that lie together. Huge pages save their faults.
    pub fn dense(len: usize) -> io::Result<Self> {
        let table = Self::new(len)?;
        // A kernel that declines this is only slower.
        #[cfg(target_os = "linux")]
        let _ = (table.pages.as_ref()).map(|it| it.advise(memmap2::Advice::HugePage));
        Ok(table)
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            entries: NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
            pages: None,
        }
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the entries are none, or lie in the table's own pages, which do not move.
        unsafe { self.entries.as_ref() }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and nothing else borrows the table.
        unsafe { self.entries.as_mut() }
    }
}
