//! Takes the compiler's place on processors that it does not serve.

use std::{convert::Infallible, sync::Arc};

use crate::{Fault, Program, Unsupported, interpreter::Interpreter, meter::Counts};

/// A compiled program, of which there are none here.
pub struct Code(Infallible);

impl Code {
    /// Always fails.
    pub fn new(_: Arc<Program>) -> Result<Self, Unsupported> {
        Err(Unsupported::Processor)
    }

    /// What was compiled.
    pub fn program(&self) -> &Program {
        match self.0 {}
    }

    pub(crate) unsafe fn run(&self, _: &mut Interpreter<Counts>, _: u64) -> Result<u64, Fault> {
        match self.0 {}
    }
}
