//! A machine whose steps only take time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tracing::Span;
use vortica_openvm::{Circuit, SegmentSizer};
use vortica_pipeline::{circuit_of, messages::decode_segment};
use vortica_runtime::{
    Cause, Checkpoint, Job, JobId, Machine, Object, Objects, Payload, Result, Role, RunObjects,
    Segment,
};

use crate::model::{Model, wait};

/// Stands for every checkpoint and proof.
#[derive(Clone)]
pub struct Nothing;

impl Payload for Nothing {
    fn encode(&self, _: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(())
    }

    fn decode(_: &[u8]) -> Result<Self, Cause> {
        Ok(Self)
    }
}

impl Checkpoint for Nothing {
    fn then(&self, _: &Self) -> Self {
        Self
    }

    fn bytes(&self) -> u64 {
        0
    }
}

/// The proofs on a card share it equally, so two at once each take twice as long.
#[derive(Default)]
struct Card {
    proofs: Mutex<usize>,
    changed: Condvar,
}

impl Card {
    fn work(&self, mut seconds: f64) {
        let mut proofs = self.proofs.lock();
        *proofs += 1;
        self.changed.notify_all();
        while seconds > 0.0 {
            let sharing = *proofs as f64;
            let start = Instant::now();
            self.changed
                .wait_for(&mut proofs, Duration::from_secs_f64(seconds * sharing));
            seconds -= start.elapsed().as_secs_f64() / sharing;
        }
        *proofs -= 1;
        self.changed.notify_all();
    }
}

pub struct Worker {
    model: Arc<Model>,
    sizer: SegmentSizer,
    card: Card,
}

impl Worker {
    pub fn new(model: Arc<Model>, sizer: SegmentSizer) -> Self {
        Self {
            model,
            sizer,
            card: Card::default(),
        }
    }
}

impl Machine for Worker {
    type Run = ();
    type Checkpoint = Nothing;
    type Context = ();
    /// The cost of the segment's proof, in seconds.
    type Records = f64;
    /// The card's seconds for their proof.
    type Traces = f64;

    fn load(&self, objects: &dyn Objects) -> Result<()> {
        objects.require(RunObjects::INPUT).map(drop)
    }

    fn context(&self, _: &(), _: Role, _: Option<()>) -> Result<()> {
        Ok(())
    }

    fn restore(&self, _: &mut (), _: &Nothing) -> Result<()> {
        Ok(())
    }

    fn record(&self, _: &(), _: &mut (), segment: &Segment) -> Result<f64> {
        let segment = decode_segment(segment)?.segment;
        wait(self.model.segment.records * segment.num_insns as f64);
        Ok(vortica_openvm::proving_seconds(
            &self.sizer.layout,
            &segment.trace_heights,
        ))
    }

    fn trace_share(&self, _: &(), _: Option<&Segment>) -> f64 {
        0.0
    }

    fn loads_memory_ahead(&self) -> bool {
        false
    }

    fn load_memory(&self, _: &(), _: &mut ()) -> Result<()> {
        Ok(())
    }

    fn trace_segment(&self, _: &(), _: &mut (), cost: f64) -> Result<f64> {
        wait(self.model.segment.traces * cost);
        Ok(self.model.segment.proving * cost)
    }

    fn trace_task(&self, _: &(), job: &Job, children: &[Object]) -> Result<f64> {
        let steps = if circuit_of(job)? == Circuit::Leaf {
            &self.model.leaf
        } else {
            &self.model.internal
        };
        let seconds = |[fixed, each]: [f64; 2]| fixed + each * children.len() as f64;
        wait(seconds(steps.traces));
        Ok(seconds(steps.proving))
    }

    fn diagnose(&self, _: &(), _: JobId, _: &f64) -> Result<()> {
        Ok(())
    }

    fn prove(&self, _: &(), _: &Job, seconds: f64) -> Result<Object> {
        self.card.work(seconds);
        Ok(Object::new(Nothing))
    }

    fn self_test(&self) -> Result<()> {
        Ok(())
    }

    fn span(&self, _: &Job, _: Role) -> Span {
        Span::none()
    }
}
