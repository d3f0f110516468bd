//! A machine for a worker that fails.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use vortica_runtime::{
    Cause, Checkpoint, Failure, Job, JobId, Machine, Object, Objects, Payload, Result, Role,
    Segment,
};

/// A machine that fails to load any run. Once its flag is set, its device fails its test too.
pub struct LoadsNothing(pub Arc<AtomicBool>);

#[derive(Clone)]
pub enum NoCheckpoint {}

impl Payload for NoCheckpoint {
    fn encode(&self, _: &mut Vec<u8>) -> Result<(), Cause> {
        match *self {}
    }

    fn decode(_: &[u8]) -> Result<Self, Cause> {
        Err("there are no checkpoints".into())
    }
}

impl Checkpoint for NoCheckpoint {
    fn then(&self, _: &Self) -> Self {
        match *self {}
    }

    fn bytes(&self) -> u64 {
        match *self {}
    }
}

type Never = Infallible;

impl Machine for LoadsNothing {
    type Run = Never;
    type Checkpoint = NoCheckpoint;
    type Context = Never;
    type Records = Never;
    type Traces = Never;

    fn load(&self, _: &dyn Objects) -> Result<Never> {
        Err(Failure::transient("these keys do not fit"))
    }

    fn self_test(&self) -> Result<()> {
        if self.0.load(Ordering::SeqCst) {
            Err(Failure::transient("an illegal address"))
        } else {
            Ok(())
        }
    }

    fn span(&self, _: &Job, _: Role) -> tracing::Span {
        tracing::Span::none()
    }

    fn context(&self, run: &Never, _: Role, _: Option<Never>) -> Result<Never> {
        match *run {}
    }

    fn restore(&self, context: &mut Never, _: &NoCheckpoint) -> Result<()> {
        match *context {}
    }

    fn record(&self, run: &Never, _: &mut Never, _: &Segment) -> Result<Never> {
        match *run {}
    }

    fn trace_share(&self, _: &Self::Run, _: Option<&Segment>) -> f64 {
        0.0
    }

    fn loads_memory_ahead(&self) -> bool {
        false
    }

    fn load_memory(&self, _: &Never, context: &mut Never) -> Result<()> {
        match *context {}
    }

    fn trace_segment(&self, _: &Never, context: &mut Never, _: Never) -> Result<Never> {
        match *context {}
    }

    fn trace_task(&self, run: &Never, _: &Job, _: &[Object]) -> Result<Never> {
        match *run {}
    }

    fn diagnose(&self, run: &Never, _: JobId, _: &Never) -> Result<()> {
        match *run {}
    }

    fn prove(&self, run: &Never, _: &Job, _: Never) -> Result<Object> {
        match *run {}
    }
}
