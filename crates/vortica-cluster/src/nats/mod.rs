//! What Vortica keeps on the server, and how it rides out the server's absence.

mod journal;
mod objects;
mod queue;
mod records;
mod server;

use std::time::{Duration, Instant};

use async_nats::{
    Request, RequestErrorKind,
    jetstream::{
        self, kv,
        message::StreamMessage,
        stream::{self, RawMessageError, RawMessageErrorKind},
    },
};
use backon::{ConstantBuilder, Retryable};
use serde::Serialize;
use tokio::runtime::Runtime;

pub(crate) use self::{journal::Reader, queue::Lease};
use server::Denials;
pub use server::Server;

use crate::{Error, Result, messages};

/// After this, the server drops whatever a run has left.
pub(crate) const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How long a run waits for the server, or for a worker, before it says so and before it gives up.
pub(crate) const WARN_AFTER: Duration = Duration::from_secs(4);
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(200);
pub(crate) const PAUSES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(RETRY_DELAY)
    .without_max_times();

/// A failure of one request, which may pass.
pub(crate) type Attempt<T> = Result<T, async_nats::Error>;

/// A connection, and the streams behind it.
pub(crate) struct Link {
    /// This process, as others see it.
    pub name: String,
    pub client: async_nats::Client,
    jetstream: jetstream::Context,
    jobs: stream::Stream,
    events: stream::Stream,
    records: kv::Store,
    objects: stream::Stream,
    denials: Denials,
}

impl Link {
    /// Creates what the server lacks, and leaves the rest as its operator has set it.
    pub async fn open(server: &Server) -> Result<Self> {
        let host = gethostname::gethostname();
        // Containers share host names and process numbers.
        let unique = &messages::nonce()[..4];
        let name = format!("{}:{}:{unique}", host.to_string_lossy(), std::process::id());
        let (client, server, denials) = server.connect(&name).await?;
        denials
            .end(Self::open_streams(name, client, server, &denials))
            .await
    }

    async fn open_streams(
        name: String,
        client: async_nats::Client,
        server: String,
        denials: &Denials,
    ) -> Result<Self> {
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIMEOUT);
        let action = "set up the streams";
        // The library's own call cannot read the answer of a 2.9 server.
        let question = Request::new().timeout(Some(REQUEST_TIMEOUT));
        if let Err(error) = client.send_request("$JS.API.INFO", question).await {
            return Err(match error.kind() {
                RequestErrorKind::NoResponders => Error::NoJetStream { server },
                _ => failure(action, error.into()),
            });
        }
        // Processes that start together on a new server get in each other's way.
        let set_up = || {
            Self::set_up(
                name.clone(),
                client.clone(),
                jetstream.clone(),
                denials.clone(),
            )
        };
        let start = Instant::now();
        let retrying = set_up
            .retry(PAUSES)
            .when(|_| start.elapsed() < REQUEST_TIMEOUT);
        retrying.await.map_err(|error| failure(action, error))
    }

    async fn set_up(
        name: String,
        client: async_nats::Client,
        jetstream: jetstream::Context,
        denials: Denials,
    ) -> Attempt<Self> {
        Ok(Self {
            jobs: queue::set_up(&jetstream).await?,
            events: journal::set_up(&jetstream).await?,
            records: records::set_up(&jetstream).await?,
            objects: objects::set_up(&jetstream).await?,
            name,
            client,
            jetstream,
            denials,
        })
    }

    /// For a server that has come back without its store.
    pub async fn set_up_again(&self) -> Attempt<()> {
        let client = self.client.clone();
        let jetstream = self.jetstream.clone();
        Self::set_up(String::new(), client, jetstream, self.denials.clone())
            .await
            .map(drop)
    }

    /// Does `work`, unless the server denies this login a subject first.
    pub async fn unless_denied<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.denials.end(work).await
    }

    pub fn message(&self, body: &impl Serialize) -> Vec<u8> {
        messages::encode(&self.name, body)
    }
}

/// The last message on `subject`. The stream's leader answers this and [`next_message`], since another replica
/// may not have a new message yet.
async fn last_message(stream: &stream::Stream, subject: &str) -> Attempt<Option<StreamMessage>> {
    found(stream.get_last_raw_message_by_subject(subject).await)
}

/// The first message on `subject` from the number `from` on.
async fn next_message(
    stream: &stream::Stream,
    subject: &str,
    from: u64,
) -> Attempt<Option<StreamMessage>> {
    found(stream.get_first_raw_message_by_subject(subject, from).await)
}

fn found(answer: Result<StreamMessage, RawMessageError>) -> Attempt<Option<StreamMessage>> {
    match answer {
        Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

pub(crate) fn failure(action: &'static str, error: async_nats::Error) -> Error {
    let cause = error.to_string();
    Error::Server { action, cause }
}

/// Repeats `request`, which must bear that, until it succeeds or [`PATIENCE`] is spent.
async fn persist<T, F: Future<Output = Attempt<T>>>(
    action: &'static str,
    request: impl FnMut() -> F,
) -> Result<T> {
    let start = Instant::now();
    let mut has_warned = false;
    let warn = |error: &async_nats::Error, _| {
        if start.elapsed() > WARN_AFTER && !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                "cannot {action} on the NATS server: {error}; trying again for a minute"
            );
        }
    };
    let retrying = request.retry(PAUSES).when(|_| start.elapsed() <= PATIENCE);
    retrying
        .notify(warn)
        .await
        .map_err(|it| failure(action, it))
}

/// Runs futures for code that is not async. Dropping it waits for no blocking task.
pub(crate) struct Reactor(Option<Runtime>);

impl Reactor {
    pub fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_all().build();
        Ok(Self(Some(runtime.map_err(Error::System)?)))
    }

    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime().block_on(future)
    }

    pub fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("only dropping takes it")
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `work` where it holds up no acknowledgement.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|it| it.try_into_panic())
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_shutting_down)) => std::future::pending().await,
    }
}
