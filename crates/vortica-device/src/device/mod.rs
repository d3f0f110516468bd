//! The process-wide handle of a device.

pub(crate) mod arena;
pub(crate) mod buffer;
pub(crate) mod compile;
pub(crate) mod heap;
pub(crate) mod readback;
pub(crate) mod stream;

use std::{collections::HashMap, fmt, sync::LazyLock};

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::{
    Buffer, Info, Memory, Module, Pool, Priority, Result, Source, Stream,
    backend::{Attempt, Backend},
    cuda::Cuda,
    device::compile::Modules,
    device::heap::Heap,
    device::stream::Lanes,
};

/// Which device to open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The CUDA card of this number.
    Cuda(u32),
    /// The CPU, running the same kernels. Needs the feature `emulator`.
    Emulated,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Emulated => f.write_str("emulated"),
        }
    }
}

/// A handle to a device. All handles of one target share its memory, streams and modules.
#[derive(Clone)]
pub struct Device(&'static Shared);

struct Shared {
    target: Target,
    backend: &'static dyn Backend,
    heap: Heap,
    lanes: Lanes,
    modules: Modules,
}

impl Device {
    /// Opens a device and checks that kernels can be compiled for it. Later calls are cheap.
    pub fn open(target: Target) -> Result<Device> {
        static OPEN: LazyLock<Mutex<HashMap<Target, Device>>> = LazyLock::new(Mutex::default);
        let mut open = OPEN.lock();
        if let Some(device) = open.get(&target) {
            return Ok(device.clone());
        }
        let backend: &'static dyn Backend = match target {
            #[cfg(feature = "emulator")]
            Target::Cuda(index) if crate::faults::is_emulated(index) => {
                Box::leak(Box::new(crate::emulator::Emulator::open()?))
            }
            Target::Cuda(index) => Box::leak(Box::new(Cuda::open(index)?)),
            #[cfg(feature = "emulator")]
            Target::Emulated => Box::leak(Box::new(crate::emulator::Emulator::open()?)),
            #[cfg(not(feature = "emulator"))]
            Target::Emulated => return Err(crate::Error::NoEmulator),
        };
        let device = Device(Box::leak(Box::new(Shared {
            target,
            backend,
            heap: Heap::default(),
            lanes: Lanes::default(),
            modules: Modules::default(),
        })));
        open.insert(target, device.clone());
        Ok(device)
    }

    /// What this device was opened as.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// The device's fixed properties.
    pub fn info(&self) -> &Info {
        self.0.backend.info()
    }

    /// The device memory that this crate holds, idle blocks included.
    pub fn memory(&self) -> Memory {
        self.0.heap.memory()
    }

    /// The bytes of [`memory`](Self::memory) that are not for arenas, so that no wait frees them.
    pub fn resident_bytes(&self) -> u64 {
        self.heap().resident()
    }

    /// The device memory that nothing holds, in this process or another.
    pub fn free_bytes(&self) -> Result<u64> {
        self.0.backend.free_bytes()
    }

    /// From now on takes all memory from `pool`, and not from the driver. A device keeps the first
    /// pool that it is given.
    pub fn take_memory_from(&self, pool: &'static dyn Pool) {
        if self.0.heap.pool.set(pool).is_ok() {
            self.trim();
        }
    }

    /// From now on takes all memory from a pool of the driver's, unless the device has a pool already or offers none.
    /// Arenas and [transient memory](Stream::transient) then share what is free, and neither waits for the card.
    pub fn pool_memory(&self) {
        if let Some(pool) = self.0.backend.pool() {
            self.take_memory_from(pool);
        }
    }

    /// Lowers the peak to what is in use now.
    pub fn reset_peak(&self) {
        self.0.heap.reset_peak();
    }

    /// Frees the memory kept for reuse: idle arena blocks, what the driver's pool has free, and the tables of pooled streams.
    pub fn trim(&self) {
        self.0.lanes.trim();
        self.0.heap.trim(self);
        self.0.backend.trim_pool();
    }

    /// Allocates long-lived, uninitialised memory. Both this and the last drop are slow.
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        self.0.backend.attempt(Attempt::Allocation { bytes })?;
        Ok(Buffer::whole(self.0.heap.alloc(self, bytes)?, len))
    }

    /// Frees the cached blocks, and grows the pool to hold `bytes` in one step. Growing it later holds up every thread.
    #[doc(hidden)]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.heap().trim(self);
        // A pool keeps what it gets back.
        self.heap().alloc_transient(self, bytes).map(drop)
    }

    /// Takes a stream from the pool. It is not ordered with CUDA's default stream.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(
            self.clone(),
            self.0.lanes.take(self.0.backend)?,
        ))
    }

    /// Starts to compile and load `source`, and returns at once. Equal texts share one module.
    pub fn compile(&self, source: Source, priority: Priority) -> Module {
        self.0.modules.get(self, source, priority)
    }

    pub(crate) fn backend(&self) -> &'static dyn Backend {
        self.0.backend
    }

    pub(crate) fn heap(&self) -> &Heap {
        &self.0.heap
    }

    pub(crate) fn lanes(&self) -> &Lanes {
        &self.0.lanes
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}, {})", self.target(), self.info().name)
    }
}
