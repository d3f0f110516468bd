//! The runs that a worker's pool has loaded.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::{runtime::Handle, time::sleep};
use vortica_runtime::{self as runtime, Object, Objects, OpenRun, WorkerPool};

use crate::{
    messages::{Record, RunId},
    nats::{Link, blocking},
};

const RUNS: NonZeroUsize = NonZeroUsize::new(4).unwrap();
/// How soon the work for a run that has ended is cancelled, and its checkpoints are freed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct RunCache {
    pool: Arc<WorkerPool>,
    runs: Mutex<LruCache<RunId, Arc<dyn OpenRun>>>,
    /// Held while a run is loaded.
    loading: tokio::sync::Mutex<()>,
}

/// The objects of one run, for threads that are not async.
struct StoredObjects {
    link: Arc<Link>,
    folder: RunId,
    reactor: Handle,
}

impl Objects for StoredObjects {
    fn get(&self, name: &str) -> runtime::Result<Option<Object>> {
        let found = self.reactor.block_on(self.link.fetch(&self.folder, name));
        found.map_err(runtime::Failure::transient)
    }
}

impl RunCache {
    pub fn new(pool: Arc<WorkerPool>) -> Self {
        Self {
            pool,
            runs: Mutex::new(LruCache::new(RUNS)),
            loading: Default::default(),
        }
    }

    pub async fn get(
        &self,
        link: &Arc<Link>,
        record: &Record,
    ) -> runtime::Result<Arc<dyn OpenRun>> {
        let loaded = || self.runs.lock().get(&record.id).cloned();
        if let Some(run) = loaded() {
            return Ok(run);
        }
        let _loading = self.loading.lock().await;
        if let Some(run) = loaded() {
            return Ok(run);
        }
        let objects = Arc::new(StoredObjects {
            link: link.clone(),
            folder: record.folder.clone(),
            reactor: Handle::current(),
        });
        let pool = self.pool.clone();
        let run = blocking(move || pool.open(objects)).await?;
        self.runs.lock().put(record.id.clone(), run.clone());
        Ok(run)
    }

    /// Cancels and forgets each run once its client has ended it.
    pub async fn sweep(&self, link: &Link) -> std::convert::Infallible {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let ids: Vec<_> = self.runs.lock().iter().map(|(id, _)| id.clone()).collect();
            for id in ids {
                if let Ok(None) = link.open_run(&id).await {
                    let ended = self.runs.lock().pop(&id);
                    blocking(move || drop(ended.inspect(|run| run.cancel()))).await;
                }
            }
        }
    }
}
