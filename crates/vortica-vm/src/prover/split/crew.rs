//! Threads that stay with one config's keys, and prove nodes of any run under those.
//!
//! A segment goes to an executor and to a tracer at once, and the first hands its records to the
//! second. Both take segments in the order given, so the tracer never waits for one that is not due.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use lru::LruCache;
use openvm_circuit::arch::PreflightExecutor;
use parking_lot::Mutex;

use super::{
    Node, Order, Shift,
    hands::{Bench, Code, Executor, Hand, Run, Tracer},
    order::{Hash, decode, hash, key_hashes},
};
use crate::{
    Error, F, Input, Keys, Program,
    error::{attempt, guard},
    prover::{
        driver::Loaded,
        machine::{self, Records},
        traces::{AnyExecutor, Arena, Traces},
    },
};

/// Programs whose commitments stay on the device.
const PROGRAMS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// The threads of one config.
pub trait Crew: Send + Sync {
    /// Whether [`take`](Self::take) can do without the program. It may change with each such call.
    fn has_program(&self, order: &Order) -> bool;

    /// Loads what `order` needs. [`Error::Unfit`] says that it is for other keys, or a larger card.
    fn take(&self, order: Order, program: &[u8]) -> Result<Arc<dyn Assignment>, Error>;
}

/// A run that a crew has taken.
pub trait Assignment: Send + Sync {
    /// Queues `task`. Segments are fastest in rising order: an earlier one restarts the guest.
    fn start(&self, task: Task);
}

/// One proof to make.
pub struct Task {
    /// Which one.
    pub node: Node,
    /// The results of its children.
    pub children: Vec<Vec<u8>>,
    /// Dropped once the traces are made, when there is room for the next task.
    pub token: Box<dyn Send>,
    /// Called with the result, on a thread of the crew.
    pub done: Done,
}

type Done = Box<dyn FnOnce(Result<Vec<u8>, Error>) + Send>;
type Recorded<T> = Result<Records<T>, Error>;
/// Only a segment has records to wait for.
type ToTrace<T> = (Arc<Run<T>>, Task, Option<Receiver<Recorded<T>>>);
type ToExecute<T> = (Arc<Run<T>>, usize, Sender<Recorded<T>>);

struct Queues<T: Traces> {
    execute: Sender<ToExecute<T>>,
    segments: Sender<ToTrace<T>>,
    nodes: Sender<ToTrace<T>>,
}

pub(super) struct Team<T: Traces> {
    bench: Arc<Bench<T>>,
    queues: Arc<Queues<T>>,
    programs: Mutex<LruCache<Hash, Arc<Code<T>>>>,
    runs: AtomicU64,
}

impl<T: Traces> Team<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    pub fn start(loaded: Loaded<T>, keys: Keys, shift: &Shift) -> Result<Self, Error> {
        loaded.app(&keys)?;
        loaded.traces.expect_need(shift.need());
        let bench = Arc::new(Bench {
            executors: machine::executors(keys.config().vm())?,
            shift: shift.clone(),
            loaded,
            keys,
        });
        let (execute, to_execute) = unbounded();
        let (segments, to_trace) = unbounded();
        let (nodes, to_aggregate) = unbounded();
        let spawn = |role: Box<dyn FnOnce() + Send>| {
            attempt("start a thread", || thread::Builder::new().spawn(role))
        };
        for _ in 0..shift.threads().executors.get() {
            let (bench, queue) = (bench.clone(), to_execute.clone());
            spawn(Box::new(move || execute_segments(&bench, queue)))?;
        }
        for _ in 0..shift.threads().tracers.get() {
            let (bench, queues) = (bench.clone(), [to_aggregate.clone(), to_trace.clone()]);
            spawn(Box::new(move || trace_and_prove(&bench, queues)))?;
        }
        Ok(Self {
            bench,
            queues: Arc::new(Queues {
                execute,
                segments,
                nodes,
            }),
            programs: Mutex::new(LruCache::new(PROGRAMS)),
            runs: AtomicU64::new(0),
        })
    }

    fn check_fit(&self, Order { terms, cut }: &Order) -> Result<(), Error> {
        let keys = &self.bench.keys;
        let other = match key_hashes(keys, false)?.first() == terms.keys.first() {
            false => Some("app key, so their configs, stacked heights or OpenVM versions differ"),
            true => (key_hashes(keys, terms.arity.is_some())? != terms.keys)
                .then_some("aggregation keys, so their parameters or OpenVM versions differ"),
        };
        if let Some(other) = other {
            let problem = format!("it does not have the run's {other}");
            return Err(Error::Unfit(problem));
        }
        match self.bench.shift.room.card {
            Some(free) if free < cut.largest => Err(Error::Unfit(format!(
                "a segment takes {}, and its card has {}; lower --segment-max-memory",
                ByteSize::b(cut.largest),
                ByteSize::b(free)
            ))),
            _ => Ok(()),
        }
    }

    fn load(&self, order: Order, program: &[u8]) -> Result<Run<T>, Error> {
        self.check_fit(&order)?;
        let (Order { terms, cut }, Bench { loaded, keys, .. }) = (order, &*self.bench);
        let (traces, key) = (&loaded.traces, loaded.app(keys)?);
        let engine = traces.engine(&key.params)?;
        let commit = || {
            let what = "the run's program";
            if hash(program) != terms.program {
                let cause = "the order names another".into();
                return Err(Error::BadMessage { what, cause });
            }
            let exe = decode(what, program)?;
            let program = Program { exe };
            Ok(Arc::new(Code {
                hash: terms.program,
                committed: traces.commit(&engine, program.trace())?,
                program,
            }))
        };
        let code = (self.programs.lock())
            .try_get_or_insert(terms.program, commit)?
            .clone();
        traces.expect_heights(&engine, key, &cut.plan.heights(key.per_air.len()))?;
        terms.arity.map(|_| loaded.aggregation(keys)).transpose()?;
        Ok(Run {
            number: self.runs.fetch_add(1, Ordering::Relaxed),
            code,
            input: Input::from_words(&terms.input),
            segments: cut.plan.segments,
        })
    }
}

impl<T: Traces> Crew for Team<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    fn has_program(&self, order: &Order) -> bool {
        self.programs.lock().contains(&order.terms.program)
    }

    fn take(&self, order: Order, program: &[u8]) -> Result<Arc<dyn Assignment>, Error> {
        let run = guard("load the run", || self.load(order, program))??;
        Ok(Arc::new(Taken(Arc::new(run), self.queues.clone())))
    }
}

struct Taken<T: Traces>(Arc<Run<T>>, Arc<Queues<T>>);

impl<T: Traces> Assignment for Taken<T> {
    /// The threads outlive the queues. If they did not, the task would be dropped, which its owner sees.
    fn start(&self, task: Task) {
        let Self(run, queues) = self;
        if task.node.level == 0 {
            let (give, records) = bounded(1);
            let _ = queues.execute.send((run.clone(), task.node.index, give));
            let _ = queues.segments.send((run.clone(), task, Some(records)));
        } else {
            let _ = queues.nodes.send((run.clone(), task, None));
        }
    }
}

fn execute_segments<T: Traces>(bench: &Bench<T>, queue: Receiver<ToExecute<T>>)
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    let mut hand = Hand::new(|| Executor::new(bench));
    for (run, index, give) in queue {
        // The tracer is gone if it has failed.
        let _ = give.send(hand.work(|executor| executor.execute(&run, index)));
    }
}

fn trace_and_prove<T: Traces>(bench: &Bench<T>, [nodes, segments]: [Receiver<ToTrace<T>>; 2])
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    let mut hand = Hand::new(|| Tracer::new(bench));
    let next = || {
        select_biased! {
            recv(nodes) -> work => work.or_else(|_| segments.recv()),
            recv(segments) -> work => work.or_else(|_| nodes.recv()),
        }
    };
    while let Ok((run, task, records)) = next() {
        let (node, token) = (task.node, task.token);
        let result = hand.work(|tracer| {
            let _turn = bench.shift.tracing.take();
            let traces = match records {
                Some(records) => tracer.trace_segment(&run, node.index, || {
                    attempt("execute the guest", || records.recv())?
                }),
                None => tracer.trace_node(node, &task.children),
            }?;
            drop(token);
            tracer.prove(node, traces)
        });
        (task.done)(result);
    }
}
