//! A worker's counts, for its heartbeat and for Prometheus.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
};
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
use tokio::net::TcpListener;
use vortica_runtime::JobId;

use crate::{Error, Result, has_foreign_host};

/// The media type of metrics for Prometheus.
pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ByKind<M> = Family<[(&'static str, String); 1], M>;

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

    pub fn proved(&self, id: JobId, time: Duration) {
        let times = self.times.get_or_create(&[("kind", id.kind.to_string())]);
        times.observe(time.as_secs_f64());
        self.proved.inc();
    }

    /// Answers at `address` while the process lives.
    pub async fn serve(&self, address: SocketAddr) -> Result<()> {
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

        let all = Arc::new(all);
        let answer = move |headers: HeaderMap| async move {
            if address.ip().to_canonical().is_loopback() && has_foreign_host(&headers) {
                return Err(StatusCode::FORBIDDEN);
            }
            let mut text = String::new();
            encode(&mut text, &all).expect("a string takes any text");
            Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
        };
        let refused = |cause| Error::Metrics { address, cause };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let bound = listener.local_addr().map_err(refused)?;
        tracing::info!("metrics are at http://{bound}/metrics");
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Ok(())
    }
}
