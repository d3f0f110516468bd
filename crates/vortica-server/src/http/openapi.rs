//! The OpenAPI document, in the shape that generators of clients need.

use serde_json::{Value, json};
use utoipa::{
    Modify, OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{health, programs, proofs};
use crate::request::{ProofKind, State};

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
        health::healthy,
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

/// The schemas that are whole answers, and so have a version.
const ANSWERS: [&str; 6] = [
    "Program",
    "ProgramList",
    "Request",
    "RequestList",
    "Health",
    "Readiness",
];
/// Keys are sorted, and some generators take only the first type of a body. So JSON is written under this name, to come last.
const JSON_LAST: &str = "application/~json";

pub fn document() -> String {
    let mut document = json!(Document::openapi());
    let schemas = &mut document["components"]["schemas"];
    schemas["Request"] = flattened(&schemas["Request"], schemas);
    for name in ANSWERS {
        schemas[name]["properties"]["version"] =
            json!({ "type": "integer", "description": "1, except in the entries of a list." });
    }
    document.to_string().replace(JSON_LAST, "application/json")
}

/// One object with the fields of all parts of `schema`. Generators lose the fields of an `allOf`.
fn flattened(schema: &Value, schemas: &Value) -> Value {
    let mut fields = serde_json::Map::new();
    let mut required = Vec::new();
    for part in schema["allOf"].as_array().into_iter().flatten() {
        let name = part["$ref"].as_str().and_then(|it| it.rsplit('/').next());
        let part = name.map_or(part, |it| &schemas[it]);
        fields.extend(part["properties"].as_object().cloned().unwrap_or_default());
        required.extend(part["required"].as_array().into_iter().flatten());
    }
    json!({ "type": "object", "description": schema["description"], "properties": fields, "required": required })
}
