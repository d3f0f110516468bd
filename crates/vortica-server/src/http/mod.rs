//! The routes.

mod access;
mod answers;
mod connections;
mod health;
mod openapi;
mod programs;
mod proofs;
mod unread;
mod uploads;

use std::{future::pending, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, FromRef},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    middleware::{from_fn_with_state, map_request, map_response_with_state},
    routing::{get, post},
};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, oneshot},
    task::spawn_blocking,
};
use vortica_cluster::has_foreign_host;

use self::uploads::Uploads;
use crate::{
    error::{Kind, Result, caught},
    service::Service,
};

const CONNECTIONS_FOR_METRICS: usize = 32;

/// The state of every handler.
#[derive(Clone)]
struct Shared {
    service: Arc<Service>,
    uploads: Arc<Uploads>,
    /// The places of calls that wait for a request to end.
    waits: Arc<Semaphore>,
}

impl FromRef<Shared> for Arc<Service> {
    fn from_ref(shared: &Shared) -> Self {
        shared.service.clone()
    }
}

/// Answers until the sender of `until_closed` is dropped, and the answers under way are sent.
pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    until_closed: oneshot::Receiver<()>,
) {
    // Neither uploads nor waits can take all connections.
    let connections = connections::limit();
    let shared = Shared {
        uploads: Arc::new(Uploads::new(service.settings.max_body, connections / 4)),
        waits: Arc::new(Semaphore::new(connections / 2)),
        service,
    };
    let unknown = "there is no such call; /openapi.json lists them";
    let router = Router::new()
        .route("/v1/programs", post(programs::register).get(programs::list))
        .route(
            "/v1/programs/{id}",
            get(programs::show).delete(programs::remove),
        )
        .route("/v1/programs/{id}/proofs", post(proofs::submit))
        .route("/v1/proofs", get(proofs::list))
        .route("/v1/proofs/{id}", get(proofs::show).delete(proofs::cancel))
        .route("/v1/proofs/{id}/proof", get(proofs::download))
        .route("/metrics", get(health::metrics))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], openapi::document())),
        )
        .route("/healthz", get(health::healthy))
        .route("/readyz", get(health::ready))
        .method_not_allowed_fallback(async move || {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                Kind::NotFound.because(unknown),
            )
        })
        .fallback(async move || Kind::NotFound.because(unknown))
        // `Uploads` has the limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(shared.clone(), access::check))
        .layer(map_request(unread::discard))
        .layer(map_response_with_state(
            shared.clone(),
            answers::count_refusal,
        ))
        .with_state(shared);
    connections::serve(listener, router, connections, until_closed).await;
}

/// Answers only with the metrics, to anyone who can reach this `address`.
pub async fn serve_metrics(service: Arc<Service>, listener: TcpListener, address: SocketAddr) {
    let metrics = async move |service, headers: HeaderMap| {
        if address.ip().to_canonical().is_loopback() && has_foreign_host(&headers) {
            return Err(
                Kind::Unauthorized.because("the Host must be localhost or a loopback address")
            );
        }
        health::metrics(service).await
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .with_state(service);
    connections::serve(listener, router, CONNECTIONS_FOR_METRICS, pending::<()>()).await;
}

/// Calls what waits for the disk, on a thread that may. It runs to its end even if the client leaves.
async fn blocking<T: Send + 'static>(
    service: &Arc<Service>,
    call: impl FnOnce(&Service) -> Result<T> + Send + 'static,
) -> Result<T> {
    let service = service.clone();
    let result = spawn_blocking(move || caught(|| call(&service))).await;
    result.unwrap_or_else(|_| Err(Kind::Draining.because("the service is stopping")))
}
