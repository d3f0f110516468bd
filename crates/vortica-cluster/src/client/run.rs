//! A run on the server, and tidying up after it.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::timeout;
use vortica_runtime::Counts;

use super::claim::Claim;
use crate::{
    Error, RunState,
    messages::{Event, Record, RunId},
    nats::{Link, Reader},
};

/// Tidying up is not worth a longer wait: what is left expires.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// What the transport and the task that follows the journal share.
pub struct ClusterRun {
    pub link: Arc<Link>,
    pub folder: RunId,
    /// This client's claim on the run, which is `None` until a new run is opened.
    pub claim: tokio::sync::Mutex<Option<Claim>>,
    pub counts: Mutex<Counts>,
    /// The objects to discard with the run.
    pub objects: Mutex<BTreeSet<String>>,
    /// The number of the last event whose result is among those.
    pub read_up_to: AtomicU64,
}

impl ClusterRun {
    /// Ends the run, unless another client has taken it over. Workers drop its jobs.
    pub async fn close(&self, state: RunState) {
        let close = async {
            let counts = *self.counts.lock();
            if let Some(claim) = &mut *self.claim.lock().await {
                claim.record.state = state;
                claim.save(&self.link, counts).await?;
                self.link.keep_ended(&claim.record).await;
                // Results may have come since the follower stopped. A worker discards any later one itself.
                let unread = Record {
                    journal: self
                        .read_up_to
                        .load(Ordering::Relaxed)
                        .max(claim.record.journal),
                    ..claim.record.clone()
                };
                for event in Reader::new(&self.link, &unread).await?.read().await? {
                    if let Ok(Event::Done {
                        result: Ok((name, _)),
                        ..
                    }) = event.body
                    {
                        self.objects.lock().insert(name);
                    }
                }
                self.link.discard_journal(&claim.record.id).await;
            }
            let names = std::mem::take(&mut *self.objects.lock());
            self.link.discard_folder(&self.folder, names).await;
            Ok::<_, Error>(())
        };
        let _ = timeout(CLOSE_TIMEOUT, close).await;
    }
}
