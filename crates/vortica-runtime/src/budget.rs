//! Dividing a card's memory and the host's cores among the steps of a run.

use crate::Threads;

/// More executors would hold records for nothing: the card sets the pace.
const MAX_EXECUTORS: usize = 6;

/// What a machine takes on the card, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryNeeds {
    /// The proof of a segment of the usual size. An aggregation proof takes no more.
    pub segment: u64,
    /// Keys, cached commitments, twiddles and kernels.
    pub reserve: u64,
    /// What a tracer holds besides records and traces, or `None` if it makes its traces on the host.
    pub tracer: Option<u64>,
}

/// What the threads of one device may use.
#[derive(Clone, Copy, Debug)]
pub struct MemoryBudget {
    /// The card's free bytes, or `None` if the CPU proves.
    pub card: Option<u64>,
    /// The device's share of the host's cores.
    pub cores: usize,
    /// What has to fit.
    pub needs: MemoryNeeds,
}

impl MemoryBudget {
    /// The limit on a segment where the user sets none.
    pub fn segment_bytes(&self) -> u64 {
        let MemoryNeeds {
            segment, reserve, ..
        } = self.needs;
        self.card.map_or(segment, |free| {
            (free.saturating_sub(reserve).max(free / 2)).min(segment)
        })
    }

    /// The most threads that fit, if a segment's proof takes `segment` bytes.
    pub fn threads(&self, segment: u64, aggregates: bool) -> Threads {
        let proof = segment.max(if aggregates { self.needs.segment } else { 0 });
        let Some(free) = self.card else {
            return Threads::new(1, 1, 1);
        };
        // CPU chips use every core, and their records are as large as the traces.
        let (executors, choices): (_, &[_]) = match self.needs.tracer {
            Some(_) => (self.cores / 2, &[(4, 2), (3, 2), (2, 1)]),
            None => ((self.cores / 4).min(2), &[(2, 1)]),
        };
        let executors = executors.min(MAX_EXECUTORS);
        let fits = |threads: &Threads| {
            let need = self.need(*threads, proof);
            threads.tracers.get() < self.cores && need.saturating_add(self.needs.reserve) <= free
        };
        (choices.iter())
            .map(|&(tracers, provers)| Threads::new(executors, tracers, provers))
            .find(fits)
            .unwrap_or(Threads::new(executors, 1, 1))
    }

    /// The card's memory that `threads` will come to hold, if a proof takes `proof` bytes.
    pub fn expected(&self, threads: Threads, proof: u64) -> u64 {
        self.need(threads, proof).min(self.card.unwrap_or(0))
    }

    fn need(&self, threads: Threads, proof: u64) -> u64 {
        // Traces are at most a third of a proof's memory, and records no more than traces.
        let tracing = (self.needs.tracer).map_or(0, |fixed| fixed + proof / 3 * 2);
        let tracers = threads.tracers.get() as u64;
        let provers = tracers.min(threads.provers.get() as u64);
        let proving = provers.saturating_mul(proof.max(tracing));
        proving.saturating_add((tracers - provers).saturating_mul(tracing))
    }
}
