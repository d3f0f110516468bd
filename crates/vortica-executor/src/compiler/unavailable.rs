//! Takes the compiler's place on processors that it does not serve.

use std::{convert::Infallible, ops::Range, sync::Arc};

use crate::{
    Fault, Program, Unsupported, interpreter::Interpreter, meter::Counts, recorder::Recording,
};

/// A compiled program, of which there are none here.
pub struct Code(Infallible);

impl Code {
    /// Always fails.
    pub fn new(_: Arc<Program>) -> Result<Self, Unsupported> {
        Err(Unsupported::Processor)
    }

    /// Always fails.
    pub fn uncompiled(program: Arc<Program>) -> Result<Self, Unsupported> {
        Self::new(program)
    }

    /// There is none to compile.
    pub fn compile(&self) -> Result<(), Unsupported> {
        match self.0 {}
    }

    /// What was compiled.
    pub fn program(&self) -> &Program {
        match self.0 {}
    }

    pub(crate) unsafe fn run(&self, _: &mut Interpreter<Counts>, _: u64) -> Result<u64, Fault> {
        match self.0 {}
    }
}

/// A program for any number of [`Recorder`](crate::Recorder)s, which here interpret all of it.
pub struct RecordingCode(Arc<Program>);

impl RecordingCode {
    /// It has no effect here.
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
