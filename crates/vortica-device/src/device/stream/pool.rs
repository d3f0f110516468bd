//! What a stream leaves behind for the next one, so that a warm stream allocates nothing.

use std::{
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;

use crate::{
    Buffer, Device, Result,
    backend::{Backend, Queue},
    device::readback::ReadbackBuffer,
};

/// Each idle lane holds a ring of pinned memory; more lanes save allocations under more threads.
const MAX_IDLE_LANES: usize = 16;
const FIRST_TABLE_CHUNK_BYTES: usize = 256 << 10;
/// Tables above this are freed with their stream, at the price of allocating them again.
const MAX_KEPT_TABLE_BYTES: usize = 64 << 20;
const TABLE_ALIGNMENT: usize = 16;

/// The reusable parts of a stream.
pub(crate) struct Lane {
    pub(crate) id: usize,
    pub(crate) queue: Box<dyn Queue>,
    pub(crate) tables: Tables,
    pub(crate) readback_buffer: ReadbackBuffer,
}

#[derive(Default)]
pub(crate) struct Lanes(Mutex<Vec<Lane>>);

impl Lanes {
    pub(crate) fn take(&self, backend: &dyn Backend) -> Result<Lane> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let idle = self.0.lock().pop();
        if let Some(mut lane) = idle {
            // A buffer that has outlived its stream keeps its chunk to itself.
            lane.tables.chunks.retain(|chunk| !chunk.is_shared());
            return Ok(lane);
        }
        Ok(Lane {
            queue: backend.queue()?,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            tables: Tables::default(),
            readback_buffer: ReadbackBuffer::default(),
        })
    }

    /// Keeps a lane whose work has finished.
    pub(crate) fn give_back(&self, mut lane: Lane) {
        lane.tables.rewind();
        let mut idle = self.0.lock();
        if idle.len() < MAX_IDLE_LANES {
            idle.push(lane);
        }
    }

    pub(crate) fn trim(&self) {
        // Freeing waits for the device, so it happens outside the lock.
        let tables: Vec<_> = self
            .0
            .lock()
            .iter_mut()
            .map(|lane| mem::take(&mut lane.tables))
            .collect();
        drop(tables);
    }
}

/// A bump allocator over chunks that double in size.
#[derive(Default)]
pub(crate) struct Tables {
    chunks: Vec<Buffer<u8>>,
    current: usize,
    used: usize,
}

impl Tables {
    pub(crate) fn take(&mut self, device: &Device, bytes: usize) -> Result<Buffer<u8>> {
        loop {
            if self.current == self.chunks.len() {
                let grown = self
                    .chunks
                    .last()
                    .map_or(FIRST_TABLE_CHUNK_BYTES, |last| 2 * last.len());
                let len = grown.min(MAX_KEPT_TABLE_BYTES).max(bytes);
                self.chunks
                    .push(Buffer::whole(device.heap().alloc(device, len)?, len));
            }
            let chunk = &self.chunks[self.current];
            let start = self.used.next_multiple_of(TABLE_ALIGNMENT);
            if start.saturating_add(bytes) <= chunk.len() {
                self.used = start + bytes;
                return Ok(chunk.slice(start..self.used));
            }
            self.current += 1;
            self.used = 0;
        }
    }

    fn rewind(&mut self) {
        let mut total = 0;
        self.chunks.retain(|chunk| {
            total += chunk.len();
            total <= MAX_KEPT_TABLE_BYTES
        });
        self.current = 0;
        self.used = 0;
    }
}
