//! The JSON of every answer, also of those that refuse a call.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query, State},
    http::{
        HeaderValue, StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use serde::{Serialize, de::DeserializeOwned};
use utoipa::ToSchema;

use crate::{
    error::{Error, Kind, Result},
    service::Service,
};

/// Changes when a field is removed or changes its meaning, as does the `/v1` of the paths.
const VERSION: u32 = 1;
const RETRY_SECONDS: u16 = 5;

/// A JSON object with its version.
#[derive(Serialize)]
pub struct Answer<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl<T> From<T> for Answer<T> {
    fn from(body: T) -> Self {
        Self {
            version: VERSION,
            body,
        }
    }
}

impl<T: Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

/// The answer to a call that is refused.
#[derive(Serialize, ToSchema)]
pub struct Refusal {
    version: u32,
    error: Error,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let kind = self.kind;
        let status = match kind {
            Kind::Guest | Kind::Input => StatusCode::BAD_REQUEST,
            Kind::Unauthorized => StatusCode::UNAUTHORIZED,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Pending | Kind::Conflict | Kind::Deadline => StatusCode::CONFLICT,
            Kind::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::QueueFull | Kind::Busy => StatusCode::TOO_MANY_REQUESTS,
            Kind::Machine | Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Kind::Draining => StatusCode::SERVICE_UNAVAILABLE,
            Kind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        };
        let mut response = (
            status,
            Json(Refusal {
                version: VERSION,
                error: self,
            }),
        )
            .into_response();
        response.extensions_mut().insert(kind);
        let header = match kind {
            Kind::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            Kind::Pending | Kind::QueueFull | Kind::Busy | Kind::Draining => {
                Some((RETRY_AFTER, RETRY_SECONDS.into()))
            }
            _ => None,
        };
        response.headers_mut().extend(header);
        response
    }
}

pub async fn count_refusal(State(service): State<Arc<Service>>, response: Response) -> Response {
    response
        .extensions()
        .get()
        .inspect(|&&kind| service.metrics.refused(kind));
    response
}

/// The id in the path. Unlike axum's extractors, this and [`Options`] refuse in JSON.
pub struct Id(pub String);

/// The query string.
pub struct Options<T>(pub T);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id))
            .map_err(|it| Kind::NotFound.because(it.body_text()))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let options = Query::try_from_uri(&parts.uri);
        options
            .map(|Query(it)| Self(it))
            .map_err(|it| Kind::Input.because(it.body_text()))
    }
}
