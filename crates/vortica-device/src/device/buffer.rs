//! Typed views of device memory, and the addresses that kernels take.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use bytemuck::{Pod, Zeroable};

use crate::{Device, Error, Result, device::heap::Allocation};

/// A device address: `T*` in a kernel. It keeps nothing alive.
#[repr(transparent)]
pub struct Ptr<T>(u64, PhantomData<fn() -> T>);

impl<T> Ptr<T> {
    pub(crate) const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The null pointer.
    pub const fn null() -> Self {
        Self::new(0)
    }

    /// The address `n` elements further on.
    #[must_use]
    pub const fn add(self, n: usize) -> Self {
        Self::new(
            self.0
                .wrapping_add((n as u64).wrapping_mul(size_of::<T>() as u64)),
        )
    }

    /// This address, as a pointer to `U`.
    pub const fn cast<U>(self) -> Ptr<U> {
        Ptr::new(self.0)
    }

    /// The address as a number.
    pub const fn address(self) -> u64 {
        self.0
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Default for Ptr<T> {
    fn default() -> Self {
        Self::null()
    }
}

impl<T> PartialEq for Ptr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Ptr<T> {}

impl<T> fmt::Debug for Ptr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ptr({:#x})", self.0)
    }
}

// SAFETY: a `Ptr` is a transparent `u64`.
unsafe impl<T> Zeroable for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for Ptr<T> {}

#[derive(Clone)]
enum Owner {
    Owned(Arc<Allocation>),
    Borrowed,
    /// There is no memory: the buffer is from a counting arena.
    Counted,
}

/// A view of `len` elements of device memory. Clones and slices share the memory and keep it alive.
pub struct Buffer<T> {
    owner: Owner,
    ptr: Ptr<T>,
    len: usize,
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn whole(allocation: Arc<Allocation>, len: usize) -> Self {
        Self {
            ptr: Ptr::new(allocation.address()),
            owner: Owner::Owned(allocation),
            len,
        }
    }

    /// A buffer without memory. Its address is not null, and faults on any device.
    pub(crate) fn counted(offset: usize, len: usize) -> Self {
        Self {
            owner: Owner::Counted,
            ptr: Ptr::new(1 << 62 | offset as u64),
            len,
        }
    }

    /// A view of memory that something else owns.
    ///
    /// # Safety
    /// `address` must point to `len` aligned elements on the device where the buffer is used. They
    /// must stay allocated until every view is dropped and all work on them has finished.
    pub unsafe fn borrowed(address: u64, len: usize) -> Self {
        Self {
            owner: Owner::Borrowed,
            ptr: Ptr::new(address),
            len,
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the memory is another library's, and so not in [`Device::memory`](crate::Device::memory).
    pub fn is_borrowed(&self) -> bool {
        matches!(self.owner, Owner::Borrowed)
    }

    /// The address of the first element.
    pub fn ptr(&self) -> Ptr<T> {
        self.ptr
    }

    /// A view of some of the elements.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Buffer<T> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(
            start <= end && end <= self.len,
            "{start}..{end} is outside {self:?}"
        );
        Buffer {
            owner: self.owner.clone(),
            ptr: self.ptr.add(start),
            len: end - start,
        }
    }

    /// This buffer's bytes, as elements of `U`.
    ///
    /// # Panics
    /// If they are not a whole number of aligned elements.
    #[track_caller]
    pub fn cast<U: Pod>(&self) -> Buffer<U> {
        assert!(
            self.bytes().is_multiple_of(size_of::<U>())
                && self.ptr.address().is_multiple_of(align_of::<U>() as u64),
            "{self:?} does not hold whole, aligned elements of {}",
            std::any::type_name::<U>()
        );
        let len = self.bytes().checked_div(size_of::<U>()).unwrap_or(0);
        Buffer {
            owner: self.owner.clone(),
            ptr: self.ptr.cast(),
            len,
        }
    }

    /// Whether another view holds the same allocation.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(&self.owner, Owner::Owned(owner) if Arc::strong_count(owner) > 1)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Fails if the memory is known to be on another device. A kernel that was given its address would fault.
    pub fn check_device(&self, device: &Device) -> Result<()> {
        match self.owner {
            Owner::Owned(_) => self.address_on(device).map(drop),
            Owner::Borrowed | Owner::Counted => Ok(()),
        }
    }

    /// The address, if the memory is on `device`.
    pub(crate) fn address_on(&self, device: &Device) -> Result<u64> {
        match &self.owner {
            Owner::Counted => Err(Error::Misuse(
                "a buffer from a counting arena has no memory".into(),
            )),
            Owner::Owned(owner) if owner.device().target() != device.target() => {
                Err(Error::Misuse(format!(
                    "a buffer of {} was used on {}",
                    owner.device().target(),
                    device.target()
                )))
            }
            _ => Ok(self.ptr.address()),
        }
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self {
            owner: self.owner.clone(),
            ptr: self.ptr,
            len: self.len,
        }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Buffer({} elements at {:#x})",
            self.len,
            self.ptr.address()
        )
    }
}
