//! The transport to a pool in the coordinator's own process. Objects are shared, and never encoded.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::{ObjectMap, Reports, Transport};
use crate::{Failure, Job, Object, Objects, OpenRun, Report, Result, Update, WorkerPool};

type ChoosePool<'a> = Box<dyn Fn(&dyn Objects) -> Result<Arc<WorkerPool>> + Send + Sync + 'a>;

/// Channels to a [`WorkerPool`] of this process.
pub struct InProcess<'a> {
    choose_pool: ChoosePool<'a>,
    objects: Arc<ObjectMap>,
    opened: OnceCell<(Arc<WorkerPool>, Arc<dyn OpenRun>, Reports)>,
}

impl<'a> InProcess<'a> {
    /// `choose_pool` sees the run's objects, so that the pool can suit the run.
    pub fn new(
        choose_pool: impl Fn(&dyn Objects) -> Result<Arc<WorkerPool>> + Send + Sync + 'a,
    ) -> Self {
        Self {
            choose_pool: Box::new(choose_pool),
            objects: Arc::default(),
            opened: OnceCell::new(),
        }
    }
}

impl Objects for InProcess<'_> {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        self.objects.get(name)
    }
}

impl Transport for InProcess<'_> {
    fn put(&self, name: &str, object: Object) -> Result<()> {
        self.objects.put(name, object);
        Ok(())
    }

    fn remove(&self, name: &str) {
        self.objects.remove(name);
    }

    fn open(&self, reports: Reports) -> Result<()> {
        let pool = (self.choose_pool)(&*self.objects)?;
        let run = pool.open(self.objects.clone())?;
        run.wait_until_ready();
        self.opened.get_or_init(|| (pool, run, reports));
        Ok(())
    }

    fn submit(&self, job: &Job) -> Result<()> {
        let (pool, run, reports) = self.opened.get().expect("jobs follow `open`");
        if !pool.info().takes.contains(&job.need) {
            return Err(job.need.unmet());
        }
        let own = job.clone();
        let objects = self.objects.clone();
        let reports = reports.clone();
        let observe = move |update| {
            let done = |result| own.done(None, result);
            let _ = reports.send(match update {
                Update::Traced => return,
                Update::FirstProof => Report::Proving,
                Update::Proved(proof, times) => done(Ok((objects.put_result(&own, proof), times))),
                Update::Failed(failure) => done(Err(failure)),
            });
        };
        run.submit(job.clone(), Box::new(observe));
        Ok(())
    }

    fn slots(&self) -> usize {
        let opened = self.opened.get();
        opened.map_or(0, |(pool, ..)| pool.info().threads.segments())
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn close(&self, _: Option<&Failure>) {
        self.opened.get().inspect(|(_, run, _)| run.cancel());
    }
}
