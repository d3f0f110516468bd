//! The jobs: a work queue, from which a job is removed once a worker has reported on it.

use std::time::Duration;

use async_nats::jetstream::{
    self, AckKind,
    consumer::{PullConsumer, pull},
    context::PublishErrorKind,
    message::PublishMessage,
    stream::{self, RetentionPolicy},
};
use futures_util::StreamExt;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use vortica_runtime::{Job, Need};

use super::{Attempt, LIFETIME, Link, persist};
use crate::{
    Result,
    messages::{self, Received, RunId},
};

/// The silence after which a job goes to another worker.
const ACK_WAIT: Duration = Duration::from_secs(2);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(400);
/// A request for a job lapses soon, since the server forgets it when it restarts.
const PULL_LIFETIME: Duration = Duration::from_secs(1);
/// Keeps jobs that one worker declines from blocking those behind them.
const DECLINE_DELAY: Duration = Duration::from_millis(500);

pub(super) async fn set_up(jetstream: &jetstream::Context) -> Attempt<stream::Stream> {
    let config = stream::Config {
        name: "VORTICA_JOBS".into(),
        subjects: vec!["vortica.jobs.>".into()],
        retention: RetentionPolicy::WorkQueue,
        max_age: LIFETIME,
        ..Default::default()
    };
    Ok(jetstream.get_or_create_stream(config).await?)
}

impl Link {
    /// Queues `job`, unless it is in the queue.
    pub async fn queue(&self, run: &RunId, job: &Job) -> Result<()> {
        let Job {
            id, attempt, need, ..
        } = job;
        let subject = format!(
            "vortica.jobs.{need}.{run}.{}-{}-{attempt}",
            id.kind, id.index
        );
        persist("queue a job", || async {
            let message = PublishMessage::build()
                .payload(self.message(job).into())
                .expected_last_subject_sequence(0);
            match self
                .jetstream
                .send_publish(subject.clone(), message)
                .await?
                .await
            {
                Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => {
                    Err(error.into())
                }
                _ => Ok(()),
            }
        })
        .await
    }

    /// The consumer that all workers which meet this `need` share. A node thus need not wait behind the segments.
    pub async fn consumer(&self, need: Need) -> Attempt<PullConsumer> {
        let name = need.to_string();
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: format!("vortica.jobs.{need}.>"),
            ack_wait: ACK_WAIT,
            max_ack_pending: -1,
            max_waiting: 4096,
            ..Default::default()
        };
        Ok(self.jobs.get_or_create_consumer(&name, config).await?)
    }
}

/// A job that is this worker's for as long as it is held. Once dropped, it is delivered again.
pub(crate) struct Lease {
    message: jetstream::Message,
    renewing: JoinHandle<()>,
}

impl Lease {
    /// Waits a moment for one job.
    pub async fn take(consumer: &PullConsumer) -> Attempt<Option<Self>> {
        let pull = async {
            let batch = consumer.batch().max_messages(1).expires(PULL_LIFETIME);
            batch.messages().await?.next().await.transpose()
        };
        let message = timeout(PULL_LIFETIME * 3 / 2, pull).await??;
        Ok(message.map(|message| Self {
            renewing: tokio::spawn(renew(message.clone())),
            message,
        }))
    }

    /// The job's subject, which is the same for each delivery of it.
    pub fn subject(&self) -> &str {
        &self.message.subject
    }

    /// The job and its run, or `None` for a message that no client sends.
    pub fn job(&self) -> Option<(RunId, Received<Job>)> {
        let run = self
            .subject()
            .split('.')
            .nth(3)?
            .to_owned()
            .try_into()
            .ok()?;
        Some((run, messages::decode(&self.message.payload)?))
    }

    /// Removes the job. If the server misses that, the job is done twice, which does no harm.
    pub async fn settle(self) {
        let _ = self.message.ack().await;
    }

    /// Leaves the job to others.
    pub async fn decline(self) {
        self.renewing.abort();
        let _ = self
            .message
            .ack_with(AckKind::Nak(Some(DECLINE_DELAY)))
            .await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewing.abort();
    }
}

async fn renew(message: jetstream::Message) {
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let _ = message.ack_with(AckKind::Progress).await;
    }
}
