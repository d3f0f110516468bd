//! Runs the steps of a run on several threads, with bounded memory.
//!
//! Executors take segments in order and leave their records. Tracers take an aggregation node whose
//! children are proved if there is one, and else the next segment; they make its traces, and prove
//! them when a prover's turn is free.
//!
//! Segment `i` is executed only once `i < traced + executors`, which bounds the records. The first
//! segment without traces always passes that test, so some thread can always go on.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::resume_unwind,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tracing::Span;

use super::{
    threads::Threads,
    tree::{Node, Tree},
};

/// The work that the pipeline orders. Each executor and tracer stays on one thread, and is given
/// segments in rising order.
pub trait Steps: Sync {
    type Executor;
    type Tracer;
    type Records: Send;
    type Traces;
    type Proof: Send;
    type Error: Send;

    fn executor(&self) -> Result<Self::Executor, Self::Error>;
    /// Moves to the start of `segment`.
    fn seek(&self, executor: &mut Self::Executor, segment: usize) -> Result<(), Self::Error>;
    fn execute(
        &self,
        executor: &mut Self::Executor,
        segment: usize,
    ) -> Result<Self::Records, Self::Error>;

    fn tracer(&self) -> Result<Self::Tracer, Self::Error>;
    /// Does all for `segment` that needs no records.
    fn load(&self, tracer: &mut Self::Tracer, segment: usize) -> Result<(), Self::Error>;
    fn trace_segment(
        &self,
        tracer: &mut Self::Tracer,
        records: Self::Records,
    ) -> Result<Self::Traces, Self::Error>;
    fn trace_node(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        children: Vec<Self::Proof>,
    ) -> Result<Self::Traces, Self::Error>;
    fn prove(
        &self,
        tracer: &Self::Tracer,
        node: Node,
        traces: Self::Traces,
    ) -> Result<Self::Proof, Self::Error>;

    /// The span around a tracer's work on `node`.
    fn span(&self, node: Node) -> Span;
}

/// What the threads share.
struct Board<S: Steps> {
    /// Threads that are ready to start.
    seated: usize,
    /// The next segment for an executor, and for a tracer.
    next_to_execute: usize,
    next_to_trace: usize,
    /// Segments whose records are spent.
    traced: usize,
    proving: usize,
    proved: usize,
    records: BTreeMap<usize, S::Records>,
    /// Proofs that wait for their siblings, or that have no parent.
    proofs: BTreeMap<Node, S::Proof>,
    /// Nodes with the proofs of all their children.
    ready: VecDeque<(Node, Vec<S::Proof>)>,
    stopped: bool,
}

enum Job<P> {
    Segment(usize),
    Aggregate(Node, Vec<P>),
    Leave,
}

/// Why a thread ends early: its own failure, or `None` for another's.
type Halt<S> = Option<<S as Steps>::Error>;

struct Pipeline<'a, S: Steps> {
    steps: &'a S,
    tree: &'a Tree,
    threads: Threads,
    board: Mutex<Board<S>>,
    changed: Condvar,
}

/// Proves every node of `tree`, and returns the proofs of its top level, with the time from when all
/// threads were ready. `progress` is told how many nodes are proved.
///
/// The first failure or panic of a step stops every thread after the step that it is in.
pub fn run<S: Steps>(
    steps: &S,
    tree: &Tree,
    threads: Threads,
    progress: &mut dyn FnMut(usize),
) -> Result<(Vec<S::Proof>, Duration), S::Error> {
    let pipeline = &Pipeline {
        steps,
        tree,
        threads,
        board: Mutex::new(Board {
            seated: 0,
            next_to_execute: 0,
            next_to_trace: 0,
            traced: 0,
            proving: 0,
            proved: 0,
            records: BTreeMap::new(),
            proofs: BTreeMap::new(),
            ready: VecDeque::new(),
            stopped: false,
        }),
        changed: Condvar::new(),
    };
    let time = thread::scope(|scope| {
        // Also if a thread cannot be started, or `progress` panics.
        let stop = Stop(pipeline);
        let roles = (0..pipeline.seats()).map(|seat| match seat < threads.executors.get() {
            true => Pipeline::execute_segments,
            false => Pipeline::trace_and_prove,
        });
        let workers: Vec<_> = roles
            .map(|role| scope.spawn(move || pipeline.work(role)))
            .collect();
        let time = pipeline.watch(progress);
        drop(stop);
        for worker in workers {
            if let Err(Some(error)) = worker.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                return Err(error);
            }
        }
        Ok(time.unwrap_or_else(|_| unreachable!("only a thread that fails stops the others")))
    })?;
    let proofs = std::mem::take(&mut pipeline.board.lock().proofs);
    Ok((proofs.into_values().collect(), time))
}

/// Stops all threads when it is dropped.
struct Stop<'a, S: Steps>(&'a Pipeline<'a, S>);

impl<S: Steps> Drop for Stop<'_, S> {
    fn drop(&mut self) {
        self.0.board.lock().stopped = true;
        self.0.changed.notify_all();
    }
}

impl<S: Steps> Pipeline<'_, S> {
    fn seats(&self) -> usize {
        self.threads.executors.get() + self.threads.tracers.get()
    }

    fn nodes(&self) -> usize {
        self.tree.count(0..self.tree.top() + 1)
    }

    /// Waits until `attempt` succeeds, or the run has stopped.
    fn when<T>(&self, mut attempt: impl FnMut(&mut Board<S>) -> Option<T>) -> Result<T, Halt<S>> {
        let mut board = self.board.lock();
        while !board.stopped {
            if let Some(value) = attempt(&mut board) {
                self.changed.notify_all();
                return Ok(value);
            }
            self.changed.wait(&mut board);
        }
        Err(None)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Board<S>) -> T) -> T {
        let value = change(&mut self.board.lock());
        self.changed.notify_all();
        value
    }

    fn all_seated(&self) -> Result<(), Halt<S>> {
        self.when(|board| (board.seated == self.seats()).then_some(()))
    }

    fn watch(&self, progress: &mut dyn FnMut(usize)) -> Result<Duration, Halt<S>> {
        self.all_seated()?;
        let start = Instant::now();
        let mut seen = 0;
        while seen < self.nodes() {
            seen = self.when(|board| (board.proved > seen).then_some(board.proved))?;
            progress(seen);
        }
        Ok(start.elapsed())
    }

    fn work(&self, role: fn(&Self) -> Result<(), Halt<S>>) -> Result<(), Halt<S>> {
        let stop = Stop(self);
        role(self)?;
        std::mem::forget(stop);
        Ok(())
    }

    fn execute_segments(&self) -> Result<(), Halt<S>> {
        let mut executor = self.steps.executor()?;
        self.update(|board| board.seated += 1);
        self.all_seated()?;
        loop {
            let segment = self.when(|board| Some(take(&mut board.next_to_execute)))?;
            if segment >= self.tree.width(0) {
                return Ok(());
            }
            self.steps.seek(&mut executor, segment)?;
            let window = self.threads.executors.get();
            self.when(|board| (segment < board.traced + window).then_some(()))?;
            let records = self.steps.execute(&mut executor, segment)?;
            self.update(|board| board.records.insert(segment, records));
        }
    }

    fn trace_and_prove(&self) -> Result<(), Halt<S>> {
        let mut tracer = self.steps.tracer()?;
        self.update(|board| board.seated += 1);
        self.all_seated()?;
        loop {
            let (node, children) = match self.when(|board| self.next_job(board))? {
                Job::Segment(index) => (Node { level: 0, index }, None),
                Job::Aggregate(node, children) => (node, Some(children)),
                Job::Leave => return Ok(()),
            };
            let _span = self.steps.span(node).entered();
            let traces = match children {
                Some(children) => self.steps.trace_node(&tracer, node, children)?,
                None => {
                    self.steps.load(&mut tracer, node.index)?;
                    let records = self.when(|board| board.records.remove(&node.index))?;
                    let traces = self.steps.trace_segment(&mut tracer, records)?;
                    self.update(|board| board.traced += 1);
                    traces
                }
            };
            let turns = self.threads.provers.get();
            self.when(|board| (board.proving < turns).then(|| board.proving += 1))?;
            let proof = self.steps.prove(&tracer, node, traces)?;
            self.update(|board| self.record(board, node, proof));
        }
    }

    fn next_job(&self, board: &mut Board<S>) -> Option<Job<S::Proof>> {
        if let Some((node, children)) = board.ready.pop_front() {
            Some(Job::Aggregate(node, children))
        } else if board.next_to_trace < self.tree.width(0) {
            Some(Job::Segment(take(&mut board.next_to_trace)))
        } else {
            (board.proved == self.nodes()).then_some(Job::Leave)
        }
    }

    fn record(&self, board: &mut Board<S>, node: Node, proof: S::Proof) {
        board.proving -= 1;
        board.proved += 1;
        board.proofs.insert(node, proof);
        if let Some(parent) = self.tree.parent(node)
            && (self.tree.children(parent)).all(|child| board.proofs.contains_key(&child))
        {
            let children = (self.tree.children(parent)).filter_map(|c| board.proofs.remove(&c));
            board.ready.push_back((parent, children.collect()));
        }
    }
}

/// The counter's value, before it moves on.
fn take(counter: &mut usize) -> usize {
    std::mem::replace(counter, *counter + 1)
}
