//! The threads that fetch, verify and store proofs.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender};

use super::{Coordinator, Event, Guest};
use crate::{Failure, Job, JobId, Object, Result, Times, Transport, caught};

/// A proof that may settle a job.
pub(super) struct Candidate {
    pub job: Job,
    pub arrived: Instant,
    /// Where the proof was made, or `None` for one from the store.
    pub origin: Option<Origin>,
}

/// The attempt that a proof is from.
pub(super) struct Origin {
    /// The name of the proof's object.
    pub result: String,
    pub attempt: u32,
    pub worker: Option<String>,
    pub times: Times,
}

impl Candidate {
    pub fn new(job: &Job, origin: Option<Origin>) -> Self {
        Self {
            job: job.clone(),
            arrived: Instant::now(),
            origin,
        }
    }

    /// The name under which workers find the proof.
    pub fn name(&self) -> String {
        match &self.origin {
            Some(origin) => origin.result.clone(),
            None => format!("resumed-{}-{}", self.job.id.kind, self.job.id.index),
        }
    }
}

/// A segment is always verified, since its witness can be diagnosed only while its checkpoint is kept. The
/// other proofs of trusted workers are left to the verification of the final proof.
pub(super) fn is_verified(id: JobId, transport: &dyn Transport) -> bool {
    id.is_segment() || !transport.is_trusted()
}

impl<G: Guest> Coordinator<'_, G> {
    pub(super) fn verify_all(
        &self,
        candidates: Receiver<Candidate>,
        tell: Sender<Event>,
        stop: &AtomicBool,
    ) {
        while let Ok(candidate) = candidates.recv()
            && !stop.load(Ordering::Relaxed)
        {
            let _ = tell.send(match caught(|| self.judge(&candidate)) {
                Ok(verdict) => Event::Verified(Box::new(candidate), verdict),
                Err(failure) => Event::Failed(failure),
            });
        }
    }

    /// The outer failure is the store's or the transport's, and ends the run. The inner one is the proof's.
    fn judge(&self, candidate: &Candidate) -> Result<Result<Object>> {
        let id = candidate.job.id;
        let found = match (&candidate.origin, self.store) {
            (None, Some(store)) => store.proof(id)?,
            _ => self.transport.get(&candidate.name())?,
        };
        let Some(proof) = found else {
            let cause = "its result is missing from the store, or damaged";
            return Ok(Err(Failure::transient(cause)));
        };
        if is_verified(id, self.transport) {
            let _span = tracing::info_span!("verify_part").entered();
            if let Err(failure) = caught(|| self.guest.verify(&candidate.job, &proof)) {
                return Ok(Err(Failure::transient(failure)));
            }
        }
        if candidate.origin.is_none() {
            self.transport.put(&candidate.name(), proof.clone())?;
        } else if let Some(store) = self.store {
            store.keep_proof(id, &proof)?;
        }
        Ok(Ok(proof))
    }
}
