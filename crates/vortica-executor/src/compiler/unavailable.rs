//! Takes the compiler's place on processors that it does not serve.

use std::{ops::Range, sync::Arc};

use crate::{
    Fault, Program, Unsupported, counts::Counts, interpreter::Interpreter, recording::Recording,
};

/// A program for a [`Meter`](crate::Meter), which here interprets all of it.
pub struct Code(Arc<Program>);

impl Code {
    /// Always fails.
    pub fn new(_: Arc<Program>) -> Result<Self, Unsupported> {
        Err(Unsupported::Processor)
    }

    /// The program as it stays on this processor.
    pub fn uncompiled(program: Arc<Program>) -> Self {
        Self(program)
    }

    /// The same, since no region is compiled here.
    pub fn with_threshold(program: Arc<Program>, _threshold: u32) -> Self {
        Self(program)
    }

    /// Always fails.
    pub fn check_compilable(&self) -> Result<(), Unsupported> {
        Err(Unsupported::Processor)
    }

    /// Always fails.
    pub fn compile(&self) -> Result<(), Unsupported> {
        self.check_compilable()
    }

    /// What is run.
    pub fn program(&self) -> &Program {
        &self.0
    }

    pub(crate) unsafe fn run(&self, _: &mut Interpreter<Counts>, _: u64) -> u64 {
        0
    }
}

/// A program for any number of [`Recorder`](crate::Recorder)s, which here interpret all of it.
pub struct RecordingCode(Arc<Program>);

impl RecordingCode {
    /// No code is compiled on this processor, so the threshold has no effect.
    pub const THRESHOLD: u32 = u32::MAX;

    /// Compiles nothing.
    pub fn new(program: Arc<Program>, _threshold: u32) -> Self {
        Self(program)
    }

    /// What is run.
    pub fn program(&self) -> &Program {
        &self.0
    }

    pub(crate) unsafe fn run(&self, _: &mut Interpreter<Recording>, _: u64) -> Result<u64, Fault> {
        Ok(0)
    }

    pub(crate) fn blocks(&self) -> &[Range<usize>] {
        &[]
    }
}
