//! Executing a program without proving it, to see what a proof would cost.

use std::time::{Duration, Instant};

use super::{ExecutorUsed, Prover};
use crate::{
    Error, Input, Program,
    openvm::{backend::memory_needs, executor::Executor, spec::Goal},
};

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
    /// Their rows, without padding.
    pub rows: u64,
    /// The cells of their main traces, padding included.
    pub cells: u64,
}

impl Execution {
    /// Cells of the segments' main traces, padding included.
    pub fn cells(&self) -> u64 {
        self.airs.iter().map(|it| it.cells).sum()
    }
}

impl Prover {
    /// Executes `program` and counts its traces' rows, without a device. Unless the config limits the
    /// segments, it cuts them as for one large card. It fails unless the program exits with code 0.
    pub fn execute(&self, program: &Program, input: &Input) -> Result<Execution, Error> {
        let config = self.keys.config();
        let limit = (config.segment_max_memory()).unwrap_or(memory_needs(true).largest_segment);
        let cutter = self.cutter(Goal::App, limit, 1)?;
        let (sizer, start) = (cutter.sizer.clone(), Instant::now());
        let airs = sizer.pk.per_air.iter().map(|air| AirSize {
            name: air.air_name.clone(),
            rows: 0,
            cells: 0,
        });
        let mut airs: Vec<_> = airs.collect();
        let mut executor = Executor::new(
            (config, program, input),
            cutter,
            Vec::new(),
            self.max_instructions,
        )?;
        let mut segments = 0;
        let last = loop {
            let (spec, _) = executor.next(self.cancellation.flag())?;
            let rows = &spec.segment.trace_heights;
            for (air, height) in sizer.padded(rows).enumerate() {
                let width = sizer.pk.per_air[air].vk.params.width.main_width();
                airs[air].rows += u64::from(rows[air]);
                airs[air].cells += height * width as u64;
            }
            segments += 1;
            if spec.last {
                break spec;
            }
        };
        airs.retain(|air| air.rows > 0);
        Ok(Execution {
            public_values: executor.public_values(),
            instructions: last.end(),
            executor: executor.used,
            segments,
            airs,
            time: start.elapsed(),
        })
    }
}
