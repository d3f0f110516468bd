//! When each stage and kernel ran, by the device's clock, and what the host's threads did meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    sync::Arc,
    thread::{self, ThreadId},
    time::Instant,
};

use parking_lot::Mutex;
use serde_json::json;

use crate::backend::Queue;

const FORMAT_VERSION: u32 = 1;
/// The number of the first track of host threads, above those of any streams.
const FIRST_HOST_TRACK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Track {
    Stages,
    Kernels,
    /// A thread of the host.
    Host,
}

impl Track {
    fn name(self) -> &'static str {
        match self {
            Self::Stages => "stages",
            Self::Kernels => "kernels",
            Self::Host => "host",
        }
    }

    fn id(self, lane: usize) -> usize {
        match self {
            Self::Host => FIRST_HOST_TRACK + lane,
            _ => 1 + 2 * lane + self as usize,
        }
    }
}

#[derive(Debug)]
struct Event {
    name: String,
    lane: usize,
    track: Track,
    /// The host's time when the stream began to record.
    origin: Instant,
    start_ms: f64,
    duration_ms: f64,
}

/// The stages and kernels of the streams recorded into it. Clones share one record.
#[derive(Clone, Default, Debug)]
pub struct Timeline {
    events: Arc<Mutex<Vec<Event>>>,
    /// The name of each of the host's lanes.
    threads: Arc<Mutex<Vec<(ThreadId, String)>>>,
}

impl Timeline {
    /// An empty timeline.
    pub fn new() -> Self {
        Self::default()
    }

    /// Notes that the calling thread has been at `name` since `start`.
    #[doc(hidden)]
    pub fn add_host_span(&self, name: String, start: Instant) {
        let duration = start.elapsed();
        let thread = thread::current();
        let lane = {
            let mut threads = self.threads.lock();
            let known = threads.iter().position(|(id, _)| *id == thread.id());
            known.unwrap_or_else(|| {
                threads.push((thread.id(), thread.name().unwrap_or("helper").to_owned()));
                threads.len() - 1
            })
        };
        self.events.lock().push(Event {
            name,
            lane,
            track: Track::Host,
            origin: start,
            start_ms: 0.0,
            duration_ms: duration.as_secs_f64() * 1e3,
        });
    }

    /// Writes a Chrome trace, which Perfetto opens. Each stream has a track of stages and one of
    /// kernels, and each thread of the host has one.
    pub fn write_json(&self, mut writer: impl Write) -> io::Result<()> {
        let events = self.events.lock();
        let zero = events
            .iter()
            .map(|event| event.origin)
            .min()
            .unwrap_or_else(Instant::now);
        let tracks: BTreeSet<_> = events
            .iter()
            .map(|event| (event.lane, event.track))
            .collect();
        let names = tracks.into_iter().map(|(lane, track)| {
            let name = match track {
                Track::Host => self.threads.lock()[lane].1.clone(),
                _ => format!("stream {lane} {}", track.name()),
            };
            json!({
                "ph": "M", "name": "thread_name", "pid": 1, "tid": track.id(lane),
                "args": { "name": name },
            })
        });
        let intervals = events.iter().map(|event| {
            let start_us = (event.origin - zero).as_secs_f64() * 1e6 + event.start_ms * 1e3;
            json!({
                "ph": "X", "name": event.name, "cat": event.track.name(),
                "pid": 1, "tid": event.track.id(event.lane),
                "ts": start_us, "dur": event.duration_ms * 1e3,
            })
        });
        let trace = json!({
            "traceEvents": names.chain(intervals).collect::<Vec<_>>(),
            "otherData": { "version": FORMAT_VERSION },
        });
        writer.write_all(&serde_json::to_vec(&trace)?)?;
        writer.flush()
    }

    /// Each kernel's name, launches and total milliseconds, the costliest first.
    pub fn totals(&self) -> Vec<(String, usize, f64)> {
        let events = self.events.lock();
        let mut sums = BTreeMap::<&str, (usize, f64)>::new();
        for event in events.iter().filter(|event| event.track == Track::Kernels) {
            let (launches, ms) = sums.entry(&event.name).or_default();
            *launches += 1;
            *ms += event.duration_ms;
        }
        let mut totals: Vec<_> = sums
            .into_iter()
            .map(|(name, (launches, ms))| (name.to_owned(), launches, ms))
            .collect();
        totals.sort_by(|a, b| b.2.total_cmp(&a.2));
        totals
    }
}

/// An interval between two marks of a queue.
struct Pending {
    name: String,
    track: Track,
    start: usize,
    end: Option<usize>,
}

/// Collects one stream's intervals. A mark that fails only loses its interval: if the cause is a
/// fault, the stream's own calls report it.
pub(crate) struct Recorder {
    timeline: Timeline,
    origin: Instant,
    pending: Vec<Pending>,
}

impl Recorder {
    /// Ties the queue's first mark to the host's clock, which all streams share.
    pub(crate) fn start(timeline: &Timeline, queue: &mut dyn Queue) -> Option<Self> {
        queue.mark().and_then(|_| queue.synchronize()).ok()?;
        Some(Self {
            timeline: timeline.clone(),
            origin: Instant::now(),
            pending: Vec::new(),
        })
    }

    pub(crate) fn redirect(&mut self, timeline: &Timeline) {
        self.timeline = timeline.clone();
    }

    pub(crate) fn open(
        &mut self,
        queue: &mut dyn Queue,
        track: Track,
        name: &str,
    ) -> Option<usize> {
        let name = name.to_owned();
        self.pending.push(Pending {
            name,
            track,
            start: queue.mark().ok()?,
            end: None,
        });
        Some(self.pending.len() - 1)
    }

    pub(crate) fn close(&mut self, queue: &mut dyn Queue, index: usize) {
        self.pending[index].end = queue.mark().ok();
    }

    pub(crate) fn finish(self, lane: usize, times: &[f64]) {
        let events = self.pending.into_iter().filter_map(
            |Pending {
                 name,
                 track,
                 start,
                 end,
             }| {
                let start_ms = times[start];
                let duration_ms = times[end?] - times[start];
                Some(Event {
                    name,
                    lane,
                    track,
                    origin: self.origin,
                    start_ms,
                    duration_ms,
                })
            },
        );
        self.timeline.events.lock().extend(events);
    }
}
