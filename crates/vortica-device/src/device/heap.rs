//! Ownership and accounting of device memory, and the blocks that arenas take in turn.

use std::{
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread::{self, ThreadId},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

use crate::{Device, Error, Pool, Result};

/// How long an arena waits for another to end. No proof takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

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
    /// The pool that the block is from, if it is not from the driver.
    pool: Option<&'static dyn Pool>,
}

#[derive(Default)]
pub(crate) struct Heap {
    memory: Mutex<Memory>,
    /// The part of `memory` that is not for arenas.
    resident: AtomicU64,
    pub(crate) pool: OnceLock<&'static dyn Pool>,
    /// The blocks that arenas have left.
    idle: Mutex<Vec<Block>>,
    /// The thread that took each live arena.
    tenants: Mutex<Vec<ThreadId>>,
    vacated: Condvar,
    /// Held by the thread that waits for memory, so that smaller arenas do not overtake it.
    queue: Mutex<()>,
}

/// The owner of one block.
pub(crate) struct Allocation {
    device: Device,
    block: Block,
    kind: Use,
}

/// What a block is for, which decides what dropping it takes.
#[derive(Clone, Copy)]
enum Use {
    /// Any stream may have work on it, so it is freed once the card is idle.
    Lasting,
    /// Each stream that has work on it holds it, so it is freed at once.
    Transient,
    /// As for `Transient`, but it is kept for the next arena. This thread has taken it.
    Arena(ThreadId),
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
        let block = self.block;
        match self.kind {
            Use::Arena(tenant) => heap.vacate(&self.device, block, tenant),
            _ if block.bytes == 0 => {}
            kind => {
                if matches!(kind, Use::Lasting) {
                    self.device.backend().quiesce();
                }
                heap.release(&self.device, block);
                heap.resident
                    .fetch_sub(block.bytes as u64, Ordering::Relaxed);
            }
        }
    }
}

impl Heap {
    pub(crate) fn memory(&self) -> Memory {
        *self.memory.lock()
    }

    pub(crate) fn resident(&self) -> u64 {
        self.resident.load(Ordering::Relaxed)
    }

    pub(crate) fn reset_peak(&self) {
        let mut memory = self.memory.lock();
        memory.peak = memory.in_use;
    }

    pub(crate) fn alloc(&self, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        Ok(self.own(device, self.acquire(device, bytes)?, Use::Lasting))
    }

    pub(crate) fn alloc_transient(&self, device: &Device, bytes: usize) -> Result<Arc<Allocation>> {
        Ok(self.own(device, self.acquire(device, bytes)?, Use::Transient))
    }

    fn own(&self, device: &Device, block: Block, kind: Use) -> Arc<Allocation> {
        self.resident
            .fetch_add(block.bytes as u64, Ordering::Relaxed);
        Arc::new(Allocation {
            device: device.clone(),
            block,
            kind,
        })
    }

    /// A block for an arena, with which the heap holds at most `limit`. If there is no room, it waits
    /// for the arenas of other threads to end.
    pub(crate) fn lease(
        &self,
        device: &Device,
        bytes: usize,
        limit: u64,
    ) -> Result<Arc<Allocation>> {
        if bytes == 0 {
            return self.alloc(device, 0);
        }
        let me = thread::current().id();
        // A thread that holds an arena never waits, so no two wait for each other.
        let may_wait = bytes as u64 <= device.info().total_bytes.min(limit)
            && !self.tenants.lock().contains(&me);
        let _turn = may_wait.then(|| self.queue.lock());
        let mut tenants = self.tenants.lock();
        let block = loop {
            match self.reuse_or_acquire(device, bytes, limit) {
                Err(full @ Error::OutOfMemory { .. }) if may_wait && !tenants.is_empty() => {
                    if self.vacated.wait_for(&mut tenants, PATIENCE).timed_out() {
                        return Err(full);
                    }
                }
                other => break other?,
            }
        };
        tenants.push(me);
        Ok(Arc::new(Allocation {
            device: device.clone(),
            block,
            kind: Use::Arena(me),
        }))
    }

    fn vacate(&self, device: &Device, block: Block, tenant: ThreadId) {
        match block.pool {
            // The pool's other users need it between proofs.
            Some(_) => self.release(device, block),
            None => self.idle.lock().push(block),
        }
        let mut tenants = self.tenants.lock();
        if let Some(index) = tenants.iter().position(|&other| other == tenant) {
            tenants.swap_remove(index);
        }
        self.vacated.notify_all();
    }

    pub(crate) fn trim(&self, device: &Device) {
        let idle = mem::take(&mut *self.idle.lock());
        for block in idle {
            self.release(device, block);
        }
    }

    /// The smallest idle block of at least `bytes`, or else a new one in place of all idle ones.
    fn reuse_or_acquire(&self, device: &Device, bytes: usize, limit: u64) -> Result<Block> {
        let may_reuse = self.memory().in_use <= limit;
        let Some(block) = may_reuse.then(|| self.best_fit(bytes)).flatten() else {
            self.trim(device);
            let requested = bytes as u64;
            let free = limit.saturating_sub(self.memory().in_use);
            if requested > free {
                return Err(Error::OutOfMemory { requested, free });
            }
            return self.acquire(device, bytes);
        };
        // SAFETY: the block was idle, and has at least `bytes`.
        unsafe { device.backend().poison(block.address, bytes) };
        Ok(block)
    }

    fn best_fit(&self, bytes: usize) -> Option<Block> {
        let mut idle = self.idle.lock();
        let fitting = (0..idle.len()).filter(|&index| idle[index].bytes >= bytes);
        let best = fitting.min_by_key(|&index| idle[index].bytes)?;
        Some(idle.swap_remove(best))
    }

    fn acquire(&self, device: &Device, bytes: usize) -> Result<Block> {
        let pool = self.pool.get().copied();
        let take = || match pool {
            _ if bytes == 0 => Ok(0),
            Some(pool) => pool.take(bytes),
            None => device.backend().alloc(bytes),
        };
        let address = match take() {
            Err(Error::OutOfMemory { .. }) => {
                device.trim();
                take()?
            }
            other => other?,
        };
        let mut memory = self.memory.lock();
        memory.in_use += bytes as u64;
        memory.peak = memory.peak.max(memory.in_use);
        Ok(Block {
            address,
            bytes,
            pool,
        })
    }

    /// Frees a block that is not empty, and that no queued work uses.
    fn release(&self, device: &Device, block: Block) {
        // SAFETY: the block came from `acquire`, and its one owner has let go of it.
        unsafe {
            match block.pool {
                Some(pool) => pool.give_back(block.address),
                None => device.backend().free(block.address, block.bytes),
            }
        }
        self.memory.lock().in_use -= block.bytes as u64;
    }
}
