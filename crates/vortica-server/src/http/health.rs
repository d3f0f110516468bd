//! `/readyz` and `/metrics`.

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

/// Whether a worker is running, and the keys and kernels of every program are ready
#[utoipa::path(get, path = "/readyz", tag = "health", security(()), responses(
    (status = 200, description = "Ready", body = inline(Answer<Readiness>)),
    (status = 503, description = "Not ready", body = inline(Answer<Readiness>)),
))]
pub async fn ready(State(service): State<Arc<Service>>) -> (StatusCode, Answer<Readiness>) {
    let reason = service.not_ready();
    let status = reason.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE);
    (
        status,
        Readiness {
            ready: reason.is_none(),
            reason,
        }
        .into(),
    )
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
