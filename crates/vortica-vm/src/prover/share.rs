//! Dividing a card's memory and the host's cores among the steps of a run.

use super::threads::Threads;

const GIB: u64 = 1 << 30;
/// OpenVM's limit on the memory of a segment's proof.
const DEFAULT_SEGMENT: u64 = 15 * GIB;
/// Kept for keys, cached commitments, twiddles and kernels.
const RESERVE: u64 = 3 * GIB;
/// What OpenVM's GPU chips hold while they make a segment's traces, besides records and traces:
/// 512 MiB of guest memory, and its Merkle tree.
const GUEST_MEMORY: u64 = 9 * GIB / 2;
/// More executors would hold records for nothing: the card sets the pace.
const MAX_EXECUTORS: usize = 6;

/// What a run may use.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// The card's free memory, or `None` if the CPU proves.
    pub card: Option<u64>,
    pub cores: usize,
    pub traces_on_card: bool,
}

impl Room {
    /// The limit on a segment where the user sets none.
    pub fn segment_bytes(&self) -> u64 {
        self.card.map_or(DEFAULT_SEGMENT, |free| {
            (free.saturating_sub(RESERVE).max(free / 2)).min(DEFAULT_SEGMENT)
        })
    }

    /// The most threads that fit, if a segment's proof takes `segment` bytes.
    pub fn threads(&self, segment: u64, aggregates: bool) -> Threads {
        // OpenVM has no estimate for an aggregation proof, and sizes them for its default segments.
        let proof = segment.max(if aggregates { DEFAULT_SEGMENT } else { 0 });
        let Some(free) = self.card else {
            return Threads::new(1, 1, 1);
        };
        // CPU chips use every core, and their records are as large as the traces.
        let (executors, crews): (_, &[_]) = match self.traces_on_card {
            true => (self.cores / 2, &[(4, 2), (3, 2), (2, 1)]),
            false => ((self.cores / 4).min(2), &[(2, 1)]),
        };
        let executors = executors.min(MAX_EXECUTORS);
        (crews.iter())
            .map(|&(tracers, provers)| Threads::new(executors, tracers, provers))
            .find(|crew| {
                crew.tracers.get() < self.cores && self.need(*crew, proof) + RESERVE <= free
            })
            .unwrap_or(Threads::new(executors, 1, 1))
    }

    /// As much of the [need](Self::need) as the card has.
    pub fn expected(&self, threads: Threads, proof: u64) -> u64 {
        self.need(threads, proof).min(self.card.unwrap_or(0))
    }

    /// The card's memory that `threads` hold at most, if a proof takes `proof` bytes.
    pub fn need(&self, threads: Threads, proof: u64) -> u64 {
        // Traces are at most a third of OpenVM's estimate, and records no more than traces.
        let tracing = match self.traces_on_card {
            true => GUEST_MEMORY + proof / 3 * 2,
            false => 0,
        };
        let tracers = threads.tracers.get() as u64;
        let provers = tracers.min(threads.provers.get() as u64);
        let proving = provers.saturating_mul(proof.max(tracing));
        proving.saturating_add((tracers - provers).saturating_mul(tracing))
    }
}
