//! A program with its input.

use std::{
    io::{self, Write},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{Input, Program};

/// Takes the bytes that a guest prints. They are not constrained, so they need not be text, and a failure to write
/// them fails no run.
pub type Prints = Arc<Mutex<dyn Write + Send>>;

/// One execution of a program, from its first instruction to its exit.
#[derive(Clone)]
pub struct Run {
    /// What to execute.
    pub program: Program,
    /// What the guest reads.
    pub input: Input,
    /// The run ends with [`TooManyInstructions`](crate::Error::TooManyInstructions) beyond so many, and with
    /// [`TooMuchWork`](crate::Error::TooMuchWork) if its instructions cost far more than so many usually do.
    pub max_instructions: Option<u64>,
    /// Where the guest's prints go.
    pub prints: Prints,
}

impl Run {
    /// A run without a limit, which prints to standard output.
    pub fn new(program: &Program, input: &Input) -> Self {
        Self {
            program: program.clone(),
            input: input.clone(),
            max_instructions: None,
            prints: Arc::new(Mutex::new(io::stdout())),
        }
    }
}
