//! A segment's records on their way to the card. They lie in one pinned buffer, which is used again.

use std::{iter::zip, ops::Range, sync::Arc, thread};

use parking_lot::Mutex;
use vortica::device::{Device, Pinned};
use vortica_executor::Arena;
use vortica_openvm::Error;

/// The words that are pinned beforehand for each instruction. The longest record of RV32IM has so many.
const RECORD_WORDS: usize = 15;

/// The pinned buffers that no segment is using.
#[derive(Clone)]
pub struct PinnedBuffers {
    /// The card that reads them. A benchmark of the host has none.
    device: Option<Device>,
    idle: Arc<Mutex<Vec<Pinned>>>,
}

impl PinnedBuffers {
    /// Pins nothing yet.
    pub fn new(device: Option<Device>) -> Self {
        Self {
            device,
            idle: Arc::default(),
        }
    }

    /// The longest idle buffer, or a new one if that has fewer `words`.
    fn take(&self, words: usize) -> Result<Pinned, Error> {
        let longest = {
            let mut idle = self.idle.lock();
            idle.sort_unstable_by_key(|it| it.len());
            idle.pop()
        };
        match longest.filter(|it| it.len() >= words) {
            Some(buffer) => Ok(buffer),
            None => {
                let _span = tracing::info_span!("pin_records").entered();
                Pinned::new(self.device.as_ref(), words).map_err(|_| Error::OutOfHostMemory)
            }
        }
    }

    /// Pins buffers for `count` segments of so many `instructions`, side by side. What fails is tried again when it is
    /// needed.
    pub(crate) fn reserve(&self, count: usize, instructions: u64) {
        let take = || self.take(RECORD_WORDS * instructions as usize);
        let buffers = thread::scope(|scope| {
            let threads = Vec::from_iter(
                (0..count).flat_map(|_| thread::Builder::new().spawn_scoped(scope, take)),
            );
            Vec::from_iter(threads.into_iter().filter_map(|it| it.join().ok()?.ok()))
        });
        self.idle.lock().extend(buffers);
    }
}

/// The arenas of one segment, in one pinned buffer.
pub struct PinnedArenas {
    /// The part of the buffer that each AIR has.
    places: Vec<Range<usize>>,
    /// The words of each AIR's records.
    pub(super) used: Vec<usize>,
    /// The buffer goes back to `buffers` when this is dropped.
    pinned: Option<Pinned>,
    buffers: PinnedBuffers,
}

impl PinnedArenas {
    pub(super) fn new(
        buffers: &PinnedBuffers,
        words: impl Iterator<Item = usize>,
    ) -> Result<Self, Error> {
        let mut end = 0;
        let places = Vec::from_iter(words.map(|words| {
            let start = end;
            end += words;
            start..end
        }));
        Ok(Self {
            used: vec![0; places.len()],
            places,
            pinned: Some(buffers.take(end)?),
            buffers: buffers.clone(),
        })
    }

    /// The records of each AIR.
    pub fn records(&self) -> Vec<&[u32]> {
        let pinned = self.pinned.as_deref().unwrap_or_default();
        let records =
            zip(&self.places, &self.used).map(|(place, &used)| &pinned[place.start..][..used]);
        records.collect()
    }

    pub(super) fn free(&mut self) -> Vec<Arena<'_>> {
        let mut rest = self.pinned.as_deref_mut().unwrap_or_default();
        let arenas = self.places.iter().map(|place| Arena {
            free: rest
                .split_off_mut(..place.len())
                .expect("the places lie end to end"),
            columns: None,
        });
        arenas.collect()
    }
}

impl Drop for PinnedArenas {
    fn drop(&mut self) {
        self.buffers.idle.lock().extend(self.pinned.take());
    }
}
