//! Who can read what the service holds, and what is left of it after a deletion.

use std::fs;

use reqwest::Method;

use super::client::{Service, expect, id, refused};
use crate::sandbox::{Sandbox, assert_private, tree};

/// Whether any file of the service's store or of its cache has this `secret`.
fn is_on_disk(sandbox: &Sandbox, secret: &str) -> bool {
    let paths = ["data", "cache"]
        .into_iter()
        .flat_map(|it| tree(&sandbox.path(it)));
    let mut files = paths.filter_map(|path| fs::read(path).ok());
    files.any(|bytes| String::from_utf8_lossy(&bytes).contains(secret))
}

#[test]
fn only_the_owner_can_read_the_store_and_what_is_deleted_is_gone() {
    let sandbox = Sandbox::with("fibonacci");
    // The command line would cache an ELF of this size.
    let secrets = "a secret program".repeat(20_000);
    sandbox.write(
        "guest.elf",
        [sandbox.read("guest.elf"), secrets.into()].concat(),
    );
    let mut command = Service::command(&sandbox, "");
    let service = Service::run(
        &sandbox,
        command.env("VORTICA_CACHE_DIR", sandbox.path("cache")),
    );
    let program = service.register("guest.elf");
    let submit = |secret: &str| {
        id(expect(
            202,
            service.submission(&program, 0).body(secret.repeat(5000)),
        ))
    };

    service.freeze();
    let proving = service.submit(&program, 1, &[]);
    service.wait_until_proving(&proving);
    let [cancelled, failing] = ["a cancelled input", "a failing input"].map(submit);
    assert_private(&sandbox.path("data"));
    assert!(is_on_disk(&sandbox, "a cancelled input"));
    expect(200, service.cancellation(&cancelled));
    assert!(!is_on_disk(&sandbox, "a cancelled input"));
    service.thaw();
    service.ended(&proving);
    service.ended(&failing);
    assert!(!is_on_disk(&sandbox, "a failing input"));

    assert!(is_on_disk(&sandbox, "a secret program"));
    let removal = service.call(Method::DELETE, &format!("/v1/programs/{program}"));
    assert_eq!(removal.send().unwrap().status(), 204);
    assert!(!is_on_disk(&sandbox, "a secret program"));
    assert!(!sandbox.path("cache/programs").exists());
}

#[test]
fn without_a_token_only_a_loopback_host_is_answered() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    for host in [
        "localhost",
        "LOCALHOST:80",
        "127.0.0.2:8080",
        "[::1]",
        "[::1]:8080",
    ] {
        expect(200, service.get("/v1/proofs").header("Host", host));
    }
    for host in [
        "rebound.example",
        "localhost.example:80",
        "127.0.0.1.example",
        "192.0.2.1",
    ] {
        for path in ["/v1/proofs", "/metrics", "/readyz"] {
            refused(
                service.get(path).header("Host", host),
                (401, "unauthorized"),
                "Host",
            );
        }
    }
    drop(service);

    let service = Service::run(
        &sandbox,
        Service::command(&sandbox, "").env("VORTICA_TOKEN", "word"),
    );
    expect(
        200,
        service
            .get("/v1/proofs")
            .header("Host", "prover.example")
            .bearer_auth("word"),
    );
}
