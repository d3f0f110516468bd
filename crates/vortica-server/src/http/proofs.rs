//! Submitting a request, and `/v1/proofs`.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::State,
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION},
    },
    response::IntoResponse,
};
use futures_util::stream::try_unfold;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use utoipa::{IntoParams, ToSchema};
use vortica_openvm::Input;

use super::{
    Shared,
    answers::{Answer, Id, Options, Refusal},
    blocking,
};
use crate::{
    error::{Error, Kind, Result},
    input::RawInput,
    request::{self, Ending, Request, RequestOptions, Submission},
    service::{MAX_CHARACTERS, Service},
    store,
};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const LISTED_BY_DEFAULT: u32 = 100;
const MOST_LISTED: u32 = 1000;

/// Any bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it describes a body for the OpenAPI document")]
struct Binary(Vec<u8>);

/// The input file of `cargo openvm`, and the aggregated proofs that the request rests on. Each of those is the id of a request
/// that is done, or the JSON of a `.stark.proof` file.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes a body for the OpenAPI document")]
struct JsonInput {
    /// Items in hex: `01` and bytes, or `02` and those bytes as field elements of four bytes, little-endian.
    #[schema(example = json!(["0x015a000000"]))]
    #[schema(required = false)]
    input: Vec<String>,
    /// The proofs that the guest verifies by deferrals, in its order.
    #[schema(required = false)]
    child_proofs: Vec<serde_json::Value>,
    /// For the kinds `root` and `evm`, a proof of this program to go on from, in place of a run.
    from_proof: Option<serde_json::Value>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answer once the request has ended, or after so many seconds.
    #[param(minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only those in this state.
    state: Option<request::State>,
    /// Only those with this very label.
    label: Option<String>,
    /// Only those that were submitted before the request of this id.
    before: Option<String>,
    /// 100 by default.
    #[param(maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct RequestList {
    proofs: Vec<Request>,
}

/// Ask for a proof
///
/// The body is one item of the guest's input. As `application/json`, it is OpenVM's form for any number of items. A body
/// in that form is refused unless its type is one of the two.
#[utoipa::path(post, path = "/v1/programs/{id}/proofs", tag = "proofs", operation_id = "submit_request",
    params(
        ("id" = String, Path, description = "The program's id"),
        ("Idempotency-Key" = Option<String>, Header, min_length = 1, max_length = 256, nullable = false,
            description = "A submission with the key of an earlier one is answered with that request"),
        RequestOptions,
    ),
    request_body(content((inline(Binary) = "application/octet-stream"), (JsonInput = "application/~json"))),
    responses(
        (status = 202, description = "The request is on the disk", body = Request),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn submit(
    State(Shared {
        service, uploads, ..
    }): State<Shared>,
    Id(program): Id,
    Options(options): Options<RequestOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    let length = uploads.length(&headers)?;
    let form = input_form(&headers)?;
    let idempotency_key = idempotency_key(&headers)?;
    let mut submission = Submission {
        program,
        options,
        idempotency_key,
        input: RawInput {
            is_json: form == InputForm::Json,
            bytes: Default::default(),
        },
    };
    submission = blocking(&service, move |it| {
        it.check_submission(&submission, length.unwrap_or(0))
            .map(|()| submission)
    })
    .await?;
    let (bytes, permit) = uploads.read(body).await?;
    submission.input.bytes = bytes;
    let request = blocking(&service, move |service| {
        let _permit = permit;
        if form == InputForm::Unstated {
            refuse_spelled(&submission.input.bytes)?;
        }
        service.submit(&submission)
    });
    let request = request.await?;
    let location = format!("/v1/proofs/{}", request.id);
    Ok((
        StatusCode::ACCEPTED,
        [(LOCATION, location)],
        Answer::from(request),
    ))
}

/// What the `Content-Type` says of an input.
#[derive(Clone, Copy, PartialEq, Eq)]
enum InputForm {
    Json,
    Raw,
    /// The body is taken as raw bytes. This is what `curl --data-binary` sends.
    Unstated,
}

/// The form of a request's input. This refuses encodings whose bytes the guest would get in place of those meant.
fn input_form(headers: &HeaderMap) -> Result<InputForm> {
    let media = headers
        .get(CONTENT_TYPE)
        .and_then(|it| it.to_str().ok()?.split(';').next());
    let media = media.unwrap_or_default().trim().to_ascii_lowercase();
    if media.starts_with("multipart/")
        || headers
            .get(CONTENT_ENCODING)
            .is_some_and(|it| it != "identity")
    {
        return Err(Kind::Input.because(
            "the body must be the input itself, not a form and not compressed; send it as `curl --data-binary @FILE` does",
        ));
    }
    Ok(match &*media {
        "application/json" => InputForm::Json,
        "application/octet-stream" => InputForm::Raw,
        _ => InputForm::Unstated,
    })
}

/// A body that spells out an input may be meant as those items or as its own text, and only the client knows which.
fn refuse_spelled(body: &[u8]) -> Result<()> {
    let (found, as_items) = if Input::is_json_form(body) {
        ("an input in OpenVM's JSON form", "send it")
    } else if Input::is_hex_form(body) {
        ("an item in hex", r#"send {"input": ["0x01..."]}"#)
    } else {
        return Ok(());
    };
    Err(Kind::Input.because(format_args!(
        "the body is {found}, and its Content-Type does not say how to read it; for the items that it spells, \
         {as_items} as application/json, and for its own bytes, send it as application/octet-stream"
    )))
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else {
        return Ok(None);
    };
    match key.to_str() {
        Ok(key) if (1..=MAX_CHARACTERS).contains(&key.len()) => Ok(Some(key.to_owned())),
        _ => Err(Kind::Input.because(format_args!(
            "Idempotency-Key must have 1 to {MAX_CHARACTERS} ASCII characters"
        ))),
    }
}

/// List requests, the newest first
#[utoipa::path(get, path = "/v1/proofs", tag = "proofs", operation_id = "list_requests", params(Filter), responses(
    (status = 200, description = "The requests", body = RequestList),
    (status = "default", description = "Refused", body = Refusal),
))]
pub async fn list(
    State(service): State<Arc<Service>>,
    Options(filter): Options<Filter>,
) -> Result<Answer<RequestList>> {
    let limit = filter.limit.unwrap_or(LISTED_BY_DEFAULT);
    if limit > MOST_LISTED {
        return Err(Kind::Input.because(format_args!(
            "limit must be at most {MOST_LISTED}; `before` gives the next page"
        )));
    }
    let proofs = blocking(&service, move |it| {
        it.requests(store::Filter {
            state: filter.state,
            label: filter.label.as_deref(),
            before: filter.before.as_deref(),
            limit,
        })
    });
    Ok(RequestList {
        proofs: proofs.await?,
    }
    .into())
}

/// Show a request, or wait for it
#[utoipa::path(get, path = "/v1/proofs/{id}", tag = "proofs", operation_id = "show_request",
    params(("id" = String, Path, description = "The request's id"), Wait),
    responses(
        (status = 200, description = "The request", body = Request),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn show(
    State(shared): State<Shared>,
    Id(id): Id,
    Options(wait): Options<Wait>,
) -> Result<Answer<Request>> {
    Ok(wait.for_end(&shared, &id).await?.into())
}

impl Wait {
    /// The request as it is at its end, or at the end of the wait.
    async fn for_end(self, Shared { service, waits, .. }: &Shared, id: &str) -> Result<Request> {
        let wait = Duration::try_from_secs_f64(self.wait.unwrap_or(0.0))
            .ok()
            .filter(|it| *it <= LONGEST_WAIT);
        let refused = || {
            Kind::Input.because(format_args!(
                "wait must be from 0 to {} seconds",
                LONGEST_WAIT.as_secs()
            ))
        };
        let until = Instant::now() + wait.ok_or_else(refused)?;
        let mut endings = service.endings.subscribe();
        let place = waits.try_acquire();
        loop {
            let is_last_look = *endings.borrow_and_update() || Instant::now() >= until;
            let id = id.to_owned();
            let request = blocking(service, move |it| it.request(&id)).await?;
            if is_last_look || request.state.has_ended() {
                return Ok(request);
            }
            if place.is_err() {
                return Err(Kind::Busy
                    .because("too many calls are waiting; try again, or ask without `wait`"));
            }
            let _ = timeout_at(until, endings.changed()).await;
        }
    }
}

/// Cancel a request
///
/// One that is done or has failed stays as it is, and the answer is 409.
#[utoipa::path(delete, path = "/v1/proofs/{id}", tag = "proofs", operation_id = "cancel_request",
    params(("id" = String, Path, description = "The request's id")),
    responses(
        (status = 200, description = "It is cancelled", body = Request),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn cancel(State(service): State<Arc<Service>>, Id(id): Id) -> Result<Answer<Request>> {
    let request = blocking(&service, move |it| {
        it.end(&id, &Ending::Cancelled)
            .and_then(|()| it.request(&id))
    });
    match request.await? {
        request if request.state == request::State::Cancelled => Ok(request.into()),
        request => Err(Kind::Conflict.because(format_args!(
            "the request has ended already: its state is {}",
            request.state
        ))),
    }
}

/// Fetch the proof, or wait for it
///
/// It is the file that `vortica prove` writes for its kind. Unless the request is done, the answer is 409: of the kind
/// `pending` while a proof may still come, and otherwise `conflict`.
#[utoipa::path(get, path = "/v1/proofs/{id}/proof", tag = "proofs", operation_id = "download_proof",
    params(("id" = String, Path, description = "The request's id"), Wait),
    responses(
        (status = 200, description = "The file", body = inline(Binary), content_type = "application/octet-stream"),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn download(
    State(shared): State<Shared>,
    Id(id): Id,
    Options(wait): Options<Wait>,
) -> Result<impl IntoResponse> {
    let request = wait.for_end(&shared, &id).await?;
    if request.state != request::State::Done {
        let cause = request
            .error
            .map(|it| format!(": {it}"))
            .unwrap_or_default();
        let kind = if request.state.has_ended() {
            Kind::Conflict
        } else {
            Kind::Pending
        };
        return Err(kind.because(format_args!(
            "there is no proof, since the request's state is {}{cause}",
            request.state
        )));
    }
    let service = shared.service;
    let reader = blocking(&service, move |it| it.store.open_proof(&id)).await?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_LENGTH, reader.length.to_string()),
    ];
    let pieces = try_unfold((service, reader), async |(service, mut reader)| {
        let read = move |it: &Service| Ok((it.store.read_proof(&mut reader)?, reader));
        let (piece, reader) = blocking(&service, read).await?;
        Ok::<_, Error>(piece.map(|it| (it, (service, reader))))
    });
    Ok((headers, Body::from_stream(pieces)))
}
