//! A run's steps on the host, one by one, for the benchmarks that need no card. It changes as they do.

use std::sync::Arc;

use openvm_circuit::arch::{Arena, DenseRecordArena};
use vortica_runtime::{self as runtime, Segment};

use super::{Prover, run::Run};
use crate::{
    Error, Input, Program,
    openvm::{
        checkpoint::Checkpoint,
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
    /// The record arena of each AIR. They are used again, as the pinned ones of a card are.
    arenas: Vec<DenseRecordArena>,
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
            arenas: Vec::new(),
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

    /// Restores the `start` of such a segment and records it for the GPU chips. It returns the records' bytes.
    pub fn record(&mut self, start: &Arc<Checkpoint>, segment: &Segment) -> Result<usize, Error> {
        let (segment, layout) = (SegmentSpec::decode(segment)?.segment, &self.sizer.layout);
        let shapes = layout.arenas(&segment.trace_heights);
        self.arenas
            .resize_with(shapes.len(), || DenseRecordArena::with_byte_capacity(0));
        for (arena, shape) in self.arenas.iter_mut().zip(shapes) {
            *arena = match shape.is_rv32im {
                true if arena.records_buffer.get_ref().len() >= 64 * shape.rows => {
                    arena.records_buffer.set_position(0);
                    continue;
                }
                _ => DenseRecordArena::with_capacity(shape.rows, shape.width),
            };
        }
        self.guest.restore(start)?;
        let start = (&mut self.guest, self.input);
        let (system, memory) =
            (self.recorder).record(layout, start, &mut self.arenas, segment.num_insns)?;
        self.guest
            .take_back(memory, system.touched_memory.iter().map(|it| it.0));
        Ok(self
            .arenas
            .iter()
            .map(|it| it.records_buffer.position() as usize)
            .sum())
    }
}
