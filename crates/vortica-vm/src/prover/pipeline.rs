//! Runs the steps of a run on several threads, with bounded memory.
//!
//! Executors take segments in order and leave their records. Tracers take an aggregation node whose
//! children are proved if there is one, and else the next segment; they make its traces, and prove
//! them when a prover's turn is free.
//!
//! The `i`-th segment to be proved is executed only once `i < traced + executors`, which bounds the
//! records. The first one without traces always passes that test, so some thread can always go on.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    iter::successors,
    panic::resume_unwind,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{
    steps::Steps,
    threads::Threads,
    tree::{Node, Tree},
};

/// The proofs whose parents are not proved yet.
type Frontier<S> = BTreeMap<Node, Arc<<S as Steps>::Proof>>;

/// Proves every node of `tree` but the segments that are `given`. Returns the proofs of its top level,
/// and the time for which threads were at work. `progress` is told how many nodes are proved.
///
/// A failure stops every thread after the step that it is in. If it may pass, and is the first of its
/// node, new threads go on from the proofs made so far: one tracer fewer, in case the card was full.
pub fn run<S: Steps>(
    steps: &S,
    tree: &Tree,
    mut threads: Threads,
    given: Vec<(usize, S::Proof)>,
    progress: &mut dyn FnMut(usize),
) -> Result<(Vec<S::Proof>, Duration), S::Error> {
    let given = given.into_iter();
    let mut frontier: Frontier<S> =
        (given.map(|(index, proof)| (Node { level: 0, index }, Arc::new(proof)))).collect();
    let (mut time, mut retried) = (Duration::ZERO, BTreeSet::new());
    loop {
        let attempt = Attempt::new(steps, tree, threads, frontier);
        let failures = attempt.run(&mut time, progress);
        frontier = attempt.board.into_inner().frontier;
        if failures.is_empty() {
            return Ok((
                frontier.into_values().filter_map(Arc::into_inner).collect(),
                time,
            ));
        }
        for (node, error) in failures {
            if !node.is_some_and(|node| retried.insert(node) && steps.retries(node, &error)) {
                return Err(error);
            }
        }
        threads = threads.with_one_tracer_fewer();
    }
}

/// What the threads share.
struct Board<S: Steps> {
    /// Threads that are ready to start.
    seated: usize,
    /// How many of the pending segments executors have taken, and tracers.
    executing: usize,
    tracing: usize,
    /// How many have had their records spent.
    traced: usize,
    proving: usize,
    proved: usize,
    records: BTreeMap<usize, S::Records>,
    frontier: Frontier<S>,
    /// Nodes whose children are all proved.
    ready: VecDeque<Node>,
    stopped: bool,
}

/// Why a thread ends early.
enum Halt<E> {
    /// Another has failed.
    Stopped,
    /// It has, in the work for a node or before any.
    Failed(Option<Node>, E),
}

type Outcome<S, T = ()> = Result<T, Halt<<S as Steps>::Error>>;

/// One set of threads.
struct Attempt<'a, S: Steps> {
    steps: &'a S,
    tree: &'a Tree,
    threads: Threads,
    /// The segments without a proof.
    pending: Vec<usize>,
    board: Mutex<Board<S>>,
    changed: Condvar,
}

/// Stops all threads when it is dropped.
struct Stop<'a, S: Steps>(&'a Attempt<'a, S>);

impl<S: Steps> Drop for Stop<'_, S> {
    fn drop(&mut self) {
        self.0.update(|board| board.stopped = true);
    }
}

impl<'a, S: Steps> Attempt<'a, S> {
    fn new(steps: &'a S, tree: &'a Tree, threads: Threads, frontier: Frontier<S>) -> Self {
        let is_proved = |node: &Node| {
            successors(Some(*node), |&node| tree.parent(node)).any(|it| frontier.contains_key(&it))
        };
        let (segments, above): (Vec<_>, Vec<_>) =
            (tree.nodes().filter(|node| !is_proved(node))).partition(|node| node.level == 0);
        let is_ready = |node: &Node| tree.children(*node).all(|child| is_proved(&child));
        Self {
            steps,
            tree,
            threads,
            pending: segments.iter().map(|node| node.index).collect(),
            changed: Condvar::new(),
            board: Mutex::new(Board {
                seated: 0,
                executing: 0,
                tracing: 0,
                traced: 0,
                proving: 0,
                proved: tree.size() - segments.len() - above.len(),
                records: BTreeMap::new(),
                ready: above.into_iter().filter(is_ready).collect(),
                frontier,
                stopped: false,
            }),
        }
    }

    /// Adds to `time` from when all threads are ready. A panic of any thread is the caller's.
    fn run(
        &self,
        time: &mut Duration,
        progress: &mut dyn FnMut(usize),
    ) -> Vec<(Option<Node>, S::Error)> {
        thread::scope(|scope| {
            // Also if a thread cannot be started, or `progress` panics.
            let stop = Stop(self);
            let role = |seat| match seat < self.threads.executors.get() {
                true => Self::execute_segments,
                false => Self::trace_and_prove,
            };
            let workers: Vec<_> = ((0..self.seats()).map(role))
                .map(|role| scope.spawn(move || self.work(role)))
                .collect();
            if self.all_seated().is_ok() {
                let (start, mut seen) = (Instant::now(), 0);
                while seen < self.tree.size()
                    && let Ok(proved) = self.when(|it| (it.proved > seen).then_some(it.proved))
                {
                    seen = proved;
                    progress(seen);
                }
                *time += start.elapsed();
            }
            drop(stop);
            let failures = workers
                .into_iter()
                .filter_map(|worker| match worker.join() {
                    Ok(Err(Halt::Failed(node, error))) => Some((node, error)),
                    Ok(_) => None,
                    Err(panic) => resume_unwind(panic),
                });
            failures.collect()
        })
    }

    fn seats(&self) -> usize {
        self.threads.executors.get() + self.threads.tracers.get()
    }

    /// Waits until `attempt` succeeds, or the run has stopped.
    fn when<T>(&self, mut attempt: impl FnMut(&mut Board<S>) -> Option<T>) -> Outcome<S, T> {
        let mut board = self.board.lock();
        while !board.stopped {
            if let Some(value) = attempt(&mut board) {
                self.changed.notify_all();
                return Ok(value);
            }
            self.changed.wait(&mut board);
        }
        Err(Halt::Stopped)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Board<S>) -> T) -> T {
        let value = change(&mut self.board.lock());
        self.changed.notify_all();
        value
    }

    fn all_seated(&self) -> Outcome<S> {
        self.when(|board| (board.seated == self.seats()).then_some(()))
    }

    fn sit<T>(&self, worker: Result<T, S::Error>) -> Outcome<S, T> {
        let worker = worker.map_err(|error| Halt::Failed(None, error))?;
        self.update(|board| board.seated += 1);
        self.all_seated().map(|()| worker)
    }

    fn work(&self, role: fn(&Self) -> Outcome<S>) -> Outcome<S> {
        let stop = Stop(self);
        role(self)?;
        std::mem::forget(stop);
        Ok(())
    }

    fn execute_segments(&self) -> Outcome<S> {
        let mut executor = self.sit(self.steps.executor())?;
        loop {
            let turn = self.when(|board| Some(take(&mut board.executing)))?;
            let Some(&index) = self.pending.get(turn) else {
                return Ok(());
            };
            let failed = |error| Halt::Failed(Some(Node { level: 0, index }), error);
            self.steps.seek(&mut executor, index).map_err(failed)?;
            let window = self.threads.executors.get();
            self.when(|board| (turn < board.traced + window).then_some(()))?;
            let records = self.steps.execute(&mut executor, index).map_err(failed)?;
            self.update(|board| board.records.insert(index, records));
        }
    }

    fn trace_and_prove(&self) -> Outcome<S> {
        let (steps, turns) = (self.steps, self.threads.provers.get());
        let mut tracer = self.sit(steps.tracer())?;
        while let Some(node) = self.when(|board| self.next_node(board))? {
            let _span = steps.span(node).entered();
            let failed = |error| Halt::Failed(Some(node), error);
            let traces = if node.level == 0 {
                steps.load(&mut tracer, node.index).map_err(failed)?;
                let records = self.when(|board| board.records.remove(&node.index))?;
                let traces = steps.trace_segment(&mut tracer, records).map_err(failed)?;
                self.update(|board| board.traced += 1);
                traces
            } else {
                let children: Vec<_> = self.update(|board| {
                    (self
                        .tree
                        .children(node)
                        .map(|it| board.frontier[&it].clone()))
                    .collect()
                });
                steps.trace_node(&tracer, node, &children).map_err(failed)?
            };
            self.when(|board| (board.proving < turns).then(|| board.proving += 1))?;
            let proof = steps.prove(&tracer, node, traces).map_err(failed)?;
            self.update(|board| board.proving -= 1);
            steps.keep(node, &proof).map_err(failed)?;
            self.update(|board| self.record(board, node, proof));
        }
        Ok(())
    }

    /// `None` to wait, and `Some(None)` when all is proved.
    fn next_node(&self, board: &mut Board<S>) -> Option<Option<Node>> {
        if let Some(node) = board.ready.pop_front() {
            Some(Some(node))
        } else if let Some(&index) = self.pending.get(board.tracing) {
            board.tracing += 1;
            Some(Some(Node { level: 0, index }))
        } else {
            (board.proved == self.tree.size()).then_some(None)
        }
    }

    fn record(&self, board: &mut Board<S>, node: Node, proof: S::Proof) {
        board.proved += 1;
        for child in self.tree.children(node) {
            board.frontier.remove(&child);
        }
        board.frontier.insert(node, Arc::new(proof));
        let is_ready = |it: &Node| {
            self.tree
                .children(*it)
                .all(|c| board.frontier.contains_key(&c))
        };
        board.ready.extend(self.tree.parent(node).filter(is_ready));
    }
}

/// The counter's value, before it moves on.
fn take(counter: &mut usize) -> usize {
    std::mem::replace(counter, *counter + 1)
}
