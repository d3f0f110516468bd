//! Who may call.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::header::{AUTHORIZATION, ORIGIN},
    middleware::Next,
    response::Response,
};
use vortica_cluster::has_foreign_host;

use crate::{
    error::{Kind, Result},
    service::Service,
};

/// Health probes carry no token.
const OPEN_PATHS: [&str; 2] = ["/healthz", "/readyz"];

pub async fn check(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let headers = request.headers();
    let shown = headers
        .get(AUTHORIZATION)
        .and_then(|it| it.to_str().ok()?.split_once(' '))
        .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then(|| token.trim()));
    let problem = match (&service.settings.token, shown) {
        (None, _) if has_foreign_host(headers) => Some(
            "without a token the service answers only calls whose Host is localhost or a loopback address; set VORTICA_TOKEN",
        ),
        _ if OPEN_PATHS.contains(&request.uri().path()) => None,
        (Some(token), Some(shown)) => (!token.matches(shown)).then_some("the token is wrong"),
        (Some(_), None) => {
            Some("the service needs its token, in the header `Authorization: Bearer TOKEN`")
        }
        // Any web page that the operator opens could otherwise post to a loopback address.
        (None, _) => headers
            .contains_key(ORIGIN)
            .then_some("a web page may call the service only with a token; set VORTICA_TOKEN"),
    };
    match problem {
        Some(problem) => Err(Kind::Unauthorized.because(problem)),
        None => Ok(next.run(request).await),
    }
}
