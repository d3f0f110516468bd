//! How the guest's state at the start of each segment gets from the segmenter to a worker.
//!
//! Segment `i` comes with the object `changes-i`: what the guest has changed since the start of the
//! segment before. Now and then there is also `snapshot-i`, which merges all changes so far. A worker
//! applies the changes since a segment that it has had, or else those since the latest snapshot.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroUsize,
    ops::RangeInclusive,
    sync::{Arc, Weak},
    thread,
};

use lru::LruCache;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Failure, Object, Objects, Payload, Result};

/// A snapshot is made once the changes since the last are this fraction of its size. So a new worker
/// fetches at most 1.5 snapshots, and snapshots are at most twice the bytes of the changes.
const SNAPSHOT_FRACTION: u64 = 2;
/// A snapshot is also made after so many segments, which bounds the objects that a worker fetches at once.
const SNAPSHOT_INTERVAL: usize = 16;

/// The guest's state, or a change to it. A state is the change from nothing.
pub trait Checkpoint: Payload + Clone {
    /// The effect of `self` and then `later`. It should share their memory.
    fn then(&self, later: &Self) -> Self;

    /// About the size of its encoding.
    fn bytes(&self) -> u64;
}

/// The stored checkpoints that lead to the start of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    /// The latest segment, up to this one, that has a snapshot.
    snapshot: usize,
    /// The changes of all segments after this one are stored.
    changes_after: usize,
}

fn changes(segment: usize) -> String {
    format!("changes-{segment}")
}

fn snapshot(segment: usize) -> String {
    format!("snapshot-{segment}")
}

/// The coordinator's side: says which objects to store, and which are needed no more.
pub(crate) struct CheckpointLog<C> {
    state: Option<C>,
    chain: Chain,
    bytes_since_snapshot: u64,
    /// Each segment whose objects may be needed, with its chain.
    segments: VecDeque<(usize, Chain)>,
    /// The chain of the first of those.
    oldest: Chain,
}

impl<C: Checkpoint> CheckpointLog<C> {
    pub fn new() -> Self {
        Self {
            state: None,
            chain: Chain::default(),
            bytes_since_snapshot: 0,
            segments: VecDeque::new(),
            oldest: Chain::default(),
        }
    }

    /// Takes the changes of the next segment, and returns its chain and the new objects of that.
    pub fn push(&mut self, index: usize, new: C) -> (Chain, Vec<(String, Object)>) {
        let mut objects = Vec::new();
        let state = match self.state.take() {
            None => new,
            Some(before) => {
                self.bytes_since_snapshot += new.bytes();
                let state = before.then(&new);
                objects.push((changes(index), Object::new(new)));
                state
            }
        };
        if index == 0
            || index - self.chain.snapshot >= SNAPSHOT_INTERVAL
            || self.bytes_since_snapshot * SNAPSHOT_FRACTION > state.bytes()
        {
            objects.push((snapshot(index), Object::new(state.clone())));
            self.bytes_since_snapshot = 0;
            self.chain = Chain {
                changes_after: self.chain.snapshot,
                snapshot: index,
            };
        }
        self.state = Some(state);
        self.segments.push_back((index, self.chain));
        (self.chain, objects)
    }

    /// The objects that no segment from `first` on needs. Each is named once.
    pub fn obsolete(&mut self, first: usize) -> Vec<String> {
        let mut names = Vec::new();
        while let Some(&(index, chain)) = self.segments.front()
            && index <= first
        {
            let old = std::mem::replace(&mut self.oldest, chain);
            names.extend((old.changes_after + 1..=chain.changes_after).map(changes));
            names.extend((old.snapshot != chain.snapshot).then(|| snapshot(old.snapshot)));
            self.segments.pop_front();
        }
        names
    }
}

/// An object that several threads may want at once. One of them fetches it.
type SharedFetch<C> = OnceCell<Arc<C>>;

/// A worker's side: the states at the start of the latest segments that it has had.
pub(crate) struct RecentStates<C> {
    states: Mutex<LruCache<usize, Arc<C>>>,
    fetches: Mutex<HashMap<String, Weak<SharedFetch<C>>>>,
}

impl<C: Checkpoint> RecentStates<C> {
    /// For a worker that has so many `segments` in hand. A segment's tracer then finds the state that
    /// its preflight has reached.
    pub fn new(segments: usize) -> Self {
        let capacity = NonZeroUsize::new(segments).expect("a pool has threads");
        Self {
            states: Mutex::new(LruCache::new(capacity)),
            fetches: Mutex::default(),
        }
    }

    /// The state at the start of segment `index`.
    pub fn reach(&self, objects: &dyn Objects, index: usize, chain: Chain) -> Result<Arc<C>> {
        let within = |from: usize, most| index.checked_sub(from).is_some_and(|it| it <= most);
        if !within(chain.snapshot, SNAPSHOT_INTERVAL)
            || !within(chain.changes_after, 2 * SNAPSHOT_INTERVAL)
        {
            let cause = format!("{chain:?} does not lead to segment {index}");
            return Err(Failure::bad_message("the job", cause));
        }
        let (from, known) = match self.latest(chain.changes_after..=index) {
            Some((from, state)) if from == index => return Ok(state),
            Some((from, state)) => (from, Some(state)),
            None => (chain.snapshot, None),
        };
        let base = known.is_none().then(|| snapshot(from));
        let fetches = self.share(base.into_iter().chain((from + 1..=index).map(changes)));
        let parts = known.into_iter().chain(fetch_all(objects, &fetches)?);
        // From the back, so that the large state is gone through once.
        let merge = |later: Arc<C>, before: Arc<C>| Arc::new(before.then(&later));
        let state = parts
            .rev()
            .reduce(merge)
            .expect("a state or a snapshot comes first");
        self.states.lock().put(index, state.clone());
        Ok(state)
    }

    fn latest(&self, among: RangeInclusive<usize>) -> Option<(usize, Arc<C>)> {
        let states = self.states.lock();
        let usable = states.iter().filter(|(index, _)| among.contains(*index));
        let (&index, state) = usable.max_by_key(|(index, _)| **index)?;
        Some((index, state.clone()))
    }

    /// The fetch of each object, which is another thread's if that one has not reached its segment yet.
    fn share(&self, names: impl Iterator<Item = String>) -> Vec<(String, Arc<SharedFetch<C>>)> {
        let mut fetches = self.fetches.lock();
        fetches.retain(|_, fetch| fetch.strong_count() > 0);
        let join = |name: String| {
            let entry = fetches.entry(name.clone()).or_default();
            let fetch = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&fetch);
            (name, fetch)
        };
        names.map(join).collect()
    }
}

/// Fetches and decodes side by side.
fn fetch_all<C: Payload>(
    objects: &dyn Objects,
    fetches: &[(String, Arc<SharedFetch<C>>)],
) -> Result<Vec<Arc<C>>> {
    let fetch = |(name, shared): &(String, Arc<SharedFetch<C>>)| {
        shared.get_or_try_init(|| objects.value(name)).cloned()
    };
    let Some((first, rest)) = fetches.split_first() else {
        return Ok(Vec::new());
    };
    thread::scope(|scope| {
        let spawn = |it| thread::Builder::new().spawn_scoped(scope, move || fetch(it));
        let others: Vec<_> = rest.iter().map(spawn).collect::<Result<_, _>>()?;
        let others = others
            .into_iter()
            .map(|it| it.join())
            .map(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [fetch(first)].into_iter().chain(others).collect()
    })
}
