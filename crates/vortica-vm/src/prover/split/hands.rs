//! What each thread of a crew keeps from one task to the next.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use openvm_circuit::arch::{PreflightExecutor, execution_mode::Segment};
use openvm_stark_backend::prover::{CommittedTraceData, ProvingContext};

use super::{
    Node, Shift,
    order::{Hash, decode, encode},
};
use crate::{
    Error, F, Input, Keys, Program,
    error::guard,
    prover::{
        driver::Loaded,
        machine::{Executors, Guest, Machine, Recorder, Records},
        parts::Part,
        traces::{AnyExecutor, Arena, Traces},
        tree::LEAF,
    },
};

/// Runs whose segments may alternate without restarting their guests.
const RUNS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// What the threads share.
pub(super) struct Bench<T: Traces> {
    pub loaded: Loaded<T>,
    pub keys: Keys,
    pub executors: Executors,
    pub shift: Shift,
}

impl<T: Traces> Bench<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    fn machine(&self) -> Result<Machine<T>, Error> {
        let key = self.loaded.app(&self.keys)?;
        let engine = self.loaded.traces.engine(&key.params)?;
        Machine::new(engine, self.keys.config().vm(), key)
    }
}

pub(super) struct Code<T: Traces> {
    pub hash: Hash,
    pub program: Program,
    pub committed: CommittedTraceData<T::Backend>,
}

pub(super) struct Run<T: Traces> {
    /// No other run of the crew has it.
    pub number: u64,
    pub code: Arc<Code<T>>,
    pub input: Input,
    pub segments: Vec<Segment>,
}

impl<T: Traces> Run<T> {
    fn segment(&self, index: usize) -> Result<&Segment, Error> {
        self.segments.get(index).ok_or_else(|| Error::BadMessage {
            what: "the job",
            cause: format!("the run has no segment {index}"),
        })
    }
}

/// A thread's state, which is made anew after any failure.
pub(super) struct Hand<S, M> {
    state: Option<S>,
    make: M,
}

impl<S, M: Fn() -> Result<S, Error>> Hand<S, M> {
    /// Makes the state ahead of the first task. If that fails, the task will say why.
    pub fn new(make: M) -> Self {
        let state = guard("start", &make).and_then(|state| state).ok();
        Self { state, make }
    }

    pub fn work<R>(&mut self, step: impl FnOnce(&mut S) -> Result<R, Error>) -> Result<R, Error> {
        guard("do the job", || {
            let mut state = self.state.take().map_or_else(&self.make, Ok)?;
            let result = step(&mut state)?;
            self.state = Some(state);
            Ok(result)
        })?
    }
}

struct Guests<'a> {
    executors: &'a Executors,
    by_run: LruCache<u64, Guest<'a>>,
}

impl<'a> Guests<'a> {
    fn new(executors: &'a Executors) -> Self {
        let by_run = LruCache::new(RUNS);
        Self { executors, by_run }
    }

    /// The guest of `run`, which starts again only if it has passed `segment`.
    fn before<T: Traces>(
        &mut self,
        run: &Run<T>,
        segment: &Segment,
    ) -> Result<&mut Guest<'a>, Error> {
        if (self.by_run.peek(&run.number)).is_some_and(|guest| !guest.can_reach(segment)) {
            tracing::debug!("the guest is rewound");
            self.by_run.pop(&run.number);
        }
        self.by_run.try_get_or_insert_mut(run.number, || {
            Guest::new(self.executors, &run.code.program, &run.input)
        })
    }
}

pub(super) struct Executor<'a, T: Traces> {
    machine: Machine<T>,
    recorders: LruCache<Hash, Recorder>,
    guests: Guests<'a>,
}

impl<'a, T: Traces> Executor<'a, T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    pub fn new(bench: &'a Bench<T>) -> Result<Self, Error> {
        Ok(Self {
            machine: bench.machine()?,
            recorders: LruCache::new(RUNS),
            guests: Guests::new(&bench.executors),
        })
    }

    pub fn execute(&mut self, run: &Run<T>, index: usize) -> Result<Records<T>, Error> {
        let segment = run.segment(index)?;
        let recorder = (self.recorders)
            .try_get_or_insert_mut(run.code.hash, || self.machine.recorder(&run.code.program))?;
        let guest = self.guests.before(run, segment)?;
        guest.seek(segment)?;
        let last = index + 1 == run.segments.len();
        self.machine.execute(recorder, guest, segment, last)
    }
}

type Traced<T> = Part<ProvingContext<<T as Traces>::Backend>>;

pub(super) struct Tracer<'a, T: Traces> {
    bench: &'a Bench<T>,
    machine: Machine<T>,
    /// The one that the machine has loaded.
    program: Option<Hash>,
    guests: Guests<'a>,
    /// For leaves and for internal nodes.
    engines: [Option<T::Engine>; 2],
}

impl<'a, T: Traces> Tracer<'a, T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    pub fn new(bench: &'a Bench<T>) -> Result<Self, Error> {
        Ok(Self {
            bench,
            machine: bench.machine()?,
            program: None,
            guests: Guests::new(&bench.executors),
            engines: [None, None],
        })
    }

    /// Asks for the `records` once all else is done.
    pub fn trace_segment(
        &mut self,
        run: &Run<T>,
        index: usize,
        records: impl FnOnce() -> Result<Records<T>, Error>,
    ) -> Result<Traced<T>, Error> {
        if self.program.replace(run.code.hash) != Some(run.code.hash) {
            self.machine.load_program(run.code.committed.clone());
        }
        let segment = run.segment(index)?;
        let memory = self.guests.before(run, segment)?.seek(segment)?;
        self.machine.load_memory(memory)?;
        self.machine.trace(records()?).map(Part::segment)
    }

    pub fn trace_node(&mut self, node: Node, children: &[Vec<u8>]) -> Result<Traced<T>, Error> {
        let children = children.iter().map(|it| decode("a child's result", it));
        let children: Vec<Part> = children.collect::<Result<_, _>>()?;
        let aggregation = self.bench.loaded.aggregation(&self.bench.keys)?;
        let engine = self.engine(node)?;
        Part::over(children.iter(), |proofs| {
            aggregation.trace(engine, node.level, proofs)
        })
    }

    /// Returns the encoded result.
    pub fn prove(&mut self, node: Node, traces: Traced<T>) -> Result<Vec<u8>, Error> {
        let Bench {
            loaded,
            keys,
            shift,
            ..
        } = self.bench;
        let key = match node.level {
            0 => loaded.app(keys)?,
            level => loaded.aggregation(keys)?.key(level),
        };
        let engine = self.engine(node)?;
        encode(&traces.prove(|traces| {
            let _turn = shift.proving.take();
            loaded.traces.prove(engine, key, traces)
        })?)
    }

    fn engine(&mut self, node: Node) -> Result<&T::Engine, Error> {
        if node.level == 0 {
            return Ok(self.machine.engine());
        }
        let Bench { loaded, keys, .. } = self.bench;
        match &mut self.engines[usize::from(node.level > LEAF)] {
            Some(engine) => Ok(engine),
            slot => {
                let params = &loaded.aggregation(keys)?.key(node.level).params;
                Ok(slot.insert(loaded.traces.engine(params)?))
            }
        }
    }
}
