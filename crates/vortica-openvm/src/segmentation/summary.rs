//! Executing a program without proving it, to see what a proof would cost.

use std::{
    iter::zip,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use super::{cuts::Cutter, segmenter::Segmenter};
use crate::{Error, ExecutorUsed, Run};

/// A run that has exited with code 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Execution {
    /// The bytes that the guest revealed.
    pub public_values: Vec<u8>,
    /// Instructions executed.
    pub instructions: u64,
    /// What executed them.
    pub executor: ExecutorUsed,
    /// Segments that they were cut into.
    pub segments: usize,
    /// Each AIR that has a trace, in the order of the key.
    pub airs: Vec<AirSize>,
    /// The time from the input to the guest's exit, without making the key.
    pub time: Duration,
}

/// The traces of one AIR, summed over all segments. Poseidon2's are an upper bound, since equal compressions
/// share a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AirSize {
    /// The AIR's name in the key.
    pub name: String,
    /// The rows of the AIR's traces, without padding.
    pub rows: u64,
    /// The cells of their main traces, padding included.
    pub cells: u64,
}

impl Execution {
    /// Cells of the segments' main traces, padding included.
    pub fn cells(&self) -> u64 {
        self.airs.iter().map(|it| it.cells).sum()
    }

    /// Executes `run`, and counts the rows of its traces. It fails unless the guest exits with code 0, and gives up
    /// once `stop` is set.
    pub fn of(run: &Run, cutter: Cutter, stop: &AtomicBool) -> Result<Self, Error> {
        let start = Instant::now();
        let sizer = cutter.sizer.clone();
        let keys = &sizer.layout.pk.per_air;
        let mut airs = Vec::from_iter(keys.iter().map(|air| AirSize {
            name: air.air_name.clone(),
            rows: 0,
            cells: 0,
        }));
        let mut segmenter = Segmenter::new(run, cutter, Vec::new())?;
        let mut segments = 0;
        let last = loop {
            let (spec, _) = segmenter.next(stop)?;
            let rows = &spec.segment.trace_heights;
            for (air, (&rows, height)) in zip(rows, sizer.padded(rows)).enumerate() {
                airs[air].rows += u64::from(rows);
                airs[air].cells += height * keys[air].vk.params.width.main_width() as u64;
            }
            segments += 1;
            if spec.last {
                break spec;
            }
        };
        airs.retain(|air| air.rows > 0);
        Ok(Self {
            public_values: segmenter.public_values(),
            instructions: last.end(),
            executor: segmenter.executor,
            segments,
            airs,
            time: start.elapsed(),
        })
    }
}
