//! Runs that go well, and what an operator sees of them.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use super::{
    rig::{APP, LONG, Rig},
    stranger::{STREAMS, Stranger, VERSION},
};
use crate::{
    process::{Process, eventually, send},
    sandbox::{FIBONACCI_90, FIBONACCI_INPUT, device, revealing, succeed},
};

fn scrape(url: &str, host: &str) -> String {
    let mut stream = TcpStream::connect(url.strip_suffix("/metrics").unwrap()).unwrap();
    write!(stream, "GET /metrics HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn runs_at_once_do_not_mix_and_leave_nothing() {
    let rig = Rig::new();
    let device = device().replace("emulated", "cpu");
    let mut worker = rig.worker(&format!("--metrics 0 --device {device}"));
    // The guest's first instruction sets the stack pointer. This sets it a page lower: lui sp, 0x1ff
    let other = "other*.>.elf";
    rig.patch_guest(other, &[0x001f_f137]);
    let runs = [
        ("guest.elf", FIBONACCI_INPUT, FIBONACCI_90),
        ("guest.elf", FIBONACCI_INPUT, FIBONACCI_90),
        (other, "0105000000", 5),
    ];
    let clients = runs.map(|(program, input, _)| {
        rig.start(&format!(
            "prove app {program} --config quick.toml --input {input}"
        ))
    });
    let reports = clients.map(Process::report);
    for (report, (_, _, number)) in reports.iter().zip(runs) {
        assert_eq!(report["workers"].as_object().unwrap().len(), 1);
        assert_eq!(report["public_values"], revealing(number));
    }
    let verified = rig.json(&format!("verify {APP}"));
    let is_of_guest = reports.map(|report| report["exe_commit"] == verified["exe_commit"]);
    assert_eq!(is_of_guest, [true, true, false]);

    let status = rig.status();
    assert_eq!(status["workers"][0]["proved"], 3, "{status}");
    for run in (0..3).map(|at| &status["runs"][at]) {
        assert!(run["state"] == "done" && run["proved"] == 1, "{status}");
    }
    let table = succeed(&mut rig.command(&format!("status --nats {}", rig.address))).0;
    assert!(
        table.contains("other*.>.elf: done, 1 of 1 proofs"),
        "{table}"
    );

    // This takes the place of an earlier run of the same command, which stays listed.
    rig.start(&format!("prove {APP} --input 0105000000"))
        .report();
    rig.start(&format!("prove {APP} --input 0105000000"))
        .report();
    assert_eq!(rig.status()["runs"].as_array().unwrap().len(), 5);

    let url = worker.says("metrics are at http://");
    assert!(url.starts_with("127.0.0.1:"), "{url}");
    let foreign = scrape(&url, "rebound.example");
    assert!(
        foreign.contains(" 403 ") && !foreign.contains("vortica_"),
        "{foreign}"
    );
    let metrics = scrape(&url, "localhost");
    for line in [
        "vortica_jobs_proved_total 5",
        r#"vortica_job_seconds_count{kind="segment"} 5"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let taken = url.strip_suffix("/metrics").unwrap();
    rig.start(&format!("worker --device cpu --metrics {taken}"))
        .fails("cannot serve metrics");

    let stranger = Stranger::join(&rig);
    let objects = stranger.stream("OBJ_vortica-objects").state;
    assert_eq!((objects.messages, objects.consumer_count), (0, 0));
    assert_eq!(stranger.stream("VORTICA_EVENTS").state.messages, 0);
    for name in STREAMS {
        assert_eq!(
            stranger.stream(name).config.max_age,
            Duration::from_secs(86_400)
        );
    }
}

#[test]
fn ctrl_c_cancels_a_run_and_its_jobs_are_dropped() {
    let rig = Rig::new();
    let stranger = Stranger::join(&rig);
    let heartbeat = stranger.announce(VERSION);
    let queued = || stranger.stream("VORTICA_JOBS").state.messages;
    let client = rig.start(&format!("prove {APP} {LONG}"));
    eventually(|| (queued() > 1).then_some(()));
    assert_eq!(stranger.stored("/program").len(), 1);
    client.signal(libc::SIGINT);
    client.fails("the run was cancelled");
    heartbeat.abort();
    assert!(stranger.stored("").is_empty() && !rig.path("guest.app.proof").exists());

    let _worker = rig.worker("");
    eventually(|| (queued() == 0).then_some(()));
    let status = rig.status();
    assert_eq!(status["runs"][0]["state"], "cancelled");
    assert_eq!(status["workers"][0]["proved"], 0);
}

#[test]
fn each_device_of_a_list_has_a_worker_that_is_restarted_and_ends_with_the_command() {
    let rig = Rig::new();
    let processes = |count: usize| {
        eventually(|| {
            let status = rig.status();
            let names = status["workers"]
                .as_array()?
                .iter()
                .map(|it| it["name"].as_str());
            let numbers = names.map(|name| name?.rsplit(':').nth(1)?.parse().ok());
            numbers
                .collect::<Option<Vec<u32>>>()
                .filter(|it| it.len() == count)
        })
    };
    let mut supervisor = rig.start("worker --device cpu,cpu");
    let first = processes(2);
    send(first[0], libc::SIGKILL);
    supervisor.says("starting it again");
    let second = processes(2);
    assert!(!second.contains(&first[0]) && second.contains(&first[1]));
    drop(supervisor);
    processes(0);

    let all = format!("worker --device all --nats {}", rig.address);
    rig.assert_refused(&all, "--device all finds no usable card");
}
