//! Reads the incumbent's own count of the device bytes that it has in use.
//!
//! Its allocator publishes that count, and its high-water mark, only as `metrics` gauges.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use metrics::{
    Counter, Gauge, GaugeFn, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit,
    with_local_recorder,
};
use openvm_cuda_common::memory_manager::MemTracker;

const LABEL: &str = "bench";

/// Short beside any stage of a proof.
const SAMPLING_PERIOD: Duration = Duration::from_micros(20);

/// Keeps the largest value that one gauge is set to.
struct Watch {
    gauge: &'static str,
    largest: Arc<Largest>,
}

#[derive(Default)]
struct Largest(AtomicUsize);

impl GaugeFn for Largest {
    fn increment(&self, _: f64) {}
    fn decrement(&self, _: f64) {}

    fn set(&self, bytes: f64) {
        self.0.fetch_max(bytes as usize, Relaxed);
    }
}

impl Recorder for Watch {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        if key.name() == self.gauge {
            Gauge::from_arc(self.largest.clone())
        } else {
            Gauge::noop()
        }
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

impl Watch {
    fn new(gauge: &'static str) -> Self {
        Self {
            gauge,
            largest: Arc::default(),
        }
    }

    /// Has the allocator publish, and returns the largest value so far.
    fn sample(&self) -> usize {
        with_local_recorder(self, || MemTracker::start(LABEL).emit_metrics());
        self.largest.0.load(Relaxed)
    }
}

fn in_use() -> usize {
    Watch::new("gpu_mem.current_bytes").sample()
}

/// How many more bytes are in use after `work` than before.
pub(crate) fn growth<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = in_use();
    (work(), in_use().saturating_sub(before))
}

/// How many more bytes are in use at the peak of `work` than before.
///
/// The prover resets the high-water mark between its stages, so the mark is read both whenever the
/// prover publishes it and from a second thread. A missed peak would favour the incumbent.
pub(crate) fn peak_growth<T>(work: impl FnOnce() -> T) -> (T, usize) {
    MemTracker::start(LABEL).reset_peak();
    let before = in_use();
    let watch = &Watch::new("gpu_mem.local_peak_bytes");
    let result = thread::scope(|scope| {
        // The sender is dropped when `work` returns or panics, which ends the sampling.
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(SAMPLING_PERIOD) == Err(RecvTimeoutError::Timeout) {
                watch.sample();
            }
        });
        with_local_recorder(watch, work)
    });
    (result, watch.sample().saturating_sub(before))
}
