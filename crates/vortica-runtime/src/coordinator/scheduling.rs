//! The coordinator's loop: take in segments, reports and verdicts, and submit what has become due.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Instant,
};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::{
    Event, Outcome,
    ledger::Ledger,
    verifying::{Candidate, Origin, is_verified},
};
use crate::{
    Cancellation, Failure, Job, JobId, Object, Plan, Progress, Report, Result, Retry, Store,
    Transport,
};

pub(super) struct Scheduler<'a, P> {
    transport: &'a dyn Transport,
    store: Option<&'a dyn Store>,
    verify: Sender<Candidate>,
    /// Tells the segmenter the first segment without a proof.
    advance: Sender<usize>,
    ledger: Ledger<P>,
    /// The name of each job's latest result, while that is being verified.
    unverified: BTreeMap<JobId, String>,
    /// Jobs that have started on unverified inputs, each with the reports of its workers. Those are held back until
    /// the job is due, and count only if it then has the same inputs.
    speculative: BTreeMap<JobId, (Job, Vec<Report>)>,
    /// Results of jobs that are not due. Workers may still be doing the jobs of an earlier coordinator.
    early: BTreeMap<JobId, Origin>,
    /// Jobs that are due and not submitted, since a proof that was already there is being verified.
    unsubmitted: BTreeSet<JobId>,
    /// The earliest segment that cannot be proved. A segment before it may still turn out the same.
    fault: Option<(usize, Failure)>,
    start: Instant,
    outcome: Outcome,
}

impl<'a, P: Plan> Scheduler<'a, P> {
    pub fn new(
        transport: &'a dyn Transport,
        store: Option<&'a dyn Store>,
        plan: P,
        verify: Sender<Candidate>,
        advance: Sender<usize>,
    ) -> Self {
        Self {
            transport,
            store,
            verify,
            advance,
            ledger: Ledger::new(plan),
            unverified: BTreeMap::new(),
            speculative: BTreeMap::new(),
            early: BTreeMap::new(),
            unsubmitted: BTreeSet::new(),
            fault: None,
            start: Instant::now(),
            outcome: Outcome::default(),
        }
    }

    pub fn run(
        mut self,
        events: &Receiver<Event>,
        reports: &Receiver<Report>,
        cancellation: &Cancellation,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Outcome> {
        const OPEN: &str = "the verifiers and the caller hold senders until this returns";
        let mut shown = self.ledger.counts;
        progress(Progress::Executing);
        loop {
            select_biased! {
                recv(cancellation.receiver()) -> _ => return Err(Failure::cancelled()),
                recv(events) -> event => self.on_event(event.expect(OPEN), progress)?,
                recv(reports) -> report => self.on_report(report.expect(OPEN))?,
            }
            let counts = self.ledger.counts;
            let unproved = self.ledger.first_unproved();
            if mem::replace(&mut shown, counts) != counts {
                let _ = self.advance.send(unproved);
                self.transport.show(counts);
                progress(Progress::Proving(counts));
            }
            if let Some((_, failure)) = self.fault.take_if(|(index, _)| *index <= unproved) {
                return Err(failure);
            }
            if let Some(outputs) = self.ledger.outputs() {
                return Ok(Outcome {
                    outputs,
                    segments: counts.segments,
                    ..self.outcome
                });
            }
        }
    }

    fn on_event(&mut self, event: Event, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        match event {
            Event::Loading => progress(Progress::Loading),
            Event::Loaded(start) => {
                self.start = start;
                for id in self.ledger.begin() {
                    self.begin(id)?;
                }
            }
            Event::Cut(segment, chain) => {
                for id in self.ledger.cut(segment, chain) {
                    self.begin(id)?;
                }
            }
            Event::Verified(candidate, verdict) => self.on_verdict(*candidate, verdict)?,
            Event::Failed(failure) => return Err(failure),
        }
        Ok(())
    }

    fn on_report(&mut self, report: Report) -> Result<()> {
        if let Report::Done { id, .. } = report
            && let Some((_, held)) = self.speculative.get_mut(&id)
        {
            held.push(report);
            return Ok(());
        }
        match report {
            Report::Started(id) => self.ledger.started(id),
            Report::Proving => {
                self.outcome.first_proof.get_or_insert(self.start.elapsed());
                Ok(())
            }
            Report::Done { id, attempt, .. } if self.ledger.is_void(id, attempt) => Ok(()),
            Report::Done {
                id,
                attempt,
                worker,
                result,
            } => match result {
                Ok((result, times)) => self.on_result(
                    id,
                    Origin {
                        result,
                        attempt,
                        worker,
                        times,
                    },
                ),
                Err(failure) => self.on_failure(id, attempt, worker, failure),
            },
            Report::JobsLost => {
                let due = self.ledger.jobs();
                due.filter(|job| !self.unsubmitted.contains(&job.id))
                    .chain(self.speculative.values().map(|(job, _)| job))
                    .try_for_each(|job| self.transport.submit(job))
            }
            Report::Ended(failure) => Err(failure),
        }
    }

    /// Has the result of a due job verified. Once the guest has exited, the card may have nothing to do meanwhile,
    /// so the job that takes the result starts at once.
    fn on_result(&mut self, id: JobId, origin: Origin) -> Result<()> {
        let Some(job) = self.ledger.job(id) else {
            self.early.insert(id, origin);
            return Ok(());
        };
        self.unverified.insert(id, origin.result.clone());
        let _ = self.verify.send(Candidate::new(job, Some(origin)));
        if let Some(next) = self.ledger.consumer(id, &self.unverified)
            && self.ledger.counts.complete
            && is_verified(id, self.transport)
            && !self.speculative.contains_key(&next.id)
            && !self.may_have_proof(next.id)
        {
            self.transport.submit(&next)?;
            self.speculative.insert(next.id, (next, Vec::new()));
        }
        Ok(())
    }

    fn may_have_proof(&self, id: JobId) -> bool {
        self.early.contains_key(&id) || self.store.is_some_and(|store| store.may_have(id))
    }

    /// Looks for a proof of `id`, which has just become due, before it asks the workers for one.
    fn begin(&mut self, id: JobId) -> Result<()> {
        if let Some((job, reports)) = self.speculative.remove(&id) {
            if self.ledger.job(id) == Some(&job) {
                return reports.into_iter().try_for_each(|it| self.on_report(it));
            }
            self.ledger.void_first_attempt(id);
        }
        let Some(job) = self.ledger.job(id).filter(|_| self.may_have_proof(id)) else {
            return self.submit(id);
        };
        self.unsubmitted.insert(id);
        let _ = self
            .verify
            .send(Candidate::new(job, self.early.remove(&id)));
        Ok(())
    }

    fn submit(&self, id: JobId) -> Result<()> {
        let job = self.ledger.job(id);
        job.map_or(Ok(()), |job| self.transport.submit(job))
    }

    fn on_verdict(&mut self, candidate: Candidate, verdict: Result<Object>) -> Result<()> {
        let id = candidate.job.id;
        let name = candidate.name();
        self.unverified.remove(&id);
        let was_submitted = !self.unsubmitted.remove(&id);
        if self.ledger.job(id).is_none() {
            return Ok(());
        }
        let proof = match verdict {
            Ok(proof) => proof,
            Err(failure) => {
                return match candidate.origin.filter(|_| was_submitted) {
                    Some(origin) => self.on_failure(id, origin.attempt, origin.worker, failure),
                    None => self.submit(id),
                };
            }
        };
        let outcome = &mut self.outcome;
        outcome.time = outcome.time.max(candidate.arrived - self.start);
        match candidate.origin {
            None => outcome.resumed_segments += usize::from(id.is_segment()),
            Some(origin) => {
                outcome.times.merge(&origin.times);
                if let Some(worker) = origin.worker {
                    *outcome.workers.entry(worker).or_default() += 1;
                }
            }
        }
        let (spent, next) = self.ledger.proved(id, name, proof);
        spent.iter().for_each(|name| self.transport.release(name));
        next.map_or(Ok(()), |next| self.begin(next))
    }

    fn on_failure(
        &mut self,
        id: JobId,
        attempt: u32,
        worker: Option<String>,
        failure: Failure,
    ) -> Result<()> {
        let is_certain = failure.retry == Retry::Never;
        match self.ledger.failed(id, attempt, worker, failure) {
            Ok(true) => self.submit(id),
            Ok(false) => Ok(()),
            Err(failure) if is_certain && id.is_segment() => {
                self.fault.take_if(|(first, _)| id.index < *first);
                self.fault.get_or_insert((id.index, failure));
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }
}
