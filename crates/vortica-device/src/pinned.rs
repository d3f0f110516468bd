//! Host memory that a card reads without the CPU.

use std::ops::{Deref, DerefMut};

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
        // SAFETY: the memory stays mapped until `drop` has unpinned it.
        let pinned_by = device.filter(|it| unsafe { it.backend().pin(&mut memory) });
        Ok(Self {
            memory,
            pinned_by: pinned_by.cloned(),
        })
    }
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
