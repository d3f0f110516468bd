//! Bump allocation within one block.

use bytemuck::Pod;

use crate::{Buffer, Error, Result, backend::ALIGNMENT};

/// A bump allocator over one block of device memory.
///
/// A clone continues from the same offset independently. Scratch memory taken from a clone is
/// therefore handed out again by the original, as on a stack.
#[derive(Clone, Debug)]
pub struct Arena {
    block: Option<Buffer<u8>>,
    used: usize,
}

impl Arena {
    /// An arena over all of `block`, which has to be aligned to 256 bytes.
    pub fn new(block: Buffer<u8>) -> Arena {
        Arena {
            block: Some(block),
            used: 0,
        }
    }

    /// An arena without memory, to learn how large a real one must be. Copies refuse its buffers.
    pub fn counting() -> Arena {
        Arena {
            block: None,
            used: 0,
        }
    }

    /// Takes `len` uninitialised elements, aligned to 256 bytes.
    pub fn take<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let start = self.used;
        let bytes = len.saturating_mul(size_of::<T>());
        let needed = start.saturating_add(padded(bytes));
        let capacity = self.block.as_ref().map_or(isize::MAX as usize, Buffer::len);
        if needed > capacity {
            return Err(Error::ArenaExhausted { needed, capacity });
        }
        self.used = needed;
        Ok(match &self.block {
            Some(block) => block.slice(start..start + bytes).cast(),
            None => Buffer::counted(start, len),
        })
    }

    /// The bytes taken so far, padding included.
    pub fn used(&self) -> usize {
        self.used
    }
}

pub(crate) fn padded(bytes: usize) -> usize {
    bytes
        .checked_next_multiple_of(ALIGNMENT)
        .unwrap_or(usize::MAX)
}
