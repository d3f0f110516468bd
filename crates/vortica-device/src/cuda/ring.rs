//! A fixed ring of pinned memory, through which host data reaches the card.
//!
//! The ring is cut into slots. A slot's event is recorded when the slot is left and awaited when it
//! is next entered, so no byte is overwritten while a copy may still read it.

use std::{num::NonZero, panic, sync::LazyLock, thread};

use cudarc::driver::sys::{self, CUevent_flags};

use super::{
    driver::{Context, Status},
    handles::{Event, Pinned, RawStream},
};
use crate::{Error, Result, backend::HostMemory};

const SLOT_BYTES: usize = 2 << 20;
const SLOTS: usize = 16;
/// One core cannot feed the bus. From this size on, more are worth the cost of starting threads.
const PARALLEL_BYTES: usize = 2 * SLOT_BYTES;
/// Each copying thread fills one slot while the card reads another.
static COPIERS: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(SLOTS / 2)
});

pub(super) struct Ring {
    memory: Pinned,
    drained: Vec<Event>,
    slot: usize,
    used: usize,
}

impl Ring {
    pub(super) fn new(context: Context) -> Result<Self> {
        let event = |_| Event::new(context, CUevent_flags::CU_EVENT_DISABLE_TIMING);
        let drained = (0..SLOTS).map(event).collect::<Result<_>>()?;
        Ok(Self {
            memory: Pinned::new(context, SLOTS * SLOT_BYTES)?,
            drained,
            slot: 0,
            used: 0,
        })
    }

    /// # Safety
    /// The device range is valid, and the ring is always used with the same stream.
    pub(super) unsafe fn upload(&mut self, stream: &RawStream, to: u64, from: &[u8]) -> Result<()> {
        if from.len() >= PARALLEL_BYTES {
            // SAFETY: as for this function.
            return unsafe { self.upload_in_parallel(stream, to, from) };
        }
        for (to, piece) in pieces(to, from, SLOT_BYTES) {
            let offset = self.reserve(stream, piece.len())?;
            // SAFETY: the room was just reserved, and the piece is within the caller's range.
            unsafe { self.send(stream, offset, to, piece)? };
        }
        Ok(())
    }

    /// # Safety
    /// As for `upload`.
    pub(super) unsafe fn download(
        &mut self,
        stream: &RawStream,
        to: &mut [u8],
        from: u64,
    ) -> Result<()> {
        // The driver stages large copies well enough; it is the latency of small ones that matters.
        let staged = to.len() <= SLOT_BYTES;
        let target = if staged {
            let offset = self.reserve(stream, to.len())?;
            self.memory.host().as_ptr().wrapping_add(offset)
        } else {
            to.as_mut_ptr()
        };
        // SAFETY: `target` has room for the bytes, which have arrived once the stream is idle.
        unsafe {
            sys::cuMemcpyDtoHAsync_v2(target.cast(), from, to.len(), stream.bind()?)
                .during("copying from the card")?;
            stream.synchronize()?;
            if staged {
                target.copy_to_nonoverlapping(to.as_mut_ptr(), to.len());
            }
        }
        Ok(())
    }

    /// The offset of `bytes`, at most a slot, that no copy is reading.
    fn reserve(&mut self, stream: &RawStream, bytes: usize) -> Result<usize> {
        let mut start = self.used.next_multiple_of(64);
        if start + bytes > SLOT_BYTES {
            let next = (self.slot + 1) % SLOTS;
            self.drained[self.slot].record(stream)?;
            self.drained[next].wait()?;
            self.slot = next;
            start = 0;
        }
        self.used = start + bytes;
        Ok(self.slot * SLOT_BYTES + start)
    }

    /// Gives each thread a part of the data and two slots of its own.
    ///
    /// # Safety
    /// As for `upload`.
    unsafe fn upload_in_parallel(
        &mut self,
        stream: &RawStream,
        to: u64,
        from: &[u8],
    ) -> Result<()> {
        self.drained[self.slot].record(stream)?;
        self.used = SLOT_BYTES;
        let ring = &*self;
        let copy_part = |copier: usize, to, part| {
            for (index, (to, piece)) in pieces(to, part, SLOT_BYTES).enumerate() {
                let slot = 2 * copier + index % 2;
                ring.drained[slot].wait()?;
                // SAFETY: the slot is this thread's and drained; the piece is within the range.
                unsafe { ring.send(stream, slot * SLOT_BYTES, to, piece)? };
                ring.drained[slot].record(stream)?;
            }
            Ok(())
        };
        let part_bytes = from.len().div_ceil(*COPIERS).next_multiple_of(SLOT_BYTES);
        thread::scope(|scope| {
            let spawn = |(copier, (to, part))| {
                thread::Builder::new().spawn_scoped(scope, move || copy_part(copier, to, part))
            };
            let copiers: Vec<_> = pieces(to, from, part_bytes)
                .enumerate()
                .map(spawn)
                .collect();
            copiers.into_iter().try_for_each(|copier| {
                let copier = copier.map_err(|error| Error::host("start a thread", error))?;
                copier
                    .join()
                    .unwrap_or_else(|payload| panic::resume_unwind(payload))
            })
        })
    }

    /// # Safety
    /// Nothing else uses the ring's bytes at `offset`, and the device range is valid.
    unsafe fn send(&self, stream: &RawStream, offset: usize, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: as for this function.
        unsafe {
            let staged = self.memory.host().as_ptr().add(offset);
            staged.copy_from_nonoverlapping(from.as_ptr(), from.len());
            sys::cuMemcpyHtoDAsync_v2(to, staged.cast(), from.len(), stream.bind()?)
        }
        .during("copying to the card")
    }
}

/// Cuts data into pieces of `bytes`, each with its device address.
fn pieces(to: u64, from: &[u8], bytes: usize) -> impl Iterator<Item = (u64, &[u8])> {
    from.chunks(bytes)
        .enumerate()
        .map(move |(index, piece)| (to + (index * bytes) as u64, piece))
}
