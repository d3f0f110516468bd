//! The threads that fetch, verify and store proofs.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender};

use super::{Coordinator, Event, Guest};
use crate::{Error, Node, Object, Result, StepTimes, Transport, error::caught};

/// A proof that may settle a node.
pub(super) struct Candidate {
    pub node: Node,
    /// The name of its object.
    pub result: String,
    pub arrived: Instant,
    /// Where the proof was made, or `None` for one from the store.
    pub origin: Option<Origin>,
}

/// The job that a proof is from.
pub(super) struct Origin {
    pub attempt: u32,
    pub worker: Option<String>,
    pub times: StepTimes,
}

/// The proof, or why it is of no use.
pub(super) type Verdict = Result<Object>;

/// A segment is always verified, since its witness can be diagnosed only while its checkpoint is kept. The
/// nodes of trusted workers are left to the verification of the final proof.
pub(super) fn is_verified(node: Node, transport: &dyn Transport) -> bool {
    node.level == 0 || !transport.is_trusted()
}

impl<G: Guest> Coordinator<'_, G> {
    pub(super) fn verify_all(
        &self,
        candidates: Receiver<Candidate>,
        tell: Sender<Event>,
        stop: &AtomicBool,
    ) {
        for candidate in candidates
            .iter()
            .take_while(|_| !stop.load(Ordering::Relaxed))
        {
            let _ = tell.send(match caught(|| self.judge(&candidate)) {
                Ok(verdict) => Event::Verified(candidate, verdict),
                Err(error) => Event::Failed(error),
            });
        }
    }

    /// The outer error is the store's or the transport's, and ends the run.
    fn judge(&self, candidate: &Candidate) -> Result<Verdict> {
        let (node, name) = (candidate.node, &candidate.result);
        let store = self.store;
        let found = match candidate.origin {
            Some(_) => self.transport.get(name)?,
            None => store.map_or(Ok(None), |store| store.proof(node))?,
        };
        let Some(proof) = found else {
            let cause = "its result is missing from the store, or damaged";
            return Ok(Err(Error::Transient(cause.into())));
        };
        if is_verified(node, self.transport) {
            let _span = tracing::info_span!("verify_part").entered();
            if let Err(error) = caught(|| self.guest.verify(node, &proof)) {
                return Ok(Err(Error::Transient(error.into_cause())));
            }
        }
        match candidate.origin {
            Some(_) => store.map_or(Ok(()), |store| store.keep_proof(node, &proof))?,
            None => self.transport.put(name, proof.clone())?,
        }
        Ok(Ok(proof))
    }
}
