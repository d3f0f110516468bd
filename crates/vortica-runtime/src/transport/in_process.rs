//! The transport to a pool in the coordinator's own process. Objects are shared, and never encoded.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::{ObjectMap, Reports, Transport};
use crate::{Error, Job, Object, Objects, OpenRun, Report, Result, Segment, Update, WorkerPool};

type ChoosePool<'a> = Box<dyn Fn(&Segment) -> Result<Arc<WorkerPool>> + Send + Sync + 'a>;

/// Channels to a [`WorkerPool`] of this process.
pub struct InProcess<'a> {
    choose_pool: ChoosePool<'a>,
    objects: Arc<ObjectMap>,
    opened: OnceCell<(Arc<WorkerPool>, Arc<dyn OpenRun>, Reports)>,
}

impl<'a> InProcess<'a> {
    /// `choose_pool` sees the run's first segment, which tells whether there are more.
    pub fn new(
        choose_pool: impl Fn(&Segment) -> Result<Arc<WorkerPool>> + Send + Sync + 'a,
    ) -> Self {
        Self {
            choose_pool: Box::new(choose_pool),
            objects: Arc::default(),
            opened: OnceCell::new(),
        }
    }

    /// The pool of an open run.
    pub fn pool(&self) -> Option<&WorkerPool> {
        self.opened.get().map(|(pool, ..)| &**pool)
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

    fn open(&self, first: &Segment, reports: Reports) -> Result<()> {
        let pool = (self.choose_pool)(first)?;
        let run = pool.open(self.objects.clone())?;
        run.wait_until_ready();
        self.opened.get_or_init(|| (pool, run, reports));
        Ok(())
    }

    fn submit(&self, job: &Job) -> Result<()> {
        let (_, run, reports) = self.opened.get().expect("jobs follow `open`");
        let (own, objects, reports) = (job.clone(), self.objects.clone(), reports.clone());
        let (node, attempt, worker) = (job.node, job.attempt, || None);
        let observe = move |update| {
            let _ = reports.send(match update {
                Update::Traced => return,
                Update::FirstProof => Report::Proving,
                Update::Proved(proof, times) => Report::Proved {
                    node,
                    attempt,
                    worker: worker(),
                    result: objects.put_result(&own, proof),
                    times,
                },
                Update::Failed(error) => Report::Failed {
                    node,
                    attempt,
                    worker: worker(),
                    error,
                },
            });
        };
        run.submit(job.clone(), Box::new(observe));
        Ok(())
    }

    fn slots(&self) -> usize {
        self.pool().map_or(0, |pool| pool.info().threads.segments())
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn close(&self, _: Option<&Error>) {
        self.opened.get().inspect(|(_, run, _)| run.cancel());
    }
}
