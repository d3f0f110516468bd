//! Choosing and starting the threads of a prover's device.

use std::{num::NonZeroUsize, sync::Arc};

use vortica_runtime::WorkerPool;

use super::Prover;
use crate::{
    Error, Threads,
    openvm::{
        backend::Serves,
        spec::{Goal, SegmentSpec},
    },
};

impl Prover {
    /// The pool for a run that starts with this segment. That of an earlier run serves if it is the same,
    /// or if this run has no other segment.
    pub(super) fn pool_for(
        &self,
        first: &SegmentSpec,
        goal: Goal,
    ) -> Result<Arc<WorkerPool>, Error> {
        let mut pool = self.pool.lock();
        let estimate = self
            .backend
            .sizer()?
            .proof_bytes(&first.segment.trace_heights);
        let (threads, proof) = match first.last {
            true => (Threads::new(1, 1, 1), estimate),
            // A limit beyond the card's memory says nothing of the segments.
            false => {
                let limit = first.max_memory.min(self.budget.card.unwrap_or(u64::MAX));
                self.threads_for(limit.max(estimate), goal == Goal::Stark)
            }
        };
        if let Some(pool) = (pool.as_ref()).filter(|it| first.last || it.info().threads == threads)
        {
            return Ok(pool.clone());
        }
        *pool = None;
        let started = (self.backend).start_pool(self.budget, threads, proof, Serves::OwnRuns)?;
        Ok(pool.insert(Arc::new(started)).clone())
    }

    fn threads_for(&self, proof: u64, aggregates: bool) -> (Threads, u64) {
        let fitting = || self.budget.threads(proof, aggregates);
        (self.threads.unwrap_or_else(fitting), proof)
    }

    /// Starts a pool for the runs of other processes: under any keys, or `only` under its own. The machine's
    /// cores are shared by so many `devices`. It changes as the runtime does.
    #[doc(hidden)]
    pub fn into_pool(mut self, only: bool, devices: NonZeroUsize) -> Result<WorkerPool, Error> {
        self.budget.cores = self.budget.cores.div_ceil(devices.get());
        let (threads, proof) = self.threads_for(self.budget.segment_bytes(), true);
        let serves = if only {
            Serves::OwnKeys
        } else {
            Serves::AnyKeys
        };
        self.backend.start_pool(self.budget, threads, proof, serves)
    }
}
