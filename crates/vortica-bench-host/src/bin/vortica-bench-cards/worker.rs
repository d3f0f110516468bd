//! A machine whose steps only take time.

use std::{collections::BTreeMap, iter::zip, sync::Arc};

use parking_lot::Mutex;
use tracing::Span;
use vortica_openvm::{Arity, Circuit, HostSeconds, SegmentSizer};
use vortica_pipeline::{Task, messages::decode_segment};
use vortica_runtime::{
    Cause, Checkpoint, Job, JobId, Machine, Object, Objects, Payload, Result, Role, RunObjects,
    Segment,
};

use crate::{
    card::Card,
    model::{Model, wait},
};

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

/// The columns of each segment that any worker has proved, by its number.
pub type Widths = Arc<Mutex<BTreeMap<usize, usize>>>;

/// Stands for the records or the traces of a job.
#[derive(Clone, Copy)]
pub struct Work {
    /// The cost of a segment's proof, and then the card's seconds for any proof.
    seconds: f64,
    /// The columns of a segment's traces.
    columns: usize,
}

pub struct Worker {
    model: Arc<Model>,
    sizer: SegmentSizer,
    /// The card, and the number of this worker among those on it.
    card: (Arc<Card>, usize),
    widths: Widths,
}

impl Worker {
    pub fn new(
        model: Arc<Model>,
        sizer: SegmentSizer,
        widths: Widths,
        card: (Arc<Card>, usize),
    ) -> Self {
        Self {
            widths,
            model,
            sizer,
            card,
        }
    }
}

impl Machine for Worker {
    type Run = ();
    type Checkpoint = Nothing;
    type Context = ();
    type Records = Work;
    type Traces = Work;

    fn load(&self, objects: &dyn Objects) -> Result<()> {
        objects.require(RunObjects::INPUT).map(drop)
    }

    fn context(&self, _: &(), _: Role, _: Option<()>) -> Result<()> {
        Ok(())
    }

    fn restore(&self, _: &mut (), _: &Nothing) -> Result<()> {
        Ok(())
    }

    fn record(&self, _: &(), _: &mut (), segment: &Segment) -> Result<Work> {
        let segment = decode_segment(segment)?.segment;
        let layout = &self.sizer.layout;
        let host = HostSeconds::of(layout, segment.num_insns, &segment.trace_heights);
        wait(self.model.segment.records * host.recording);
        let present = zip(&layout.pk.per_air, &segment.trace_heights).filter(|it| *it.1 > 0);
        Ok(Work {
            seconds: vortica_openvm::proving_seconds(layout, &segment.trace_heights),
            columns: present.map(|it| it.0.vk.params.width.total_width()).sum(),
        })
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

    fn trace_segment(&self, _: &(), _: &mut (), cost: Work) -> Result<Work> {
        wait(self.model.segment.traces * cost.seconds);
        Ok(Work {
            seconds: self.model.segment.proving * cost.seconds,
            ..cost
        })
    }

    fn trace_task(&self, _: &(), job: &Job, children: &[Object]) -> Result<Work> {
        let Some(Task::Node(node)) = job.task()? else {
            unreachable!("the simulation ends at the aggregated proof");
        };
        let (steps, widest) = match node.circuit {
            Circuit::Leaf => {
                let first = job.id.index * Arity::MAX.leaf();
                let widths = self.widths.lock();
                let own = widths.range(first..first + children.len());
                (&self.model.leaf, own.map(|it| *it.1).max())
            }
            Circuit::InternalForLeaf => (&self.model.internal_for_leaf, None),
            _ => (&self.model.recursive, None),
        };
        let seconds = |[fixed, each]: [f64; 2]| fixed + each * children.len() as f64;
        wait(seconds(steps.traces) + steps.traces_per_column * widest.unwrap_or(0) as f64);
        Ok(Work {
            seconds: seconds(steps.proving),
            columns: 0,
        })
    }

    fn diagnose(&self, _: &(), _: JobId, _: &Work) -> Result<()> {
        Ok(())
    }

    fn prove(&self, _: &(), job: &Job, work: Work) -> Result<Object> {
        let (card, number) = &self.card;
        card.work(*number, work.seconds);
        if job.id.is_segment() {
            self.widths.lock().insert(job.id.index, work.columns);
        }
        Ok(Object::new(Nothing))
    }

    fn self_test(&self) -> Result<()> {
        Ok(())
    }

    fn span(&self, _: &Job, _: Role) -> Span {
        Span::none()
    }
}
