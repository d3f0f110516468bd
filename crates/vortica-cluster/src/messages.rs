//! The messages between clients and workers. Each is JSON: `{"version", "sender", "body"}`.
//!
//! Every version keeps those three fields and the subjects, so that a process can tell what it cannot read.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use vortica_runtime::{Failure, JobId, Need, Segment, Times};

/// Changes with any message, and with the format of objects.
pub const VERSION: u32 = 3;

/// How the name of a worker's result starts.
pub const RESULT_PREFIX: &str = "proof-";

#[derive(Serialize, Deserialize)]
struct Envelope<B> {
    version: u32,
    sender: String,
    body: B,
}

pub fn encode(sender: &str, body: &impl Serialize) -> Vec<u8> {
    let envelope = Envelope {
        version: VERSION,
        sender: sender.to_owned(),
        body,
    };
    serde_json::to_vec(&envelope).expect("messages are plain data")
}

pub struct Received<B> {
    pub sender: String,
    /// The error is the sender's version, which is not ours.
    pub body: Result<B, u32>,
}

/// Decodes a message, or gives `None` for what no version of Vortica sends.
pub fn decode<B: DeserializeOwned>(bytes: &[u8]) -> Option<Received<B>> {
    let envelope: Envelope<serde_json::Value> = serde_json::from_slice(bytes).ok()?;
    Some(Received {
        sender: envelope.sender,
        body: match envelope.version {
            VERSION => Ok(serde_json::from_value(envelope.body).ok()?),
            other => Err(other),
        },
    })
}

/// Why a process of `version` is of no use to this one.
pub fn other_version(version: u32) -> String {
    format!(
        "it speaks version {version} of the messages, not {VERSION}; install one release of vortica everywhere"
    )
}

/// A name that nothing else has.
pub fn nonce() -> String {
    hex::encode(rand::random::<[u8; 6]>())
}

/// `FINGERPRINT-SLOT-NONCE`. It is safe in subjects and names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub fn new(key: &str) -> Self {
        Self(format!("{key}-{}", nonce()))
    }

    /// Where its record is: all but the nonce.
    pub fn key(&self) -> &str {
        self.0.rsplit_once('-').map_or(&self.0, |(key, _)| key)
    }
}

impl TryFrom<String> for RunId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hex = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_hexdigit());
        let is_name = text.split('-').all(is_hex);
        is_name.then_some(Self(text)).ok_or("not the name of a run")
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// The run's jobs are worth doing.
    Open,
    /// The run's client has the proof.
    Done,
    /// The run cannot be proved.
    Failed,
    /// The user has stopped the run.
    Cancelled,
}

/// A run, as its client keeps it in the key-value store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RunId,
    pub state: RunState,
    /// The program's name, for people.
    pub label: String,
    /// The nonce under which its client answers.
    pub client: String,
    /// Seconds since 1970.
    pub opened: u64,
    /// The run's events come after this sequence number of their stream.
    pub journal: u64,
    /// The names of its objects start with this.
    pub folder: RunId,
    /// The run's segments so far.
    pub segments: usize,
    pub proofs: usize,
    pub proved: usize,
}

/// An entry of a run's journal. The client writes the cuts, and workers the rest.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Cut {
        index: usize,
        segment: Segment,
    },
    Started(JobId),
    /// The worker has begun its first proof of the run.
    Proving,
    Done {
        id: JobId,
        attempt: u32,
        /// The name of the proof's object and the worker's time for it, or why there is none.
        result: Result<(String, Times), Failure>,
    },
    /// The worker leaves all of the run's jobs to others.
    Declined {
        reason: String,
    },
}

/// What a worker says of itself, every second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// `cuda:N`, `emulated` or `cpu`.
    pub device: String,
    /// The model of the card.
    pub device_name: String,
    /// The needs of the jobs that it takes.
    pub takes: Vec<Need>,
    /// The limit on a segment that suits it, in bytes.
    pub segment_max_memory: u64,
    /// The segments that it works on at once.
    pub slots: usize,
    /// Jobs that it holds.
    pub jobs: u64,
    /// Jobs that it has proved.
    pub proved: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_told_from_noise() {
        let other = br#"{"version": 7, "sender": "w", "body": ["anything"], "more": 1}"#;
        let received = decode::<Presence>(other).unwrap();
        assert_eq!((&*received.sender, received.body.err()), ("w", Some(7)));
        for noise in ["", "{}", r#"{"version": 3, "sender": "w", "body": 3}"#] {
            assert!(decode::<Presence>(noise.as_bytes()).is_none(), "{noise}");
        }
    }

    #[test]
    fn a_run_id_cannot_reach_outside_its_subject() {
        let id = RunId::new("ab12-0");
        assert_eq!(id.key(), "ab12-0");
        assert_eq!(RunId::try_from(id.to_string()), Ok(id));
        for text in ["", "a.b", "*", ">", "a b", "a--b", "a\r\nb"] {
            assert!(RunId::try_from(text.to_owned()).is_err(), "{text:?}");
        }
    }
}
