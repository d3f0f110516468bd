//! Ownership and accounting of device memory, and the cache of idle arena blocks.

use std::{mem, sync::Arc};

use parking_lot::Mutex;

use crate::{Device, Error, Result};

/// The device memory that this crate holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// Held now.
    pub in_use: u64,
    /// The most held since the last [`Device::reset_peak`].
    pub peak: u64,
}

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Heap {
    memory: Mutex<Memory>,
    idle: Mutex<Vec<Block>>,
}

/// The owner of one block.
pub(crate) struct Allocation {
    device: Device,
    block: Block,
    /// Whether the block becomes idle when dropped, and is not freed.
    leased: bool,
}

impl Allocation {
    pub(crate) fn address(&self) -> u64 {
        self.block.address
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let heap = self.device.heap();
        if self.leased {
            heap.idle.lock().push(self.block);
        } else {
            heap.release(&self.device, self.block);
        }
    }
}

impl Heap {
    pub(crate) fn memory(&self) -> Memory {
        *self.memory.lock()
    }

    pub(crate) fn reset_peak(&self) {
        let mut memory = self.memory.lock();
        memory.peak = memory.in_use;
    }

    pub(crate) fn alloc(&self, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        let block = self.acquire(device, bytes)?;
        Ok(Arc::new(Allocation {
            device: device.clone(),
            block,
            leased: false,
        }))
    }

    /// The smallest idle block of at least `bytes`, or else a new one in place of all idle ones.
    pub(crate) fn lease(&self, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        if bytes == 0 {
            return self.alloc(device, 0);
        }
        let block = if let Some(block) = self.best_fit(bytes) {
            // SAFETY: the block was idle, and has at least `bytes`.
            unsafe { device.backend().poison(block.address, bytes) };
            block
        } else {
            self.trim(device);
            self.acquire(device, bytes)?
        };
        Ok(Arc::new(Allocation {
            device: device.clone(),
            block,
            leased: true,
        }))
    }

    pub(crate) fn trim(&self, device: &Device) {
        let idle = mem::take(&mut *self.idle.lock());
        for block in idle {
            self.release(device, block);
        }
    }

    fn best_fit(&self, bytes: usize) -> Option<Block> {
        let mut idle = self.idle.lock();
        let fitting = (0..idle.len()).filter(|&index| idle[index].bytes >= bytes);
        let best = fitting.min_by_key(|&index| idle[index].bytes)?;
        Some(idle.swap_remove(best))
    }

    fn acquire(&self, device: &Device, bytes: usize) -> Result<Block> {
        if bytes == 0 {
            return Ok(Block { address: 0, bytes });
        }
        let address = match device.backend().alloc(bytes) {
            Err(Error::OutOfMemory { .. }) => {
                device.trim();
                device.backend().alloc(bytes)?
            }
            other => other?,
        };
        let mut memory = self.memory.lock();
        memory.in_use += bytes as u64;
        memory.peak = memory.peak.max(memory.in_use);
        Ok(Block { address, bytes })
    }

    fn release(&self, device: &Device, block: Block) {
        if block.bytes > 0 {
            // SAFETY: the block came from `acquire`, and its one owner has let go of it.
            unsafe { device.backend().free(block.address, block.bytes) };
            self.memory.lock().in_use -= block.bytes as u64;
        }
    }
}
