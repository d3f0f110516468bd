//! A segment's records on their way to the card. They lie in one pinned buffer, which is used again.

use std::{iter::zip, ops::Range, sync::Arc, thread};

use parking_lot::Mutex;
use vortica::device::{Device, Pinned};
use vortica_executor::Arena;

use crate::{
    Error,
    openvm::{
        cpu::CpuArenas,
        traces::{ArenaShape, RecordArenas},
    },
};

pub(crate) enum CardArenas {
    ForKernels(PinnedArenas),
    ForCpuChips(CpuArenas),
}

impl RecordArenas for CardArenas {
    fn free(&mut self) -> Vec<Arena<'_>> {
        match self {
            Self::ForKernels(arenas) => arenas.free(),
            Self::ForCpuChips(arenas) => arenas.free(),
        }
    }

    fn advance(&mut self, words: &[usize]) {
        match self {
            Self::ForKernels(arenas) => arenas.advance(words),
            Self::ForCpuChips(arenas) => arenas.advance(words),
        }
    }
}

/// The words that are pinned beforehand for each instruction. The longest record of RV32IM has so many.
const RECORD_WORDS: usize = 15;

/// The pinned buffers that no segment is using.
#[derive(Clone)]
pub(crate) struct IdleBuffers {
    /// The card that reads them. A benchmark of the host has none.
    device: Option<Device>,
    idle: Arc<Mutex<Vec<Pinned>>>,
}

impl IdleBuffers {
    pub fn new(device: Option<Device>) -> Self {
        Self {
            device,
            idle: Arc::default(),
        }
    }

    /// The longest, unless that has fewer `words`.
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
                Pinned::new(self.device.as_ref(), words)
                    .map_err(|_| Error::OutOfHostMemory("hold a segment's records"))
            }
        }
    }

    /// Pins buffers for `count` segments of so many `instructions`, side by side. What fails is tried again when it is
    /// needed.
    pub fn reserve(&self, count: usize, instructions: u64) {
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

pub(crate) struct PinnedArenas {
    /// The part of the buffer that each AIR has.
    places: Vec<Range<usize>>,
    /// The words of each AIR's records so far.
    used: Vec<usize>,
    /// It goes back to `buffers` when this is dropped.
    pinned: Option<Pinned>,
    buffers: IdleBuffers,
}

impl PinnedArenas {
    pub fn new(buffers: &IdleBuffers, shapes: &[ArenaShape]) -> Result<Self, Error> {
        let mut end = 0;
        let places = Vec::from_iter(shapes.iter().map(|shape| {
            let start = end;
            end += shape.rows * shape.record_words.unwrap_or(0);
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
}

impl RecordArenas for PinnedArenas {
    fn free(&mut self) -> Vec<Arena<'_>> {
        let mut rest = self.pinned.as_deref_mut().unwrap_or_default();
        let arenas = zip(&self.places, &self.used).map(|(place, &used)| {
            let words = rest
                .split_off_mut(..place.len())
                .expect("the places lie end to end");
            Arena {
                free: &mut words[used..],
                columns: None,
            }
        });
        arenas.collect()
    }

    fn advance(&mut self, words: &[usize]) {
        zip(&mut self.used, words).for_each(|(used, more)| *used += more);
    }
}

impl Drop for PinnedArenas {
    fn drop(&mut self) {
        self.buffers.idle.lock().extend(self.pinned.take());
    }
}
