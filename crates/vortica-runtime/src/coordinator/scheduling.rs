//! The coordinator's loop: take in segments, reports and verdicts, and submit what has become due.

use std::{collections::BTreeMap, time::Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};

use super::{
    Event, Outcome, Progress, Store,
    ledger::Ledger,
    speculation::{Speculation, SpeculativeJob},
    verifying::{Candidate, Origin, Verdict, is_verified},
};
use crate::{Arity, Cancellation, Error, Node, Report, Result, Transport};

pub(super) struct Scheduler<'a> {
    transport: &'a dyn Transport,
    store: Option<&'a dyn Store>,
    verify: Sender<Candidate>,
    /// Tells the executor the first segment without a proof.
    advance: Sender<usize>,
    ledger: Ledger,
    speculation: Speculation,
    /// Proofs of nodes that are not due. Workers may still be doing the jobs of an earlier coordinator.
    early: BTreeMap<Node, Candidate>,
    /// Nodes that are due and have no job yet, since a proof that was already there is being verified.
    unsubmitted: Vec<Node>,
    /// The earliest segment that cannot be proved. Those before it may still turn out the same.
    fault: Option<(usize, Error)>,
    start: Instant,
    outcome: Outcome,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        transport: &'a dyn Transport,
        store: Option<&'a dyn Store>,
        arity: Option<Arity>,
        verify: Sender<Candidate>,
        advance: Sender<usize>,
    ) -> Self {
        Self {
            transport,
            store,
            verify,
            advance,
            ledger: Ledger::new(arity),
            speculation: Speculation::default(),
            early: BTreeMap::new(),
            unsubmitted: Vec::new(),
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
        let mut shown = self.ledger.counts();
        progress(Progress::Executing);
        loop {
            select_biased! {
                recv(cancellation.receiver()) -> _ => return Err(Error::Cancelled),
                recv(events) -> event => self.on_event(event.expect(OPEN), progress)?,
                recv(reports) -> report => self.on_report(report.expect(OPEN))?,
            }
            let (counts, unproved) = (self.ledger.counts(), self.ledger.first_unproved());
            if std::mem::replace(&mut shown, counts) != counts {
                let _ = self.advance.send(unproved);
                self.transport.show(counts);
                progress(Progress::Proving(counts));
            }
            if let Some((_, error)) = self.fault.take_if(|(index, _)| *index <= unproved) {
                return Err(error);
            }
            if let Some(top) = self.ledger.top() {
                return Ok(Outcome {
                    top,
                    segments: counts.segments,
                    ..self.outcome
                });
            }
        }
    }

    fn on_event(&mut self, event: Event, progress: &mut dyn FnMut(Progress)) -> Result<()> {
        match event {
            Event::Loading => progress(Progress::Loading),
            Event::Loaded(start) => self.start = start,
            Event::Cut(segment, chain) => {
                self.outcome.last_segment = Some(segment.clone());
                let node = self.ledger.cut(segment, chain);
                self.begin(node)?;
            }
            Event::Verified(candidate, verdict) => self.on_verdict(candidate, verdict)?,
            Event::Failed(error) => return Err(error),
        }
        Ok(())
    }

    fn on_report(&mut self, report: Report) -> Result<()> {
        if let Report::Proved { node, attempt, .. } | Report::Failed { node, attempt, .. } = report
        {
            if let Some(held) = self.speculation.held_reports(node) {
                held.push(report);
                return Ok(());
            }
            if self.ledger.is_void(node, attempt) {
                return Ok(());
            }
        }
        match report {
            Report::Started(node) => self.ledger.started(node)?,
            Report::Proving => {
                (self.outcome.first_proof).get_or_insert(self.start.elapsed());
            }
            Report::Proved {
                node,
                attempt,
                worker,
                result,
                times,
            } => {
                let candidate = Candidate {
                    node,
                    result,
                    arrived: Instant::now(),
                    origin: Some(Origin {
                        attempt,
                        worker,
                        times,
                    }),
                };
                match self.ledger.job(node) {
                    Some(_) => self.on_result(candidate)?,
                    None => drop(self.early.insert(node, candidate)),
                }
            }
            Report::Failed {
                node,
                attempt,
                worker,
                error,
            } => self.on_failure(node, attempt, worker, error)?,
            Report::JobsLost => (self.ledger.jobs())
                .filter(|job| !self.unsubmitted.contains(&job.node))
                .chain(self.speculation.jobs())
                .try_for_each(|job| self.transport.submit(job))?,
            Report::Ended(error) => return Err(error),
        }
        Ok(())
    }

    /// Has the result of a due node verified. Once the guest has exited, the card may have nothing to do
    /// meanwhile, so the parent starts at once.
    fn on_result(&mut self, candidate: Candidate) -> Result<()> {
        let (node, result) = (candidate.node, candidate.result.clone());
        let _ = self.verify.send(candidate);
        let has_proof =
            |node| self.early.contains_key(&node) || self.store.is_some_and(|it| it.may_have(node));
        if let Some(job) = self.speculation.verifying(&self.ledger, node, &result)
            && self.ledger.counts().complete
            && is_verified(node, self.transport)
            && !has_proof(job.node)
        {
            self.transport.submit(&job)?;
            self.speculation.submitted(job);
        }
        Ok(())
    }

    /// Looks for a proof of `node`, which has just become due, before it asks the workers for one.
    fn begin(&mut self, node: Node) -> Result<()> {
        if let Some(SpeculativeJob { job, reports }) = self.speculation.take(node) {
            if self.ledger.job(node) == Some(&job) {
                return reports.into_iter().try_for_each(|it| self.on_report(it));
            }
            self.ledger.void_first_attempt(node);
        }
        let stored = || {
            self.store?.may_have(node).then(|| Candidate {
                node,
                result: format!("resumed-{}-{}", node.level, node.index),
                arrived: Instant::now(),
                origin: None,
            })
        };
        let Some(candidate) = self.early.remove(&node).or_else(stored) else {
            return self.submit(node);
        };
        self.unsubmitted.push(node);
        let _ = self.verify.send(Candidate {
            arrived: Instant::now(),
            ..candidate
        });
        Ok(())
    }

    fn submit(&self, node: Node) -> Result<()> {
        (self.ledger.job(node)).map_or(Ok(()), |job| self.transport.submit(job))
    }

    fn on_verdict(&mut self, candidate: Candidate, verdict: Verdict) -> Result<()> {
        let node = candidate.node;
        self.speculation.verified(node);
        let had_no_job = self.unsubmitted.extract_if(.., |it| *it == node).count() > 0;
        if self.ledger.job(node).is_none() {
            return Ok(());
        }
        let proof = match (verdict, &candidate.origin) {
            (Ok(proof), _) => proof,
            (Err(error), Some(origin)) if !had_no_job => {
                return self.on_failure(node, origin.attempt, origin.worker.clone(), error);
            }
            (Err(_), _) => return self.submit(node),
        };
        let outcome = &mut self.outcome;
        outcome.time = (outcome.time).max(candidate.arrived.duration_since(self.start));
        match candidate.origin {
            None => outcome.resumed_segments += usize::from(node.level == 0),
            Some(Origin { worker, times, .. }) => {
                outcome.steps += times;
                if let Some(worker) = worker {
                    *outcome.workers.entry(worker).or_default() += 1;
                }
            }
        }
        let (spent, parent) = self.ledger.proved(node, candidate.result, proof);
        spent.iter().for_each(|name| self.transport.release(name));
        parent.map_or(Ok(()), |parent| self.begin(parent))
    }

    fn on_failure(
        &mut self,
        node: Node,
        attempt: u32,
        worker: Option<String>,
        error: Error,
    ) -> Result<()> {
        match self.ledger.failed(node, attempt, worker, error) {
            Ok(true) => self.submit(node),
            Ok(false) => Ok(()),
            Err(error @ Error::Fatal(_)) if node.level == 0 => {
                if (self.fault.as_ref()).is_none_or(|(first, _)| node.index < *first) {
                    self.fault = Some((node.index, error));
                }
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}
