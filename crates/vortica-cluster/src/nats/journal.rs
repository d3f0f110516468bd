//! The cuts of each run and what workers have reported of it, in order. A client that picks a run up reads it again.

use std::{sync::Arc, time::Duration};

use async_nats::{
    Subscriber,
    jetstream::{self, stream},
};
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::{Attempt, LIFETIME, Link, failure, next_message, persist};
use crate::{
    Result,
    messages::{self, Event, Received, Record, RunId},
};

/// How often a reader looks anyway, since a nudge can be lost.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) async fn set_up(jetstream: &jetstream::Context) -> Attempt<stream::Stream> {
    let config = stream::Config {
        name: "VORTICA_EVENTS".into(),
        subjects: vec!["vortica.events.>".into()],
        max_age: LIFETIME,
        allow_direct: true,
        ..Default::default()
    };
    Ok(jetstream.get_or_create_stream(config).await?)
}

fn events(run: &RunId) -> String {
    format!("vortica.events.{run}")
}

fn nudges(run: &RunId) -> String {
    format!("vortica.news.{run}")
}

impl Link {
    /// The number of the latest event of any run. To search from the first would take ever longer.
    pub async fn last_event(&self) -> Result<u64> {
        persist("record the run", || async {
            Ok(self.events.get_info().await?.state.last_sequence)
        })
        .await
    }

    /// What this misses expires.
    pub async fn discard_journal(&self, run: &RunId) {
        let _ = self.events.purge().filter(events(run)).await;
    }

    /// Returns once the server has stored `event`, perhaps twice.
    pub async fn report(&self, run: &RunId, event: &Event) -> Result<()> {
        persist("write to the run's journal", || async {
            let message = self.message(event).into();
            self.jetstream.publish(events(run), message).await?.await?;
            Ok(self.client.publish(nudges(run), "".into()).await?)
        })
        .await
    }
}

/// A reader of a run's journal. It keeps its own place, so only the stream has to outlive the server's restart.
pub(crate) struct Reader {
    link: Arc<Link>,
    subject: String,
    next: u64,
    nudges: Subscriber,
}

impl Reader {
    pub async fn new(link: &Arc<Link>, record: &Record) -> Result<Self> {
        let run = &record.id;
        let nudges = link.client.subscribe(nudges(run)).await;
        Ok(Self {
            link: link.clone(),
            subject: events(run),
            next: record.journal + 1,
            nudges: nudges.map_err(|error| failure("follow the run", error.into()))?,
        })
    }

    /// The events since the last call.
    pub async fn read(&mut self) -> Result<Vec<Received<Event>>> {
        while let Some(Some(_)) = self.nudges.next().now_or_never() {}
        let mut events = Vec::new();
        loop {
            let message = persist("follow the run", || {
                next_message(&self.link.events, &self.subject, self.next)
            });
            let Some(message) = message.await? else {
                return Ok(events);
            };
            self.next = message.sequence + 1;
            events.extend(messages::decode(&message.payload));
        }
    }

    /// The number of the last event that has been read.
    pub fn position(&self) -> u64 {
        self.next - 1
    }

    /// Returns when there may be more to read.
    pub async fn wait(&mut self) {
        let _ = timeout(POLL_INTERVAL, self.nudges.next()).await;
    }
}
