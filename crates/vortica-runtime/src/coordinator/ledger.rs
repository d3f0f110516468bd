//! Which jobs of a run wait for their inputs, which are due, and how often each of those has been tried.

use std::collections::BTreeMap;

use crate::{
    Chain, Counts, Failure, Inputs, Job, JobId, Need, Object, Plan, PlannedJob, Result, Retry,
    Segment,
};

/// Failures of one job that end the run.
const ATTEMPTS: u32 = 3;
/// Deliveries of one job that end it. A worker that dies loses all that it holds, so this is lenient,
/// and catches only a job that kills its workers.
const STARTS: u32 = 12;

struct Due {
    job: Job,
    starts: u32,
    /// Earlier attempts had other inputs.
    first_attempt: u32,
}

pub(super) struct Ledger<P> {
    plan: P,
    pub counts: Counts,
    /// The plan's jobs that have no result yet.
    planned: BTreeMap<JobId, PlannedJob>,
    /// The job that takes each result as an input.
    consumers: BTreeMap<JobId, JobId>,
    due: BTreeMap<JobId, Due>,
    /// The results that no job has used up, with the names of their objects.
    results: BTreeMap<JobId, (String, Object)>,
}

impl<P: Plan> Ledger<P> {
    pub fn new(plan: P) -> Self {
        Self {
            plan,
            counts: Counts::default(),
            planned: BTreeMap::new(),
            consumers: BTreeMap::new(),
            due: BTreeMap::new(),
            results: BTreeMap::new(),
        }
    }

    /// Adds the jobs that need no segment, and returns those that are due.
    pub fn begin(&mut self) -> Vec<JobId> {
        self.counts.complete = !self.plan.has_segments();
        let jobs = self.plan.begin();
        self.counts.proofs = jobs.len();
        self.add_planned(jobs)
    }

    /// Returns those of the `jobs` that are due at once.
    fn add_planned(&mut self, jobs: Vec<PlannedJob>) -> Vec<JobId> {
        let mut due = Vec::new();
        for job in jobs {
            let id = job.id;
            self.consumers.extend(job.inputs.iter().map(|&it| (it, id)));
            self.planned.insert(id, job);
            due.extend(self.ready(id, &BTreeMap::new()).map(|it| self.make_due(it)));
        }
        due
    }

    /// Adds the next segment and what the plan makes of it, and returns the jobs that are due by that.
    pub fn cut(&mut self, segment: Segment, chain: Chain) -> Vec<JobId> {
        let id = JobId::segment(self.counts.segments);
        self.counts.segments += 1;
        self.counts.complete = segment.last;
        let mut due = vec![self.make_due(Job {
            id,
            attempt: 0,
            need: Need::SEGMENTS,
            inputs: Inputs::Segment(segment, chain),
        })];
        let planned = self.plan.extend(id, self.counts.complete);
        due.extend(self.add_planned(planned));
        self.counts.unproved_segments += 1;
        self.counts.proofs =
            self.counts.proved + self.counts.unproved_segments + self.planned.len();
        if !self.counts.complete {
            let next = JobId::segment(self.counts.segments);
            self.counts.proofs += 1 + self.plan.clone().extend(next, true).len();
        }
        due
    }

    fn make_due(&mut self, job: Job) -> JobId {
        let id = job.id;
        let due = Due {
            job,
            starts: 0,
            first_attempt: 0,
        };
        self.due.insert(id, due);
        id
    }

    /// The planned job `id`, if each of its inputs has a result, verified or among the `unverified`.
    fn ready(&self, id: JobId, unverified: &BTreeMap<JobId, String>) -> Option<Job> {
        let planned = self.planned.get(&id)?;
        let names = planned.inputs.iter().map(|input| {
            let verified = self.results.get(input).map(|(name, _)| name);
            verified.or(unverified.get(input)).cloned()
        });
        Some(Job {
            id,
            attempt: 0,
            need: planned.need,
            inputs: Inputs::Results(planned.task.clone(), names.collect::<Option<_>>()?),
        })
    }

    /// The job that takes the result of `id`, as it will be due if the `unverified` results hold.
    pub fn consumer(&self, id: JobId, unverified: &BTreeMap<JobId, String>) -> Option<Job> {
        self.ready(*self.consumers.get(&id)?, unverified)
    }

    /// Passes over the first attempt at `id`, which was made on a result that did not hold.
    pub fn void_first_attempt(&mut self, id: JobId) {
        if let Some(due) = self.due.get_mut(&id) {
            due.job.attempt = 1;
            due.first_attempt = 1;
        }
    }

    pub fn is_void(&self, id: JobId, attempt: u32) -> bool {
        self.due
            .get(&id)
            .is_some_and(|it| attempt < it.first_attempt)
    }

    /// The next attempt at `id`, if it is due.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.due.get(&id).map(|due| &due.job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.due.values().map(|due| &due.job)
    }

    /// The first segment without a proof, which may not be cut yet.
    pub fn first_unproved(&self) -> usize {
        let first = self.due.keys().find(|id| id.is_segment());
        first.map_or(self.counts.segments, |id| id.index)
    }

    /// The run's outputs, once every job is done.
    pub fn outputs(&self) -> Option<Vec<Object>> {
        let proofs = self.results.values().map(|(_, proof)| proof.clone());
        (self.counts.complete && self.due.is_empty()).then(|| proofs.collect())
    }

    pub fn started(&mut self, id: JobId) -> Result<()> {
        let Some(due) = self.due.get_mut(&id) else {
            return Ok(());
        };
        due.starts += 1;
        if due.starts >= STARTS {
            return Err(Failure::fatal(format!(
                "{id} has been started {STARTS} times, and its workers die or stall over it; see their logs"
            )));
        }
        Ok(())
    }

    /// Settles the due job `id`. Returns the objects of its inputs, which are needed no more, and the job that takes
    /// its result if that has become due.
    pub fn proved(
        &mut self,
        id: JobId,
        name: String,
        proof: Object,
    ) -> (Vec<String>, Option<JobId>) {
        self.due.remove(&id);
        self.counts.proved += 1;
        self.counts.unproved_segments -= usize::from(id.is_segment());
        self.results.insert(id, (name, proof));
        let mut spent = Vec::new();
        for input in self.planned.remove(&id).iter().flat_map(|it| &it.inputs) {
            self.consumers.remove(input);
            spent.extend(self.results.remove(input).map(|(name, _)| name));
        }
        let consumer = self.consumer(id, &BTreeMap::new());
        (spent, consumer.map(|job| self.make_due(job)))
    }

    /// Returns whether `id` has a new attempt. Each attempt counts once, however many workers it went to.
    pub fn failed(
        &mut self,
        id: JobId,
        attempt: u32,
        worker: Option<String>,
        failure: Failure,
    ) -> Result<bool> {
        let Some(due) = self.due.get_mut(&id) else {
            return Ok(false);
        };
        if failure.retry != Retry::Anywhere {
            return Err(failure);
        }
        if attempt < due.job.attempt {
            return Ok(false);
        }
        due.job.attempt = attempt.saturating_add(1);
        let place = worker.map_or_else(String::new, |name| format!(" on {name}"));
        if due.job.attempt >= due.first_attempt + ATTEMPTS {
            let message = format!("{id} has failed {ATTEMPTS} times, last{place}: {failure}");
            return Err(Failure::new(failure.kind, Retry::Never, message));
        }
        tracing::warn!("{id} is tried again, since it failed{place}: {failure}");
        Ok(true)
    }
}
