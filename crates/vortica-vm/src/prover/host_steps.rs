//! A run's steps on the host, one by one, for the benchmarks that need no card. It changes as they do.

use std::sync::Arc;

use vortica_runtime::{self as runtime, Segment};

use super::{Prover, run::Run};
pub use crate::openvm::checkpoint::Checkpoint;
use crate::{
    Error, Input, Program,
    openvm::{
        card::arenas::{IdleBuffers, PinnedArenas},
        guest::Guest,
        recorder::Recorder,
        sizer::SegmentSizer,
        spec::{Goal, SegmentSpec},
    },
};

/// The host's steps for one program and its input.
pub struct HostSteps<'a> {
    run: Run<'a>,
    program: &'a Program,
    input: &'a Input,
    sizer: SegmentSizer,
    guest: Guest,
    recorder: Recorder,
    buffers: IdleBuffers,
}

/// What the time of a segment's steps follows from.
#[derive(Clone, Copy)]
pub struct SegmentSize {
    /// The instructions executed in the segment.
    pub instructions: u64,
    /// Of its proof, in cells, by the measure that cuts are chosen by.
    pub cost: f64,
}

impl<'a> HostSteps<'a> {
    /// Decodes the program, and makes a guest for its records.
    pub fn new(prover: &'a Prover, program: &'a Program, input: &'a Input) -> Result<Self, Error> {
        let sizer = prover.backend.sizer()?;
        let recorder = Recorder::new(&sizer.layout, program);
        Ok(Self {
            run: Run::new(prover, program, input, Goal::App, None),
            program,
            input,
            guest: Guest::new(&prover.keys.config().system().memory_config)?,
            recorder: recorder?,
            buffers: IdleBuffers::new(None),
            sizer,
        })
    }

    /// The first execution, with all of the program compiled.
    pub fn executor(&self) -> runtime::Result<impl runtime::Executor<Checkpoint = Checkpoint>> {
        self.sizer.layout.native.load(self.program)?;
        runtime::Guest::executor(&self.run, Vec::new())
    }

    /// Measures the segments that it cuts.
    pub fn sizes(&self) -> impl Fn(&Segment) -> Result<SegmentSize, Error> + Send + Sync + use<> {
        let sizer = self.sizer.clone();
        move |segment| {
            let segment = SegmentSpec::decode(segment)?.segment;
            Ok(SegmentSize {
                instructions: segment.num_insns,
                cost: sizer.cost(&segment.trace_heights),
            })
        }
    }

    /// Restores the `start` of such a segment and records it for our kernels. It returns the records' bytes.
    pub fn record(&mut self, start: &Arc<Checkpoint>, segment: &Segment) -> Result<usize, Error> {
        let (segment, layout) = (SegmentSpec::decode(segment)?.segment, &self.sizer.layout);
        let mut arenas = PinnedArenas::new(&self.buffers, &layout.arenas(&segment.trace_heights))?;
        self.guest.restore(start)?;
        let start = (&mut self.guest, self.input);
        let (system, memory) =
            (self.recorder).record(layout, start, &mut arenas, segment.num_insns)?;
        self.guest
            .take_back(memory, system.touched_memory.iter().map(|it| it.0));
        Ok(arenas.records().into_iter().map(size_of_val).sum())
    }
}
