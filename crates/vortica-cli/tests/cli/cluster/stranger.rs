//! A process that speaks the documented messages itself, to play a faulty or a foreign one.

use std::time::Duration;

use async_nats::{
    Client,
    jetstream::{self, consumer::PullConsumer},
};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, task::JoinHandle};

use super::rig::Rig;
use crate::process::eventually;

/// The version of the cluster's messages.
pub const VERSION: u32 = 3;
pub const STREAMS: [&str; 4] = [
    "VORTICA_JOBS",
    "VORTICA_EVENTS",
    "KV_vortica-runs",
    "OBJ_vortica-objects",
];

pub struct Stranger {
    client: Client,
    jetstream: jetstream::Context,
    runtime: Runtime,
}

/// A job that it has been given.
pub struct Taken {
    pub run: String,
    pub job: Value,
    message: jetstream::Message,
}

fn envelope(version: u32, body: Value) -> String {
    json!({"version": version, "sender": "stranger", "body": body}).to_string()
}

impl Stranger {
    pub fn join(rig: &Rig) -> Self {
        // It makes the streams.
        rig.status();
        Self::connect(&rig.address)
    }

    pub fn connect(address: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(async_nats::connect(address)).unwrap();
        Self {
            jetstream: runtime.block_on(async { jetstream::new(client.clone()) }),
            client,
            runtime,
        }
    }

    /// Passes for a worker until the handle is aborted.
    pub fn announce(&self, version: u32) -> JoinHandle<()> {
        self.announce_slots(version, 2)
    }

    /// Passes for a worker that works on `slots` segments at once.
    pub fn announce_slots(&self, version: u32, slots: usize) -> JoinHandle<()> {
        let body = json!({
            "device": "cpu", "device_name": "none", "segment_max_memory": 1u64 << 30, "slots": slots, "jobs": 0,
            "proved": 0, "takes": ["segments", "nodes"]
        });
        let client = self.client.clone();
        let heartbeat = envelope(version, body);
        self.runtime.spawn(async move {
            while client
                .publish("vortica.workers", heartbeat.clone().into())
                .await
                .is_ok()
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        })
    }

    pub fn publish(&self, subject: String, version: u32, body: Value) {
        let message = envelope(version, body).into();
        let stored = async { self.jetstream.publish(subject, message).await?.await };
        self.runtime.block_on(stored).unwrap();
    }

    /// A worker says that it is ready before it makes its consumers.
    pub fn await_consumers(&self) {
        eventually(|| (self.stream("VORTICA_JOBS").state.consumer_count == 2).then_some(()));
    }

    pub fn segments_consumer(&self) -> jetstream::consumer::Info {
        let consumer = self
            .jetstream
            .get_consumer_from_stream("segments", "VORTICA_JOBS");
        let consumer: PullConsumer = self.runtime.block_on(consumer).unwrap();
        consumer.cached_info().clone()
    }

    /// A worker must have made the consumer.
    pub fn take_segment(&self) -> Taken {
        let pull = || async {
            let consumer = self
                .jetstream
                .get_consumer_from_stream("segments", "VORTICA_JOBS");
            let consumer: PullConsumer = consumer.await.ok()?;
            let batch = consumer.fetch().max_messages(1).messages();
            batch.await.ok()?.next().await?.ok()
        };
        let message = eventually(|| self.runtime.block_on(pull()));
        Taken {
            run: message.subject.split('.').nth(3).unwrap().to_owned(),
            job: serde_json::from_slice::<Value>(&message.payload).unwrap()["body"].take(),
            message,
        }
    }

    /// Keeps the job from other workers until the handle is aborted.
    pub fn hold(&self, taken: Taken) -> JoinHandle<()> {
        self.runtime.spawn(async move {
            while taken
                .message
                .ack_with(jetstream::AckKind::Progress)
                .await
                .is_ok()
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        })
    }

    /// Claims that `result` is the job's.
    pub fn deliver(&self, taken: Taken, result: &[u8]) {
        let Taken { run, job, message } = taken;
        let name = format!("stranger-{}", job["attempt"]);
        let path = format!("{}/{name}", self.record(&run)["folder"].as_str().unwrap());
        self.runtime.block_on(async {
            let objects = self.objects().await;
            objects.put(path.as_str(), &mut &*result).await.unwrap();
            message.double_ack().await.unwrap();
        });
        let event = json!({"done": {"id": job["id"], "attempt": job["attempt"], "result": {"Ok": [name, {}]}}});
        self.publish(format!("vortica.events.{run}"), VERSION, event);
    }

    fn record(&self, run: &str) -> Value {
        let key = run.rsplit_once('-').unwrap().0;
        let entry = self.runtime.block_on(async {
            let records = self.jetstream.get_key_value("vortica-runs").await.unwrap();
            records.get(key).await.unwrap().unwrap()
        });
        serde_json::from_slice::<Value>(&entry).unwrap()["body"].take()
    }

    async fn objects(&self) -> jetstream::object_store::ObjectStore {
        self.jetstream
            .get_object_store("vortica-objects")
            .await
            .unwrap()
    }

    /// The names of the stored objects that hold `word`. The library's listing can wait for ever while objects change.
    async fn names(&self, word: &str) -> Vec<String> {
        let stream = self
            .jetstream
            .get_stream("OBJ_vortica-objects")
            .await
            .unwrap();
        let mut next = 1;
        let mut names = Vec::new();
        loop {
            let found = stream.get_first_raw_message_by_subject("$O.vortica-objects.M.>", next);
            let message = match found.await {
                Err(error)
                    if error.kind() == jetstream::stream::RawMessageErrorKind::NoMessageFound =>
                {
                    return names;
                }
                found => found.unwrap(),
            };
            next = message.sequence + 1;
            let info: Value = serde_json::from_slice(&message.payload).unwrap();
            let name = info["name"].as_str().unwrap();
            if name.contains(word) && info["deleted"] != true {
                names.push(name.to_owned());
            }
        }
    }

    /// The contents of the stored objects whose names hold `word`.
    pub fn stored(&self, word: &str) -> Vec<Vec<u8>> {
        self.runtime.block_on(async {
            let objects = self.objects().await;
            let mut contents = Vec::new();
            for name in self.names(word).await {
                let mut object = objects.get(name).await.unwrap();
                let mut bytes = Vec::new();
                tokio::io::copy(&mut object, &mut bytes).await.unwrap();
                contents.push(bytes);
            }
            contents
        })
    }

    /// Has the server lose the objects whose names hold `word`, and returns their number.
    pub fn lose(&self, word: &str) -> usize {
        self.runtime.block_on(async {
            let objects = self.objects().await;
            let mut count = 0;
            for name in self.names(word).await {
                objects.delete(name).await.unwrap();
                count += 1;
            }
            count
        })
    }

    /// Gives each stream three replicas. A cluster that has just started refuses for a while.
    pub fn replicate(&self) {
        for name in STREAMS {
            let config = jetstream::stream::Config {
                num_replicas: 3,
                ..self.stream(name).config
            };
            eventually(|| {
                self.runtime
                    .block_on(self.jetstream.update_stream(&config))
                    .ok()
            });
            eventually(|| {
                let stream = self
                    .runtime
                    .block_on(self.jetstream.get_stream(name))
                    .ok()?;
                let replicas = &stream.cached_info().cluster.as_ref()?.replicas;
                (replicas.len() == 2 && replicas.iter().all(|it| it.current)).then_some(())
            });
        }
    }

    pub fn stream(&self, name: &str) -> jetstream::stream::Info {
        let stream = self.runtime.block_on(self.jetstream.get_stream(name));
        stream.unwrap().cached_info().clone()
    }
}
