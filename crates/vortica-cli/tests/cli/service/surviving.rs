//! Nothing that was accepted is lost when a process dies or the disk fills.

use std::{io::Write, net::TcpStream, os::unix::process::CommandExt, ptr};

use super::client::{Service, answer, assert_error, expect, id, refused};
use crate::{
    process::{eventually, send},
    sandbox::Sandbox,
};

#[test]
fn a_kill_at_any_state_of_a_request_loses_nothing() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    let done = service.submit(&program, 1, &[]);
    let failed = service.submit(&program, 2, &[("max_instructions", "1")]);
    let before = [&done, &failed].map(|id| service.ended(id));
    service.freeze();
    let proving = service.submit(&program, 3, &[]);
    service.wait_until_proving(&proving);
    let cancelled = service.submit(&program, 4, &[]);
    expect(200, service.cancellation(&cancelled));
    let mut uploading = TcpStream::connect(&service.address).unwrap();
    write!(
        uploading,
        "POST /v1/programs/{program}/proofs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n12"
    )
    .unwrap();
    let keyed = |service: &Service| {
        id(expect(
            202,
            service
                .submission(&program, 5)
                .header("Idempotency-Key", "five"),
        ))
    };
    let queued = keyed(&service);
    drop(service);

    let service = Service::start(&sandbox, "");
    assert_eq!([&done, &failed].map(|id| service.request(id)), before);
    assert_eq!(keyed(&service), queued);
    service.assert_proved(&done, 1);
    assert_eq!(service.assert_proved(&proving, 3)["attempts"], 2);
    service.assert_proved(&queued, 5);
    assert_eq!(service.request(&cancelled)["state"], "cancelled");
    assert_eq!(
        expect(200, service.get("/v1/proofs"))["proofs"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

#[test]
fn a_request_over_which_the_service_keeps_dying_is_given_up() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    service.freeze();
    let request = service.submit(&program, 3, &[]);
    drop(service);
    let store = rusqlite::Connection::open(sandbox.path("data/service.sqlite")).unwrap();
    store
        .execute("UPDATE requests SET attempts = 8", [])
        .unwrap();
    drop(store);
    assert_error(
        &Service::start(&sandbox, "").ended(&request),
        "machine",
        "has died 8 times",
    );
}

#[test]
fn killing_one_of_two_device_processes_restarts_only_that() {
    let sandbox = Sandbox::with("fibonacci");
    let mut service = Service::start(&sandbox, "--device cpu,cpu --segment-max-memory 434MiB");
    let program = service.register("guest.elf");
    let [victim, other] = service.children()[..] else {
        panic!("{:?}", service.children());
    };
    let request = service.submit(&program, 1200, &[]);
    let has_begun = |it: serde_json::Value| {
        it["progress"]["proofs_total"].as_u64() > Some(2) || it["state"] == "done"
    };
    eventually(|| has_begun(service.request(&request)).then_some(()));
    send(victim, libc::SIGKILL);
    service.process.says("starting it again");

    assert_eq!(service.assert_proved(&request, 1200)["attempts"], 1);
    eventually(|| {
        service
            .metrics()
            .contains("vortica_workers 2\n")
            .then_some(())
    });
    let children = service.children();
    assert!(children.len() == 2 && children.contains(&other) && !children.contains(&victim));
}

#[test]
fn sigterm_finishes_what_is_being_proved_and_keeps_the_rest() {
    let sandbox = Sandbox::with("fibonacci");
    let mut service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    service.freeze();
    let proving = service.submit(&program, 1, &[]);
    service.wait_until_proving(&proving);
    let queued = service.submit(&program, 2, &[]);
    service.signal(libc::SIGTERM);
    eventually(|| (answer(service.get("/readyz")).0 == 503).then_some(()));
    refused(
        service.submission(&program, 3),
        (503, "draining"),
        "stopping",
    );
    service.thaw();
    assert!(service.process.end().success());
    let log = service.log();
    assert!(
        log.contains(&format!("{proving} is done")) && !log.contains(&format!("{queued} is done")),
        "{log}"
    );

    let service = Service::start(&sandbox, "");
    for (request, n) in [(proving, 1), (queued, 2)] {
        assert_eq!(service.assert_proved(&request, n)["attempts"], 1);
    }
}

/// Makes the process's writes fail beyond so many `bytes` of any file.
fn limit_files(process: u32, bytes: libc::rlim_t) {
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the one pointer that is not null is valid.
    let status =
        unsafe { libc::prlimit(process as i32, libc::RLIMIT_FSIZE, &limit, ptr::null_mut()) };
    assert_eq!(status, 0);
}

#[test]
fn a_full_disk_refuses_new_work_and_damages_nothing() {
    let sandbox = Sandbox::with("fibonacci");
    let mut command = Service::command(&sandbox, "");
    // SAFETY: signal takes no pointers here, and may be called between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            Ok(())
        })
    };
    let mut service = Service::run(&sandbox, &mut command);
    let program = service.register("guest.elf");
    let done = service.submit(&program, 1, &[]);
    service.ended(&done);
    service.freeze();
    let proving = service.submit(&program, 2, &[]);
    eventually(|| (service.request(&proving)["attempts"] == 1).then_some(()));

    // The store's files are longer than this, and the log is not.
    limit_files(service.id(), 32 << 10);
    refused(
        service.submission(&program, 3),
        (507, "disk_full"),
        "free some space",
    );
    service.thaw();
    service.process.says("waits to be stored");
    service.assert_proved(&done, 1);
    limit_files(service.id(), libc::RLIM_INFINITY);
    assert_eq!(service.assert_proved(&proving, 2)["attempts"], 1);
    drop(service);

    // It also starts on a disk that is full, and serves what it has.
    // SAFETY: prlimit may be called between fork and exec.
    unsafe {
        command.args(["--min-free-disk", "1000PB"]).pre_exec(|| {
            limit_files(0, 32 << 10);
            Ok(())
        })
    };
    let service = Service::run(&sandbox, &mut command);
    refused(
        service.submission(&program, 3),
        (507, "disk_full"),
        "--min-free-disk",
    );
    service.assert_proved(&proving, 2);
    assert_eq!(
        expect(200, service.get("/v1/proofs"))["proofs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}
