//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use serde::Serialize;
use utoipa::ToSchema;
use vortica_cluster::OPEN_METRICS;

use super::{
    answers::{Answer, Refusal},
    blocking,
};
use crate::{error::Result, service::Service};

#[derive(Serialize, ToSchema)]
pub struct Readiness {
    ready: bool,
    /// Why not.
    reason: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    healthy: bool,
    /// Why not.
    reason: Option<&'static str>,
}

/// Whether the service can take and start work, or else should be restarted
#[utoipa::path(get, path = "/healthz", tag = "health", security(()), responses(
    (status = 200, description = "Healthy", body = Health),
    (status = 503, description = "Stuck", body = Health),
))]
pub async fn healthy(State(service): State<Arc<Service>>) -> (StatusCode, Answer<Health>) {
    let reason = service.not_healthy();
    let healthy = reason.is_none();
    (status(reason), Health { healthy, reason }.into())
}

fn status(problem: Option<&str>) -> StatusCode {
    problem.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE)
}

/// Whether the service takes requests, and has a worker for them
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses(
    (status = 200, description = "Ready", body = Readiness),
    (status = 503, description = "Not ready", body = Readiness),
))]
pub async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, Answer<Readiness>) {
    let reason = service.not_ready();
    let ready = reason.is_none();
    (status(reason), Readiness { ready, reason }.into())
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "health", responses(
    (status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text"),
    (status = "default", description = "Refused", body = Refusal),
))]
pub async fn metrics(State(service): State<Arc<Service>>) -> Result<impl IntoResponse> {
    let text = blocking(&service, |service| {
        let metrics = &service.metrics;
        let open = service.store.open_requests()? as i64;
        let proving = (service.running.lock().len() as i64).min(open);
        metrics.proving.set(proving);
        metrics.queued.set(open - proving);
        metrics.workers.set(service.workers.count() as i64);
        metrics.ready.set(service.not_ready().is_none().into());
        Ok(metrics.text())
    });
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text.await?))
}
