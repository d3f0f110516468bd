//! A worker's counts, for its heartbeat and for Prometheus.

use std::{net::SocketAddr, thread, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};
use tiny_http::{Header, Response};
use vortica_runtime::Node;

use crate::{Error, Result, is_loopback_host};

const CONTENT_TYPE: &str =
    "Content-Type: application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByKind<M> = Family<[(&'static str, &'static str); 1], M>;

pub struct Metrics {
    pub held: Gauge,
    pub proved: Counter,
    pub failed: Counter,
    pub declined: Counter,
    times: ByKind<Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            held: Gauge::default(),
            proved: Counter::default(),
            failed: Counter::default(),
            declined: Counter::default(),
            times: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.025, 2.0, 14))
            }),
        }
    }

    pub fn proved(&self, node: Node, time: Duration) {
        let times = self.times.get_or_create(&[("kind", node.kind())]);
        times.observe(time.as_secs_f64());
        self.proved.inc();
    }

    /// Answers at `address` while the process lives.
    pub fn serve(&self, address: SocketAddr) -> Result<()> {
        let mut all = Registry::with_prefix("vortica");
        all.register("jobs_held", "Jobs in hand", self.held.clone());
        all.register("jobs_proved", "Jobs proved", self.proved.clone());
        all.register("jobs_failed", "Jobs failed", self.failed.clone());
        all.register(
            "runs_declined",
            "Runs left to other workers",
            self.declined.clone(),
        );
        let help = "From taking a job to its stored result";
        all.register_with_unit("job", help, Unit::Seconds, self.times.clone());

        let server = tiny_http::Server::http(address).map_err(|cause| Error::Metrics {
            address,
            cause: cause.to_string(),
        })?;
        tracing::info!("metrics are at http://{}/metrics", server.server_addr());
        let answer = move || {
            let header: Header = CONTENT_TYPE.parse().expect("it is well formed");
            for request in server.incoming_requests() {
                let mut hosts = request.headers().iter().filter(|it| it.field.equiv("Host"));
                if address.ip().is_loopback()
                    && hosts.any(|it| !is_loopback_host(it.value.as_str()))
                {
                    let _ = request.respond(Response::empty(403));
                    continue;
                }
                let mut text = String::new();
                encode(&mut text, &all).expect("a string takes any text");
                let _ = request.respond(Response::from_string(text).with_header(header.clone()));
            }
        };
        thread::Builder::new()
            .spawn(answer)
            .map_err(Error::System)?;
        Ok(())
    }
}
