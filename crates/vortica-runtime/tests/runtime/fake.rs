//! A machine whose guest writes a few cells in each segment, and whose proofs say what they cover.
//!
//! Its steps fail for good if a guest is restored to a wrong state, or a node gets children that OpenVM's
//! aggregation circuits would reject.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use vortica_runtime::{
    Cause, Checkpoint, Coordinator, Device, Failure, Guest, InProcess, Job, JobId, Machine, Need,
    Object, Objects, Outcome, Payload, Plan, Result, Role, RunObjects, Segment, Segmenter, Store,
    Transport, WorkerInfo, WorkerPool,
};

use crate::plans::{Arity, NODES, OneTree, Task};

macro_rules! json_payload {
    ($($type:ty),*) => {$(
        impl Payload for $type {
            fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
                Ok(serde_json::to_writer(out, self)?)
            }

            fn decode(bytes: &[u8]) -> Result<Self, Cause> {
                Ok(serde_json::from_slice(bytes)?)
            }
        }
    )*};
}
json_payload!(Cells, Proof);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cells(BTreeMap<usize, usize>);

impl Cells {
    /// What the guest writes before `segment`: much at first, and then a little, some of it again.
    fn changes(segment: usize) -> Self {
        let count = if segment == 0 { 30 } else { segment % 3 };
        let cells = (0..count).map(|at| ((segment * 31 + at * 17) % 60, segment));
        Self(cells.collect())
    }

    fn at(segment: usize) -> &'static Self {
        static STATES: LazyLock<Vec<Cells>> = LazyLock::new(|| {
            let state = |end| Cells((0..=end).flat_map(|it| Cells::changes(it).0).collect());
            (0..200).map(state).collect()
        });
        &STATES[segment]
    }
}

impl Checkpoint for Cells {
    fn then(&self, later: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(later.0.clone()).collect())
    }

    fn bytes(&self) -> u64 {
        self.0.len() as u64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub level: usize,
    pub segments: Range<usize>,
    /// The segments under it, in the brackets of its tree.
    pub shape: String,
    pub valid: bool,
}

pub fn proof(object: &Object) -> Arc<Proof> {
    object.value("a proof").unwrap()
}

pub const fn segment(index: usize) -> JobId {
    JobId::segment(index)
}

pub fn fatal(cause: &str) -> Failure {
    Failure::fatal(cause)
}

pub fn transient(cause: &str) -> Failure {
    Failure::transient(cause)
}

/// Waits for another thread. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came");
        thread::sleep(Duration::from_micros(200));
    }
}

#[derive(Default)]
pub struct FakeGuest {
    pub segments: usize,
    /// The segment in which it exits with an error.
    pub fails_in: Option<usize>,
    /// The segments that it has executed, and those among them that it has repeated.
    pub executed: AtomicUsize,
    pub repeated: AtomicUsize,
    /// A hook that runs before each segment is executed, and may fail.
    pub on_execute: Option<Box<ExecuteHook>>,
    /// A hook that runs before each verification, and may wait or fail.
    pub on_verify: Option<Box<VerifyHook>>,
}

type ExecuteHook = dyn Fn(usize) -> Result<()> + Send + Sync;
type VerifyHook = dyn Fn(JobId) -> Result<()> + Send + Sync;

impl FakeGuest {
    pub fn of(segments: usize) -> Self {
        Self {
            segments,
            ..Self::default()
        }
    }

    pub fn run(
        &self,
        transport: &dyn Transport,
        store: Option<&dyn Store>,
        arity: Option<Arity>,
    ) -> Result<Outcome> {
        self.run_plan(transport, store, OneTree::new(arity))
    }

    pub fn run_plan(
        &self,
        transport: &dyn Transport,
        store: Option<&dyn Store>,
        plan: impl Plan,
    ) -> Result<Outcome> {
        let coordinator = Coordinator {
            cores: 2,
            cancellation: &Default::default(),
            guest: self,
            transport,
            store,
        };
        coordinator.run(plan, &mut |_| {}, Ok)
    }
}

struct FakeSegmenter<'a>(&'a FakeGuest, Vec<Segment>);

impl Segmenter for FakeSegmenter<'_> {
    type Checkpoint = Cells;

    fn next(&mut self, _: &AtomicBool) -> Result<(Segment, Cells)> {
        let Self(guest, stored) = &*self;
        let index = self.0.executed.fetch_add(1, SeqCst);
        guest.on_execute.iter().try_for_each(|hook| hook(index))?;
        if guest.fails_in == Some(index) {
            return Err(fatal("the guest exited with code 1"));
        }
        let segment = Segment {
            spec: index.to_le_bytes().into(),
            last: index + 1 == guest.segments,
        };
        if let Some(stored) = stored.get(index) {
            assert_eq!(*stored, segment);
            guest.repeated.fetch_add(1, SeqCst);
        }
        Ok((segment, Cells::changes(index)))
    }
}

impl Guest for FakeGuest {
    type Checkpoint = Cells;

    fn segmenter(&self, stored: Vec<Segment>) -> Result<impl Segmenter<Checkpoint = Cells>> {
        Ok(FakeSegmenter(self, stored))
    }

    fn input(&self) -> Object {
        Object::new(Cells::default())
    }

    fn objects(&self, _: Option<&Segment>) -> Result<RunObjects> {
        let spec = self.input();
        let program = self.input();
        Ok(RunObjects { spec, program })
    }

    fn verify(&self, job: &Job, proof: &Object) -> Result<()> {
        self.on_verify.iter().try_for_each(|hook| hook(job.id))?;
        let proof = proof.value::<Proof>("the result")?;
        (proof.valid && proof.level == job.task()?.map_or(0, Task::level))
            .then_some(())
            .ok_or_else(|| transient("an invalid proof"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Record,
    Trace,
    Diagnose,
    Prove,
}

type Hook = dyn Fn(&Log, Step, JobId) -> Result<()> + Send + Sync;

/// What a machine has done.
#[derive(Default)]
pub struct Log {
    begun: Mutex<Vec<(Step, JobId)>>,
    /// The records that exist, and the most that there have been.
    records: AtomicUsize,
    pub most_records: AtomicUsize,
    pub contexts: AtomicUsize,
    pub is_broken: AtomicBool,
}

impl Log {
    pub fn count(&self, step: Step, node: JobId) -> usize {
        let begun = self.begun.lock();
        begun.iter().filter(|it| **it == (step, node)).count()
    }

    pub fn total(&self, step: Step) -> usize {
        self.begun.lock().iter().filter(|it| it.0 == step).count()
    }

    pub fn records(&self) -> usize {
        self.records.load(SeqCst)
    }
}

/// A machine whose hook runs at the start of each step, and may wait, fail or panic.
#[derive(Clone)]
pub struct FakeMachine {
    pub log: Arc<Log>,
    hook: Arc<Hook>,
    /// The segments whose proofs come out invalid.
    pub bad_witnesses: Vec<usize>,
    pub loads_memory_ahead: bool,
    pub trace_share: f64,
    pub held_share: Option<f64>,
    pub takes: Vec<Need>,
}

impl FakeMachine {
    pub fn new(hook: impl Fn(&Log, Step, JobId) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            log: Arc::default(),
            hook: Arc::new(hook),
            bad_witnesses: Vec::new(),
            loads_memory_ahead: false,
            trace_share: 0.0,
            held_share: None,
            takes: vec![Need::SEGMENTS, NODES],
        }
    }

    pub fn sound() -> Self {
        Self::new(|_, _, _| Ok(()))
    }

    pub fn pool(&self, threads: &str) -> Arc<WorkerPool> {
        let info = WorkerInfo {
            device: Device::Emulated,
            model: "fake".into(),
            takes: self.takes.clone(),
            segment_bytes: 1,
            threads: threads.parse().unwrap(),
        };
        Arc::new(WorkerPool::start(self.clone(), info).unwrap())
    }

    /// Runs `guest` in this process, on a pool that has ended when this returns.
    pub fn run(&self, guest: &FakeGuest, threads: &str, arity: Option<Arity>) -> Result<Outcome> {
        guest.run(&InProcess::new(|_| Ok(self.pool(threads))), None, arity)
    }

    fn step(&self, step: Step, node: JobId) -> Result<()> {
        self.log.begun.lock().push((step, node));
        (self.hook)(&self.log, step, node)
    }
}

pub struct Records(usize, Arc<Log>);

impl Drop for Records {
    fn drop(&mut self) {
        self.1.records.fetch_sub(1, SeqCst);
    }
}

fn require(holds: bool, what: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| fatal(what))
}

impl Machine for FakeMachine {
    type Run = ();
    type Checkpoint = Cells;
    type Context = Arc<Cells>;
    type Records = Records;
    type Traces = Proof;

    fn load(&self, objects: &dyn Objects) -> Result<()> {
        let names = [RunObjects::SPEC, RunObjects::PROGRAM, RunObjects::INPUT];
        names
            .iter()
            .try_for_each(|name| objects.value::<Cells>(name).map(drop))
    }

    fn context(&self, (): &(), _: Role, previous: Option<Arc<Cells>>) -> Result<Arc<Cells>> {
        self.log
            .contexts
            .fetch_add(previous.is_none().into(), SeqCst);
        Ok(previous.unwrap_or_default())
    }

    fn restore(&self, guest: &mut Arc<Cells>, state: &Cells) -> Result<()> {
        *guest = Arc::new(state.clone());
        Ok(())
    }

    fn record(&self, (): &(), guest: &mut Arc<Cells>, cut: &Segment) -> Result<Records> {
        let index = usize::from_le_bytes(cut.spec[..].try_into().unwrap());
        self.step(Step::Record, segment(index))?;
        require(**guest == *Cells::at(index), "a preflight's state is wrong")?;
        let now = self.log.records.fetch_add(1, SeqCst) + 1;
        self.log.most_records.fetch_max(now, SeqCst);
        Ok(Records(index, self.log.clone()))
    }

    fn trace_share(&self, (): &(), _: Option<&Segment>) -> f64 {
        self.trace_share
    }

    fn held_share(&self, _: &Self::Traces) -> Option<f64> {
        self.held_share
    }

    fn loads_memory_ahead(&self) -> bool {
        self.loads_memory_ahead
    }

    fn load_memory(&self, (): &(), _: &mut Arc<Cells>) -> Result<()> {
        Ok(())
    }

    fn trace_segment(&self, (): &(), guest: &mut Arc<Cells>, records: Records) -> Result<Proof> {
        let index = records.0;
        self.step(Step::Trace, segment(index))?;
        require(**guest == *Cells::at(index), "a tracer's state is wrong")?;
        Ok(Proof {
            level: 0,
            segments: index..index + 1,
            shape: index.to_string(),
            valid: !self.bad_witnesses.contains(&index),
        })
    }

    fn trace_task(&self, (): &(), job: &Job, inputs: &[Object]) -> Result<Proof> {
        self.step(Step::Trace, job.id)?;
        require(
            self.takes.contains(&job.need),
            "the job is for another worker",
        )?;
        let children: Vec<_> = inputs.iter().map(proof).collect();
        let shapes: Vec<_> = children.iter().map(|it| &*it.shape).collect();
        let level = match job.task()?.expect("a planned job has a task") {
            Task::Node(level) => level,
            Task::Named(name) => {
                require(children.iter().all(|it| it.valid), "an input is of no use")?;
                return Ok(Proof {
                    level: 0,
                    segments: job.id.index..job.id.index + 1,
                    shape: format!("{name}[{}]", shapes.join(" ")),
                    valid: true,
                });
            }
        };
        let most = if level == 1 { 4 } else { 3 };
        require((1..=most).contains(&children.len()), "the arity is wrong")?;
        let fits = |child: &Arc<Proof>| child.valid && child.level + 1 == level;
        require(children.iter().all(fits), "a child is of no use")?;
        let adjoin = |pair: &[Arc<Proof>]| pair[0].segments.end == pair[1].segments.start;
        require(
            children.windows(2).all(adjoin),
            "the children do not adjoin",
        )?;
        Ok(Proof {
            level,
            segments: children[0].segments.start..children[children.len() - 1].segments.end,
            shape: format!("({})", shapes.join(" ")),
            valid: true,
        })
    }

    fn diagnose(&self, (): &(), node: JobId, traces: &Proof) -> Result<()> {
        self.step(Step::Diagnose, node)?;
        require(traces.valid, &format!("{node} has a wrong witness"))
    }

    fn prove(&self, (): &(), job: &Job, traces: Proof) -> Result<Object> {
        self.step(Step::Prove, job.id).map(|()| Object::new(traces))
    }

    fn self_test(&self) -> Result<()> {
        require(!self.log.is_broken.load(SeqCst), "the device is broken")
    }

    fn span(&self, _: &Job, _: Role) -> tracing::Span {
        tracing::Span::none()
    }
}

/// The shapes at the top of a run, built with all segments known: leaves, one level over those, recursive
/// levels until one proof is left, and two wraps.
pub fn expected_shapes(segments: usize, arity: Option<Arity>) -> Vec<String> {
    let mut level: Vec<_> = (0..segments).map(|it| it.to_string()).collect();
    let Some(arity) = arity else { return level };
    let over = |below: Vec<String>, fan| {
        let nodes = below.chunks(fan).map(|it| format!("({})", it.join(" ")));
        nodes.collect::<Vec<_>>()
    };
    level = over(over(level, arity.leaf), arity.internal);
    while level.len() > 1 {
        level = over(level, arity.internal);
    }
    over(over(level, 1), 1)
}

pub fn shapes(outcome: &Outcome) -> Vec<String> {
    outcome
        .outputs
        .iter()
        .map(|it| proof(it).shape.clone())
        .collect()
}
