//! Who is there. Nothing of it is stored: a process that is gone stops answering.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_nats::{Request, Subscriber};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    Presence, Result,
    messages::{self, Received},
    nats::{Link, failure},
};

const HEARTBEATS: &str = "vortica.workers";
const ROLL_CALL: &str = "vortica.roll";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The silence after which a worker counts as gone.
const SILENCE: Duration = Duration::from_secs(4);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// A worker, or the version of one that cannot be understood.
pub type Member = Result<Presence, u32>;

/// The workers that have been heard lately.
#[derive(Clone, Default)]
pub struct Roster(Arc<Mutex<BTreeMap<String, (Instant, Member)>>>);

impl Roster {
    /// Asks all workers to speak up, and listens from then on.
    pub async fn call(link: &Link) -> Result<Self> {
        let mut heartbeats = listen(link, HEARTBEATS.into()).await?;
        let _ = link.client.publish(ROLL_CALL, "".into()).await;
        let roster = Self::default();
        let heard = roster.0.clone();
        tokio::spawn(async move {
            while let Some(message) = heartbeats.next().await {
                if let Some(Received { sender, body }) = messages::decode(&message.payload) {
                    heard.lock().insert(sender, (Instant::now(), body));
                }
            }
        });
        Ok(roster)
    }

    pub fn present(&self) -> Vec<(String, Member)> {
        let mut heard = self.0.lock();
        heard.retain(|_, (when, _)| when.elapsed() < SILENCE);
        let members = heard
            .iter()
            .map(|(name, (_, it))| (name.clone(), it.clone()));
        members.collect()
    }
}

/// Keeps a worker on every roster.
pub async fn announce(link: &Link, presence: impl Fn() -> Presence) -> Result<()> {
    let mut calls = listen(link, ROLL_CALL.into()).await?;
    loop {
        let _ = link
            .client
            .publish(HEARTBEATS, link.message(&presence()).into())
            .await;
        let _ = timeout(HEARTBEAT_INTERVAL, calls.next()).await;
    }
}

/// Answers for a new client, while the process lives. Returns the nonce that it goes by.
pub async fn attend(link: &Link) -> Result<String> {
    let nonce = messages::nonce();
    let mut calls = listen(link, client_subject(&nonce)).await?;
    let client = link.client.clone();
    tokio::spawn(async move {
        while let Some(call) = calls.next().await {
            if let Some(reply) = call.reply {
                let _ = client.publish(reply, "".into()).await;
            }
        }
    });
    Ok(nonce)
}

/// Whether that client still answers.
pub async fn attends(link: &Link, nonce: &str) -> bool {
    let request = Request::new().timeout(Some(CLIENT_TIMEOUT));
    link.client
        .send_request(client_subject(nonce), request)
        .await
        .is_ok()
}

fn client_subject(nonce: &str) -> String {
    format!("vortica.clients.{}", hex::encode(nonce))
}

async fn listen(link: &Link, subject: String) -> Result<Subscriber> {
    link.client
        .subscribe(subject)
        .await
        .map_err(|error| failure("subscribe", error.into()))
}
