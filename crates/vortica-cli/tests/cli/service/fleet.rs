//! The service among many workers, probes and scrapers.

use std::fs;

use super::client::{Service, answer, expect, id, refused};
use crate::{
    cluster::rig::Rig,
    process::{Process, eventually, send},
    sandbox::Sandbox,
};

#[test]
fn four_requests_of_two_configs_reach_four_workers_that_share_the_cores() {
    let sandbox = Sandbox::with("fibonacci");
    let mut command = Service::command(&sandbox, "--device cpu,cpu,cpu,cpu");
    let service = Service::run(&sandbox, command.env_remove("RAYON_NUM_THREADS"));
    let quick = String::from_utf8(sandbox.read("quick.toml")).unwrap();
    sandbox.write("other.toml", quick.replace("pow_bits = 4", "pow_bits = 5"));
    let files = [("program", "guest.elf"), ("config", "other.toml")];
    let programs = [
        id(expect(200, service.registration(&files))),
        service.register("guest.elf"),
    ];

    service.freeze();
    let requests = [0, 1, 0, 1].map(|it| service.submit(&programs[it], 5, &[]));
    requests
        .iter()
        .for_each(|it| service.wait_until_proving(it));
    service.thaw();
    for request in requests {
        assert_eq!(service.ended(&request)["state"], "done");
    }
    for place in 0..4 {
        assert_eq!(
            service.log().matches(&format!("cpu ({place})")).count(),
            1,
            "{}",
            service.log()
        );
    }
    let share = std::thread::available_parallelism()
        .unwrap()
        .get()
        .div_ceil(4);
    let environment =
        fs::read_to_string(format!("/proc/{}/environ", service.children()[0])).unwrap();
    assert!(environment.contains(&format!("RAYON_NUM_THREADS={share}\0")));
}

#[test]
fn a_child_that_hangs_is_replaced_and_one_without_a_device_stops_no_start() {
    let sandbox = Sandbox::with("fibonacci");
    let mut service = Service::start(&sandbox, "--device cpu,cuda:99,cpu");
    assert!(
        service.log().contains("going on without a device"),
        "{}",
        service.log()
    );
    let program = service.register("guest.elf");
    let hung = service.children()[0];
    send(hung, libc::SIGSTOP);
    let request = service.submit(&program, 3, &[]);
    service.process.says("has been silent");
    assert_eq!(service.assert_proved(&request, 3)["attempts"], 1);
    assert!(!service.children().contains(&hung));
}

#[test]
fn probes_do_not_depend_on_a_program_and_metrics_need_no_token_on_their_own_port() {
    let sandbox = Sandbox::with("fibonacci");
    let mut command = Service::command(&sandbox, "--metrics 0");
    let mut service = Service::run(&sandbox, command.env("VORTICA_TOKEN", "secret"));
    service.freeze();
    let files = [("program", "guest.elf"), ("config", "quick.toml")];
    assert_eq!(
        expect(200, service.registration(&files).bearer_auth("secret"))["ready"],
        false
    );
    assert_eq!(expect(200, service.get("/readyz"))["ready"], true);
    assert_eq!(expect(200, service.get("/healthz"))["healthy"], true);
    refused(service.get("/metrics"), (401, "unauthorized"), "token");

    let url = service.process.says("metrics are at ");
    let http = reqwest::blocking::Client::builder()
        .no_proxy()
        .build()
        .unwrap();
    let metrics = http.get(&url).send().unwrap().text().unwrap();
    for line in [
        "vortica_requests_failed_total{kind=\"machine\"} 0\n",
        "vortica_run_seconds_bucket{le=\"10.0\"} 0\n",
        "vortica_run_seconds_bucket{le=\"12.0\"} 0\n",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let other = http
        .get(url.replace("/metrics", "/v1/proofs"))
        .send()
        .unwrap();
    assert_eq!(other.status(), 404);
}

#[test]
fn a_service_waits_for_its_first_worker_which_finishes_its_jobs_on_sigterm() {
    let rig = Rig::new();
    let service = Service::start(&rig, &format!("--nats nats://{}", rig.address));
    assert_eq!(answer(service.get("/readyz")).0, 503);
    expect(200, service.get("/healthz"));
    let files = [("program", "guest.elf"), ("config", "quick.toml")];
    let request = service.submit(&id(expect(200, service.registration(&files))), 7, &[]);

    let mut workers = Process::start(&rig, &mut rig.online("worker --device cpu,cpu"));
    service.wait_until_ready();
    eventually(|| {
        let status = rig.status();
        let has_job = |it: &serde_json::Value| it["jobs"] != 0 || it["proved"] != 0;
        status["workers"]
            .as_array()
            .unwrap()
            .iter()
            .any(has_job)
            .then_some(())
    });
    workers.signal(libc::SIGTERM);
    assert!(workers.end().success(), "{}", workers.log());
    assert_eq!(service.assert_proved(&request, 7)["attempts"], 1);
}
