//! A segment's records on their way to the card. Those of RV32IM are nearly all, and lie in one pinned buffer.

use std::{iter::zip, ops::Range, sync::Arc, thread};

use parking_lot::Mutex;
use vortica::device::{Device, Pinned};

use crate::{
    Error,
    traces::{Arena, ArenaShape, RecordArenas},
};

/// The words that each instruction of RV32IM has room for. The longest record, a load's or a store's, has 15.
const RECORD_WORDS: usize = 16;

/// The pinned buffers that no segment is using.
#[derive(Clone, Default)]
pub(super) struct IdleBuffers(Arc<Mutex<Vec<Pinned>>>);

impl IdleBuffers {
    /// The longest, unless that has fewer `words`.
    fn take(&self, device: &Device, words: usize) -> Result<Pinned, Error> {
        let longest = {
            let mut idle = self.0.lock();
            idle.sort_unstable_by_key(|it| it.len());
            idle.pop()
        };
        match longest.filter(|it| it.len() >= words) {
            Some(buffer) => Ok(buffer),
            None => {
                let _span = tracing::info_span!("pin_records").entered();
                Pinned::new(device, words)
                    .map_err(|_| Error::OutOfHostMemory("hold a segment's records"))
            }
        }
    }

    /// Pins buffers for `count` segments of so many `instructions`, side by side. What fails is tried again when it is
    /// needed.
    pub fn reserve(&self, device: &Device, count: usize, instructions: u64) {
        let take = || self.take(device, RECORD_WORDS * instructions as usize);
        let buffers = thread::scope(|scope| {
            let threads = Vec::from_iter(
                (0..count).flat_map(|_| thread::Builder::new().spawn_scoped(scope, take)),
            );
            Vec::from_iter(threads.into_iter().filter_map(|it| it.join().ok()?.ok()))
        });
        self.0.lock().extend(buffers);
    }
}

/// Where one AIR's records lie.
enum Place {
    Pinned(Range<usize>),
    /// Its pages take no memory until they are written.
    Own(Vec<u32>),
}

pub(crate) struct CardArenas {
    places: Vec<Place>,
    /// The words of each AIR's records so far.
    used: Vec<usize>,
    /// It goes back to `idle` when this is dropped.
    pinned: Option<Pinned>,
    idle: IdleBuffers,
}

impl CardArenas {
    pub(super) fn new(
        device: &Device,
        idle: &IdleBuffers,
        shapes: &[ArenaShape],
    ) -> Result<Self, Error> {
        let mut end = 0;
        let places = Vec::from_iter(shapes.iter().map(|shape| {
            if !shape.is_rv32im {
                // No record is longer than the rows that it becomes.
                return Place::Own(vec![0; shape.rows * shape.width]);
            }
            let start = end;
            end += shape.rows * RECORD_WORDS;
            Place::Pinned(start..end)
        }));
        Ok(Self {
            used: vec![0; places.len()],
            places,
            pinned: Some(idle.take(device, end)?),
            idle: idle.clone(),
        })
    }

    /// The records of each AIR.
    pub(super) fn records(&self) -> Vec<&[u32]> {
        let pinned = self.pinned.as_deref().unwrap_or_default();
        let records = zip(&self.places, &self.used).map(|(place, &used)| match place {
            Place::Pinned(range) => &pinned[range.start..][..used],
            Place::Own(words) => &words[..used],
        });
        records.collect()
    }
}

impl RecordArenas for CardArenas {
    fn free(&mut self) -> Vec<Arena<'_>> {
        let mut rest = self.pinned.as_deref_mut().unwrap_or_default();
        let arenas = zip(&mut self.places, &self.used).map(|(place, &used)| {
            let words = match place {
                Place::Pinned(range) => rest
                    .split_off_mut(..range.len())
                    .expect("the ranges lie end to end"),
                Place::Own(words) => words,
            };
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

impl Drop for CardArenas {
    fn drop(&mut self) {
        self.idle.0.lock().extend(self.pinned.take());
    }
}
