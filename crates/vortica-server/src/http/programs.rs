//! `/v1/programs`.

use std::{fmt::Display, sync::Arc};

use axum::{
    extract::{FromRequest, Multipart, Request, State},
    http::StatusCode,
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Shared,
    answers::{Answer, Id, Refusal},
    blocking,
};
use crate::{
    error::{Error, Kind, Result},
    programs::ProgramReport,
    service::Service,
    store::ProgramFiles,
};

/// The fields of a registration.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes the form for the OpenAPI document")]
struct Registration {
    /// A RISC-V ELF or a `.vmexe`.
    #[schema(value_type = String, format = Binary)]
    program: Vec<u8>,
    /// An `openvm.toml`. By default the VM is RV32IM with input and output.
    #[schema(value_type = String, format = Binary, required = false)]
    config: Vec<u8>,
    /// By default the config's, or 24.
    #[schema(minimum = 11, maximum = 24, required = false)]
    log_stacked_height: u32,
    /// An `agg_prefix.pk` of the config, whose parameters replace OpenVM's.
    #[schema(value_type = String, format = Binary, required = false)]
    agg_prefix_pk: Vec<u8>,
}

#[derive(Serialize, ToSchema)]
pub struct ProgramList {
    programs: Vec<ProgramReport>,
}

/// Register a program
///
/// The same files give the same id. Its keys and kernels are then prepared in the background.
#[utoipa::path(post, path = "/v1/programs", tag = "programs", operation_id = "register_program",
    request_body(content = Registration, content_type = "multipart/form-data"),
    responses(
        (status = 200, description = "It is on the disk", body = ProgramReport),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn register(
    State(Shared {
        service, uploads, ..
    }): State<Shared>,
    request: Request,
) -> Result<Answer<ProgramReport>> {
    let (head, body) = request.into_parts();
    uploads.length(&head.headers)?;
    let (bytes, permit) = uploads.read(body).await?;
    let files = read_form(Request::from_parts(head, bytes.into())).await?;
    blocking(&service, move |service| {
        let _permit = permit;
        let admit = || service.admit(files.bytes());
        Ok(service
            .programs
            .register(&service.store, &files, admit)?
            .report()
            .into())
    })
    .await
}

async fn read_form(request: Request) -> Result<ProgramFiles> {
    fn refused(cause: impl Display) -> Error {
        Kind::Input.because(format_args!(
            "{cause}; send a form such as `curl -F program=@guest.elf -F config=@openvm.toml` does"
        ))
    }
    let mut form = Multipart::from_request(request, &())
        .await
        .map_err(refused)?;
    let [mut program, mut config, mut height, mut agg_prefix_pk] = [None, None, None, None];
    while let Some(field) = form.next_field().await.map_err(refused)? {
        let name = field.name().unwrap_or_default().to_owned();
        let slot = match &*name {
            "program" => &mut program,
            "config" => &mut config,
            "log_stacked_height" => &mut height,
            "agg_prefix_pk" => &mut agg_prefix_pk,
            _ => {
                return Err(refused(format_args!(
                    "the field {name:?} is not program, config, log_stacked_height or agg_prefix_pk"
                )));
            }
        };
        if slot
            .replace(Vec::from(field.bytes().await.map_err(refused)?))
            .is_some()
        {
            return Err(refused(format_args!("the field {name} comes twice")));
        }
    }
    let number = |bytes: Vec<u8>| {
        String::from_utf8_lossy(&bytes).trim().parse().map_err(|_| {
            Kind::Input.because("log_stacked_height must be a whole number, such as 24")
        })
    };
    Ok(ProgramFiles {
        program: program.ok_or_else(|| refused("the field program is missing"))?,
        config,
        log_stacked_height: height.map(number).transpose()?,
        agg_prefix_pk,
    })
}

/// List the programs
#[utoipa::path(get, path = "/v1/programs", tag = "programs", operation_id = "list_programs", responses(
    (status = 200, description = "All of them", body = ProgramList),
    (status = "default", description = "Refused", body = Refusal),
))]
pub async fn list(State(service): State<Arc<Service>>) -> Answer<ProgramList> {
    ProgramList {
        programs: service.programs.reports(),
    }
    .into()
}

/// Show a program
#[utoipa::path(get, path = "/v1/programs/{id}", tag = "programs", operation_id = "show_program",
    params(("id" = String, Path, description = "The program's id")),
    responses(
        (status = 200, description = "The program", body = ProgramReport),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn show(
    State(service): State<Arc<Service>>,
    Id(id): Id,
) -> Result<Answer<ProgramReport>> {
    Ok(service.programs.get(&id)?.report().into())
}

/// Remove a program
///
/// All of its requests must have ended. Their proofs stay until they expire.
#[utoipa::path(delete, path = "/v1/programs/{id}", tag = "programs", operation_id = "remove_program",
    params(("id" = String, Path, description = "The program's id")),
    responses(
        (status = 204, description = "It is removed"),
        (status = "default", description = "Refused", body = Refusal),
    ),
)]
pub async fn remove(State(service): State<Arc<Service>>, Id(id): Id) -> Result<StatusCode> {
    blocking(&service, move |it| it.programs.remove(&it.store, &id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
