//! What the simulated steps take. Times are in seconds, and sizes in bytes.

use std::{thread, time::Duration};

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// Each worker's threads, as `--threads` takes them.
    pub threads: String,
    pub client: Client,
    pub sharing: Sharing,
    pub segment: SegmentSteps,
    pub leaf: NodeSteps,
    pub internal_for_leaf: NodeSteps,
    pub recursive: NodeSteps,
    /// Without it, the one worker is in the client's process.
    pub network: Option<Network>,
}

impl Model {
    /// Has every step take so many `times` as long.
    pub fn slow_down(&mut self, times: f64) {
        let Self {
            client, segment, ..
        } = self;
        let mut seconds = vec![
            &mut client.starting,
            &mut client.least_cutting,
            &mut segment.records,
            &mut segment.traces,
            &mut segment.proving,
        ];
        seconds.extend(&mut client.verifying);
        for node in [
            &mut self.leaf,
            &mut self.internal_for_leaf,
            &mut self.recursive,
        ] {
            seconds.extend(node.traces.iter_mut().chain(&mut node.proving));
            seconds.push(&mut node.traces_per_column);
        }
        if let Some(network) = &mut self.network {
            network.bytes_per_second /= times;
            seconds.extend([&mut network.round_trip, &mut network.decoding]);
        }
        seconds.into_iter().for_each(|it| *it *= times);
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub cores: usize,
    /// The seconds to verify the proof of a segment, and of a node.
    pub verifying: [f64; 2],
    /// The seconds to decode the program and set up its guest.
    pub starting: f64,
    /// Cutting takes at least so many times what the segmenter's own model gives. That stands for a client that is slower than
    /// this machine.
    #[serde(default)]
    pub least_cutting: f64,
}

/// The speed of a card that is shared, where one proof alone has 1.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sharing {
    /// Among the proofs of one worker, which fill each other's round trips.
    pub proofs: f64,
    /// Among workers, which have the card in turns.
    pub processes: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SegmentSteps {
    /// The time for its records, as a multiple of what the segmenter's own model gives.
    pub records: f64,
    /// The seconds of tracing and of proving for each second of a segment's cost, on a card that does nothing else.
    pub traces: f64,
    pub proving: f64,
}

/// Each is a fixed time, and one for each child.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeSteps {
    pub traces: [f64; 2],
    pub proving: [f64; 2],
    /// What tracing takes besides, for each column of the widest segment among the children.
    #[serde(default)]
    pub traces_per_column: f64,
}

/// A server that holds every object. All that it sends shares one link, and so does all that it receives.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Network {
    pub bytes_per_second: f64,
    /// The seconds that each request to the server takes.
    pub round_trip: f64,
    pub segment_proof_bytes: u64,
    pub node_proof_bytes: u64,
    /// The seconds to decode one byte of the checkpoints that a worker fetches.
    pub decoding: f64,
}

pub fn wait(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds.max(0.0)));
}
