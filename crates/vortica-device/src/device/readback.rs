//! Results that a kernel writes straight into host memory, sparing a copy and a synchronisation.

use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Pod;

use crate::{
    Error, Ptr, Result,
    backend::{ALIGNMENT, Backend, HostMemory, Queue},
    waiting::Wait,
};

/// The flag comes first, on a cache line of its own.
const DATA_OFFSET: usize = ALIGNMENT;
const FIRST_BUFFER_BYTES: usize = 1 << 20;
/// A query costs about a microsecond, during which the flag is not watched.
const SPINS_PER_QUERY: u64 = 1 << 12;

/// Room in host memory for one message from a kernel.
///
/// The kernel writes `data`, calls `__threadfence_system()`, and then writes `token` to `*flag`.
#[derive(Debug)]
#[must_use = "a readback is read by `Stream::receive`"]
pub struct Readback<T> {
    /// Where the elements go, aligned to 16 bytes.
    pub data: Ptr<T>,
    /// Where the token goes.
    pub flag: Ptr<u32>,
    /// The value that announces this message.
    pub token: u32,
    len: usize,
}

#[derive(Default)]
pub(crate) struct ReadbackBuffer {
    memory: Option<Box<dyn HostMemory>>,
    capacity: usize,
    token: u32,
}

impl ReadbackBuffer {
    pub(crate) fn reserve<T: Pod>(
        &mut self,
        backend: &dyn Backend,
        queue: &mut dyn Queue,
        len: usize,
    ) -> Result<Readback<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let needed = bytes.saturating_add(DATA_OFFSET);
        let memory = match &mut self.memory {
            Some(memory) if needed <= self.capacity => memory,
            slot => {
                // A kernel may still be writing a readback that nobody received.
                queue.synchronize()?;
                let capacity = needed.max(2 * self.capacity).max(FIRST_BUFFER_BYTES);
                let memory = slot.insert(backend.map_host(capacity)?);
                self.capacity = capacity;
                memory
            }
        };
        // Zero is what a new flag holds.
        self.token = self.token.checked_add(1).unwrap_or(1);
        let flag = Ptr::<u8>::new(memory.device_address());
        let data = flag.add(DATA_OFFSET);
        // SAFETY: the range is within the buffer, and any earlier readback is void.
        unsafe { backend.poison(data.address(), bytes) };
        Ok(Readback {
            data: data.cast(),
            flag: flag.cast(),
            token: self.token,
            len,
        })
    }

    pub(crate) fn collect<T: Pod>(
        &self,
        queue: &mut dyn Queue,
        readback: Readback<T>,
    ) -> Result<Vec<T>> {
        let bytes = readback.len * size_of::<T>();
        let memory = self.memory.as_ref().filter(|memory| {
            (readback.flag.address(), readback.token) == (memory.device_address(), self.token)
                && DATA_OFFSET + bytes <= self.capacity
        });
        let Some(memory) = memory else {
            return Err(Error::Misuse(
                "only a stream's latest readback can be received".into(),
            ));
        };
        // SAFETY: the buffer starts with an aligned word, which the host reads only atomically.
        let flag = unsafe { AtomicU32::from_ptr(memory.host().cast().as_ptr()) };
        wait(queue, || flag.load(Ordering::Acquire) == readback.token)?;
        let mut values = vec![T::zeroed(); readback.len];
        // SAFETY: the range is within the buffer, and the flag says that the kernel is done with it.
        unsafe {
            let data = memory.host().add(DATA_OFFSET).as_ptr();
            data.copy_to_nonoverlapping(values.as_mut_ptr().cast(), bytes);
        }
        Ok(values)
    }
}

fn wait(queue: &mut dyn Queue, arrived: impl Fn() -> bool) -> Result<()> {
    let mut wait = Wait::begin();
    let mut spins = 0u64;
    while !arrived() {
        spins += 1;
        let is_time_to_ask = wait.pause() || spins.is_multiple_of(SPINS_PER_QUERY);
        // The second look matters: the kernel may have finished since the first.
        if is_time_to_ask && !arrived() && queue.is_idle()? && !arrived() {
            return Err(Error::Misuse(
                "the stream finished without sending its readback".into(),
            ));
        }
    }
    Ok(())
}
