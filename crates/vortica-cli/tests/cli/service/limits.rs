//! What the service refuses.

use std::io::{Read, repeat};

use reqwest::{Method, blocking::Body};

use super::client::{SERVE, Service, expect, id, refused};
use crate::sandbox::{MIN_SECURITY, Sandbox};

#[test]
fn a_full_queue_and_an_oversized_body_are_refused_and_store_nothing() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "--max-queue 2 --max-body 64KiB --max-programs 1");
    let program = service.register("guest.elf");
    // It is more than the socket's buffers hold, and the client reads no answer until it has sent all.
    let large = || repeat(0).take(32 << 20);
    for body in [Body::sized(large(), 32 << 20), Body::new(large())] {
        refused(
            service.submission(&program, 0).body(body),
            (413, "too_large"),
            "64.0 KiB",
        );
    }
    sandbox.write("large.elf", [0; 65 << 10]);
    refused(
        service.registration(&[("program", "large.elf")]),
        (413, "too_large"),
        "--max-body",
    );
    refused(
        service.registration(&[("program", "guest.elf")]),
        (409, "conflict"),
        "--max-programs",
    );

    service.freeze();
    let keyed = || {
        service
            .submission(&program, 1)
            .header("Idempotency-Key", "first")
    };
    let first = id(expect(202, keyed()));
    let second = service.submit(&program, 2, &[]);
    let response = service.submission(&program, 3).send().unwrap();
    assert!(response.headers().contains_key("retry-after"));
    refused(
        service.submission(&program, 3),
        (429, "queue_full"),
        "--max-queue",
    );
    assert_eq!(id(expect(202, keyed())), first);
    expect(200, service.cancellation(&second));
    service.submit(&program, 3, &[]);
    assert_eq!(
        expect(200, service.get("/v1/proofs"))["proofs"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    assert!(
        service
            .metrics()
            .contains("vortica_calls_refused_total{kind=\"queue_full\"} 2\n")
    );
}

#[test]
fn a_malformed_call_is_told_what_is_wrong() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    let bad = (400, "input");
    let submission = || service.submission(&program, 1);
    for (option, value, cause) in [
        ("priority", "high", "priority"),
        ("prioirty", "1", "unknown field `prioirty`"),
        ("deadline_seconds", "NaN", "above 0"),
        ("max_instructions", "99000000000", "from 1 to 10000000000"),
        ("label", &"x".repeat(257), "256 characters"),
    ] {
        refused(submission().query(&[(option, value)]), bad, cause);
    }
    refused(
        submission().header("Content-Type", "application/json; charset=utf-8"),
        bad,
        "not JSON of the form",
    );
    refused(
        submission().header("Content-Type", "multipart/form-data"),
        bad,
        "--data-binary",
    );
    refused(
        submission().header("Content-Encoding", "gzip"),
        bad,
        "not compressed",
    );
    refused(
        submission().header("Idempotency-Key", ""),
        bad,
        "Idempotency-Key",
    );
    refused(
        submission().header("Origin", "https://example.org"),
        (401, "unauthorized"),
        "web page",
    );
    refused(
        submission().json(&serde_json::json!({"input": ["0234120000"]})),
        bad,
        "a guest reads only bytes",
    );
    refused(service.get("/v1/proofs/1?wait=-1"), bad, "from 0 to 3600");
    for path in ["/v1/proofs/1", "/v1/proofs/%ff", "/v1/programs/1", "/v2"] {
        refused(service.get(path), (404, "not_found"), "");
    }
    refused(
        service.call(Method::PUT, "/v1/programs"),
        (405, "not_found"),
        "/openapi.json",
    );

    for (files, cause) in [
        (&[("config", "quick.toml")][..], "program is missing"),
        (
            &[("program", "quick.toml")],
            "program: it is an openvm.toml, and a program is needed",
        ),
        (
            &[("program", "guest.elf"), ("config", "guest.elf")],
            "config: it is an ELF, and an openvm.toml is needed",
        ),
        (
            &[
                ("program", "guest.elf"),
                ("log_stacked_height", "quick.toml"),
            ],
            "whole number",
        ),
        (&[("elf", "guest.elf")], "the field \"elf\" is not"),
    ] {
        refused(service.registration(files), bad, cause);
    }
    refused(
        service.call(Method::POST, "/v1/programs").body("ELF"),
        bad,
        "curl -F",
    );
    assert_eq!(
        expect(200, service.get("/v1/programs"))["programs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    sandbox.write(
        "typo.toml",
        [
            &b"[app_vm_config.keccack]\n"[..],
            &sandbox.read("quick.toml"),
        ]
        .concat(),
    );
    let warned = expect(
        200,
        service.registration(&[("program", "guest.elf"), ("config", "typo.toml")]),
    );
    assert!(
        warned["warnings"][0].as_str().unwrap().contains("keccack"),
        "{warned}"
    );

    let document: serde_json::Value = service.get("/openapi.json").send().unwrap().json().unwrap();
    assert!(document["paths"]["/v1/programs/{id}/proofs"]["post"]["responses"]["202"].is_object());
    let request = &document["components"]["schemas"]["Request"]["properties"];
    assert!(
        ["version", "state", "public_values"]
            .iter()
            .all(|it| request[it].is_object()),
        "{request}"
    );
    let text = service.get("/openapi.json").send().unwrap().text().unwrap();
    let body = text
        .split(r#""operationId":"submit_request""#)
        .nth(1)
        .unwrap();
    assert!(
        body.contains(r#""requestBody":{"content":{"application/octet-stream""#),
        "{body}"
    );
    assert!(!text.contains("allOf"));
}

#[test]
fn a_body_that_spells_an_input_needs_a_type_that_says_how_to_read_it() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    service.freeze();
    let json = "\u{feff}{\r\n \"input\": [\"0x0107000000\"]\r\n}";
    for body in [json, "0x0107000000\n"] {
        let submission = || service.submission(&program, 0).body(body);
        let as_curl_sends_it =
            submission().header("Content-Type", "application/x-www-form-urlencoded");
        for call in [submission(), as_curl_sends_it] {
            refused(
                call,
                (400, "input"),
                "as application/json, and for its own bytes, send it as application/octet-stream",
            );
        }
        expect(
            202,
            submission().header("Content-Type", "application/octet-stream"),
        );
    }
    expect(202, service.submission(&program, 0).body(r#"{"block": 7}"#));
}

#[test]
fn a_program_that_would_give_a_wrong_or_a_worthless_proof_is_not_registered() {
    for (case, file, config, cause) in [
        ("bit-instructions", "guest.elf", "openvm.toml", "is clz"),
        (
            "v1-sha256",
            "guest.elf",
            "openvm.toml",
            "sha256 of OpenVM 1.x",
        ),
        (
            "vmexe-space",
            "guest.vmexe",
            "openvm.toml",
            "an address space",
        ),
        (
            "vmexe-length",
            "guest.vmexe",
            "openvm.toml",
            "the length of its code",
        ),
        (
            "vmexe-space",
            "good.vmexe",
            "quick.toml",
            "bits of security, and the minimum is 100",
        ),
    ] {
        let sandbox = Sandbox::with_case(case);
        let service = Service::run(
            &sandbox,
            Service::command(&sandbox, "").env_remove(MIN_SECURITY),
        );
        refused(
            service.registration(&[("program", file), ("config", config)]),
            (400, "input"),
            cause,
        );
        assert_eq!(
            expect(200, service.get("/v1/programs"))["programs"],
            serde_json::json!([])
        );
    }
}

#[test]
fn a_token_is_needed_beyond_loopback_and_reaches_no_log_and_no_child() {
    const TOKEN: &str = "s3cret-T0KEN";
    let sandbox = Sandbox::with("fibonacci");
    sandbox.assert_refused("serve --listen 0.0.0.0:0", "needs a token");
    sandbox.write("token", "\n");
    sandbox.assert_refused(
        &format!("{SERVE} --token-file token"),
        "the token must be one word",
    );

    sandbox.write("token", format!("\u{feff}{TOKEN}\r\n\r\n"));
    for (arguments, variable) in [("--token-file token", "unused"), ("", TOKEN)] {
        let mut command = Service::command(&sandbox, arguments);
        let service = Service::run(
            &sandbox,
            command
                .env("VORTICA_TOKEN", variable)
                .env("RUST_LOG", "trace"),
        );
        let denied = (401, "unauthorized");
        for path in ["/v1/programs", "/metrics", "/openapi.json", "/nowhere"] {
            refused(service.get(path), denied, "Authorization: Bearer");
        }
        refused(
            service.registration(&[("program", "guest.elf")]),
            denied,
            "needs its token",
        );
        refused(
            service.get("/v1/programs").bearer_auth(format!("{TOKEN}2")),
            denied,
            "wrong",
        );
        expect(200, service.get("/v1/programs").bearer_auth(TOKEN));
        expect(200, service.get("/readyz"));

        assert!(!service.log().contains(TOKEN), "{}", service.log());
        let environment =
            std::fs::read(format!("/proc/{}/environ", service.children()[0])).unwrap();
        assert!(!String::from_utf8_lossy(&environment).contains("VORTICA_TOKEN"));
    }
}

#[test]
fn a_folder_that_is_in_use_damaged_or_of_a_later_format_is_refused() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    sandbox.assert_refused(SERVE, "another vortica serve is using data");
    drop(service);

    let store = rusqlite::Connection::open(sandbox.path("data/service.sqlite")).unwrap();
    store.pragma_update(None, "user_version", 4).unwrap();
    drop(store);
    sandbox.assert_refused(SERVE, "is of format 4, from a later vortica");
    sandbox.write("data/service.sqlite", [7; 4096]);
    sandbox.assert_refused(SERVE, "not a database");
    assert_eq!(sandbox.read("data/service.sqlite"), [7; 4096]);
}
