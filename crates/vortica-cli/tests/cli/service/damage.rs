//! A damaged byte in the store, or a wrong clock, costs no more than the request that it hits.

use std::{fs, os::unix::fs::FileExt};

use super::client::{Service, assert_error, expect, id, refused};
use crate::{process::eventually, sandbox::Sandbox};

const STORE: &str = "data/service.sqlite";

/// Flips a bit of the last of these `bytes`, wherever the store has them.
fn damage(sandbox: &Sandbox, bytes: &[u8]) {
    let contents = sandbox.read(STORE);
    let file = fs::File::options()
        .write(true)
        .open(sandbox.path(STORE))
        .unwrap();
    let places = (0..contents.len()).filter(|&at| contents[at..].starts_with(bytes));
    let flip = |at: usize| file.write_all_at(&[contents[at] ^ 1], at as u64).unwrap();
    assert!(places.map(|at| flip(at + bytes.len() - 1)).count() > 0);
}

#[test]
fn damage_fails_only_its_own_request() {
    let sandbox = Sandbox::with("fibonacci");
    let mut service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    let [bad_proof, bad_result, sound] = [1, 90, 3].map(|n| service.submit(&program, n, &[]));
    let revealed = service.ended(&bad_result)["public_values"].clone();
    service.download(&bad_proof);
    service.ended(&sound);
    service.freeze();
    let waiting = service.submit(&program, 5, &[]);
    service.wait_until_proving(&waiting);
    let bad_input = id(expect(
        202,
        service.submission(&program, 0).body("a damaged input"),
    ));
    let bad_entry = service.submit(&program, 4, &[("label", "a damaged entry")]);
    service.signal(libc::SIGTERM);
    service.process.says("finishing the requests");
    service.signal(libc::SIGTERM);
    assert!(service.process.end().success());
    // After a stop the database is whole by itself.
    let _ = fs::remove_file(sandbox.path("data/service.sqlite-wal"));

    let proof = sandbox.read(&bad_proof);
    damage(&sandbox, &proof[proof.len() / 2..][..64]);
    damage(&sandbox, revealed.as_str().unwrap().as_bytes());
    damage(&sandbox, b"a damaged input");
    damage(&sandbox, b"a damaged entry");
    let service = Service::start(&sandbox, "");
    refused(
        service.get(&format!("/v1/proofs/{bad_proof}/proof")),
        (500, "machine"),
        "proof is damaged",
    );
    assert_error(&service.request(&bad_result), "machine", "entry is damaged");
    assert_error(&service.ended(&bad_input), "machine", "input is damaged");
    assert_error(&service.ended(&bad_entry), "machine", "entry is damaged");
    service.assert_proved(&sound, 3);
    service.assert_proved(&waiting, 5);
    let both_counted = "vortica_requests_failed_total{kind=\"machine\"} 2\n";
    eventually(|| service.metrics().contains(both_counted).then_some(()));
    let listed = expect(200, service.get("/v1/proofs"));
    assert_eq!(listed["proofs"].as_array().unwrap().len(), 6);
}

#[test]
fn a_clock_that_is_a_month_ahead_for_a_while_ends_and_removes_nothing() {
    let sandbox = Sandbox::with("fibonacci");
    let library = sandbox.build_library("libc_stand_in.so", include_str!("../stand_in_libc.cpp"));
    let mut command = Service::command(&sandbox, "");
    command
        .env("LD_PRELOAD", library)
        .env("AHEAD", sandbox.path("ahead"));
    let service = Service::run(&sandbox, &mut command);
    let program = service.register("guest.elf");
    let done = service.submit(&program, 1, &[]);
    service.ended(&done);
    service.freeze();
    let timed = service.submit(&program, 2, &[("deadline_seconds", "3600")]);
    service.wait_until_proving(&timed);

    sandbox.write("ahead", "");
    let later = service.submit(&program, 3, &[]);
    // The scheduler has then been through a round under the wrong clock.
    eventually(|| (service.request(&later)["attempts"] == 1).then_some(()));
    fs::remove_file(sandbox.path("ahead")).unwrap();
    let submitted = |id: &str| service.request(id)["submitted_at"].as_f64().unwrap();
    assert!(submitted(&later) > submitted(&timed) + 2e6);
    service.thaw();
    service.assert_proved(&done, 1);
    service.assert_proved(&timed, 2);
}
