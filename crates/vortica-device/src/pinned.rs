//! Host memory that a card reads without the CPU.

use std::{
    hint,
    ops::{Deref, DerefMut},
    thread,
};

use memmap2::MmapMut;

use crate::{Device, Error, Result};

/// Words for [`Stream::upload_in_place`](crate::Stream::upload_in_place). Making and dropping them is slow, so keep them.
pub struct Pinned {
    memory: MmapMut,
    /// The device whose driver has pinned it, if one has.
    pinned_by: Option<Device>,
}

impl Pinned {
    /// So many zeroed `words`. Without a `device`, or if its driver will not pin them, copies from them are only slower.
    pub fn new(device: Option<&Device>, words: usize) -> Result<Self> {
        let mut memory = MmapMut::map_anon(words.max(1).saturating_mul(size_of::<u32>()))
            .map_err(|cause| Error::host("take host memory for records", cause))?;
        // Huge pages are pinned several times as fast.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        if device.is_some() {
            touch_pages(&mut memory);
        }
        // SAFETY: the memory stays mapped until `drop` has unpinned it.
        let pinned_by = device.filter(|it| unsafe { it.backend().pin(&mut memory) });
        Ok(Self {
            memory,
            pinned_by: pinned_by.cloned(),
        })
    }
}

/// The driver would have the system clear these pages on one core.
fn touch_pages(memory: &mut [u8]) {
    const PAGE_BYTES: usize = 4096;
    const BYTES_PER_THREAD: usize = 512 << 20;
    thread::scope(|scope| {
        for part in memory.chunks_mut(BYTES_PER_THREAD) {
            let touch = || {
                part.iter_mut()
                    .step_by(PAGE_BYTES)
                    .for_each(|it| *hint::black_box(it) = 0)
            };
            let _ = thread::Builder::new().spawn_scoped(scope, touch);
        }
    });
}

impl Deref for Pinned {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        bytemuck::cast_slice(&self.memory)
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.memory)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(device) = &self.pinned_by {
            // SAFETY: it was pinned, and whoever copied from it has waited for that.
            unsafe { device.backend().unpin(&mut self.memory) };
        }
    }
}
