//! The routes, and the OpenAPI document that is made from their annotations.

mod access;
mod answers;
mod body;
mod health;
mod programs;
mod proofs;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRef},
    http::StatusCode,
    middleware::{from_fn_with_state, map_request, map_response_with_state},
    routing::{get, post},
    serve::ListenerExt,
};
use tokio::{net::TcpListener, sync::oneshot, task::spawn_blocking};
use utoipa::{
    Modify, OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use self::body::Uploads;
use crate::{
    error::{Kind, Result, caught},
    request::{ProofKind, State},
    service::Service,
};

/// The state of every handler.
#[derive(Clone)]
struct Shared {
    service: Arc<Service>,
    uploads: Uploads,
}

impl FromRef<Shared> for Arc<Service> {
    fn from_ref(shared: &Shared) -> Self {
        shared.service.clone()
    }
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Vortica", description = "Proves OpenVM programs. Register a program once, and submit its inputs."),
    paths(
        programs::register,
        programs::list,
        programs::show,
        programs::remove,
        proofs::submit,
        proofs::list,
        proofs::show,
        proofs::cancel,
        proofs::download,
        health::ready,
        health::metrics,
    ),
    components(schemas(ProofKind, State)),
    modifiers(&BearerToken),
    security((), ("token" = [])),
)]
struct Document;

struct BearerToken;

impl Modify for BearerToken {
    fn modify(&self, document: &mut openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document
            .components
            .get_or_insert_default()
            .add_security_scheme("token", scheme);
    }
}

/// Answers until the sender of `until_closed` is dropped, and the answers under way are sent.
pub async fn serve(
    service: Arc<Service>,
    listener: TcpListener,
    until_closed: oneshot::Receiver<()>,
) {
    let shared = Shared {
        uploads: Uploads::new(service.settings.max_body),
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
        .route("/openapi.json", get(async || Json(Document::openapi())))
        .route(access::OPEN_PATH, get(health::ready))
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
        .layer(map_request(body::discard_unread))
        .layer(map_response_with_state(
            shared.clone(),
            answers::count_refusal,
        ))
        .with_state(shared);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let closed = async { drop(until_closed.await) };
    // It never fails, but waits out an error of the listener.
    let _ = axum::serve(listener, router)
        .with_graceful_shutdown(closed)
        .await;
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
