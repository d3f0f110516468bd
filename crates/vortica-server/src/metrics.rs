//! The service's counts, for Prometheus. No label holds a client's text.

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry, Unit},
};
use strum::IntoEnumIterator;

use crate::{
    error::Kind,
    request::{Ending, State},
};

/// In seconds. They are closest where a block's proof has to fit into a slot of the chain.
const BUCKETS: [f64; 18] = [
    0.125, 0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0, 12.0, 16.0, 32.0, 64.0, 128.0, 256.0,
    512.0, 1024.0,
];

type Counters = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    pub queued: Gauge,
    pub proving: Gauge,
    pub workers: Gauge,
    pub ready: Gauge,
    pub accepted: Counter,
    pub wait: Histogram,
    ended: Counters,
    failed: Counters,
    refused: Counters,
    instructions: Counter,
    run: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("vortica");
        let mut times = |name, help| {
            let times = Histogram::new(BUCKETS);
            registry.register_with_unit(name, help, Unit::Seconds, times.clone());
            times
        };
        let metrics = Self {
            wait: times("queue_wait", "From a request's submission to its start"),
            run: times("run", "The run_seconds of the requests that are done"),
            queued: add(&mut registry, "requests_queued", "Requests that wait"),
            proving: add(
                &mut registry,
                "requests_proving",
                "Requests that are being proved",
            ),
            workers: add(
                &mut registry,
                "workers",
                "Card processes or NATS workers that are alive",
            ),
            ready: add(&mut registry, "ready", "1 while /readyz answers 200"),
            accepted: add(&mut registry, "requests_accepted", "Requests accepted"),
            ended: add(
                &mut registry,
                "requests_ended",
                "Requests ended, by their state",
            ),
            failed: add(
                &mut registry,
                "requests_failed",
                "Requests failed, by the error's kind",
            ),
            refused: add(
                &mut registry,
                "calls_refused",
                "HTTP calls answered with an error, by its kind",
            ),
            instructions: add(&mut registry, "instructions", "Instructions proved"),
            registry,
        };
        // A series that starts at 1 shows no increase.
        for state in [State::Done, State::Failed, State::Cancelled] {
            drop(metrics.ended.get_or_create(&[("state", state.to_string())]));
        }
        for kind in Kind::iter() {
            for counters in [&metrics.failed, &metrics.refused] {
                drop(counters.get_or_create(&[("kind", kind.to_string())]));
            }
        }
        metrics
    }

    pub fn ended(&self, ending: &Ending) {
        self.ended
            .get_or_create(&[("state", ending.state().to_string())])
            .inc();
        match ending {
            Ending::Done(run, _) => {
                self.instructions.inc_by(run.instructions.unwrap_or(0));
                self.run.observe(run.run_seconds.unwrap_or(0.0));
            }
            Ending::Failed(error, _) => {
                _ = self
                    .failed
                    .get_or_create(&[("kind", error.kind.to_string())])
                    .inc()
            }
            Ending::Cancelled => {}
        }
    }

    pub fn refused(&self, kind: Kind) {
        self.refused
            .get_or_create(&[("kind", kind.to_string())])
            .inc();
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
