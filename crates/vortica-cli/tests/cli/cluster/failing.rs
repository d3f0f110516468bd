//! Workers that cannot, or must not, do a job.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use serde_json::json;
use vortica_cluster::{Error, Server, Worker};
use vortica_runtime::{Device, Need, Retry, Threads, WorkerInfo, WorkerPool};

use super::{
    faulty::LoadsNothing,
    rig::{APP, Rig},
    stranger::{Stranger, VERSION},
};
use crate::{
    process::eventually,
    sandbox::{FIBONACCI_90, FIBONACCI_INPUT, revealing},
};

fn prove() -> String {
    format!("prove {APP} --input {FIBONACCI_INPUT}")
}

#[test]
fn three_failures_end_the_run_and_a_dead_device_ends_only_its_worker() {
    let rig = Rig::new();
    let dead = Arc::new(AtomicBool::new(false));
    let info = WorkerInfo {
        device: Device::Cpu,
        model: "none".into(),
        takes: vec![Need::SEGMENTS],
        segment_bytes: 1 << 30,
        threads: Threads::new(1, 1, 1),
    };
    let pool = WorkerPool::start(LoadsNothing(dead.clone()), info).unwrap();
    let server = Server {
        urls: rig.address.clone(),
        ..Server::default()
    };
    let worker = thread::spawn(move || {
        Worker::connect(&server, None)
            .unwrap()
            .run(pool, Default::default())
            .unwrap_err()
    });
    eventually(|| rig.status()["workers"].get(0).map(drop));
    let log = rig.start(&prove()).fails("segment 0 has failed 3 times");
    assert_eq!(log.matches("these keys do not fit").count(), 3, "{log}");
    assert_eq!(rig.status()["runs"][0]["state"], "failed");

    dead.store(true, Ordering::SeqCst);
    let client = rig.start(&prove());
    eventually(|| worker.is_finished().then_some(()));
    let error = worker.join().unwrap();
    assert!(matches!(
        error,
        Error::Runtime(failure) if failure.retry == Retry::AfterRestart
    ));
    let stranger = Stranger::join(&rig);
    // The job comes again as its first attempt. Nothing renews it here, so it comes once more.
    let _heartbeat = stranger.announce(VERSION);
    assert_eq!(stranger.take_segment().job["attempt"], 0);
    let _healthy = rig.worker("");
    assert_eq!(client.report()["public_values"], revealing(FIBONACCI_90));
}

#[test]
fn a_result_is_verified_before_it_is_used() {
    let rig = Rig::new();
    let stranger = Stranger::join(&rig);
    let worker = rig.worker("");
    // A client that cannot write its proof leaves its run on the server, with a valid result.
    worker.signal(libc::SIGSTOP);
    let _heartbeat = stranger.announce(VERSION);
    let client = rig.start(&format!(
        "prove {APP} --input 0105000000 --proof gone/proof"
    ));
    eventually(|| stranger.stored("/program").pop());
    std::fs::remove_dir(rig.path("gone")).unwrap();
    rig.write("gone", "not a folder");
    worker.signal(libc::SIGCONT);
    client.fails("cannot write");
    drop(worker);
    let stored = stranger.stored("/proof-");
    let mut altered = stored[0].clone();
    let middle = altered.len() / 2;
    altered[middle] ^= 1;

    let client = rig.start(&prove());
    for result in [&altered[..], &altered[..middle], b"vortica object 9"] {
        stranger.deliver(stranger.take_segment(), result);
    }
    let log = client.fails("segment 0 has failed 3 times, last on stranger");
    assert!(log.contains("the prover made an invalid proof"), "{log}");
    assert!(!rig.path("guest.app.proof").exists());

    let report = rig
        .start(&format!("prove {APP} --input 0105000000"))
        .report();
    assert!(report["resumed_segments"] == 1 && report["public_values"] == revealing(5));

    // A proof that is valid by itself, but of another program.
    rig.patch_guest("guest.elf", &[0x001f_f137]);
    let client = rig.start(&prove());
    stranger.deliver(stranger.take_segment(), &stored[0]);
    client.fails("it is of another program");
}

#[test]
fn a_worker_with_other_keys_declines() {
    let rig = Rig::new();
    let mut worker = rig.worker("--log-stacked-height 19");
    rig.start(&prove())
        .fails("it does not have the run's app key");
    worker.says("declines run");

    let _fitting = rig.worker("--config quick.toml");
    assert_eq!(
        rig.start(&prove()).report()["public_values"],
        revealing(FIBONACCI_90)
    );
}

#[test]
fn processes_of_other_versions_decline_each_other() {
    let rig = Rig::new();
    let stranger = Stranger::join(&rig);
    let _heartbeat = stranger.announce(1);
    rig.start(&prove())
        .fails("stranger: it speaks version 1 of the messages, not 3");
    assert_eq!(rig.status()["workers"][0]["message_version"], 1);

    let mut worker = rig.worker("");
    stranger.publish(
        "vortica.jobs.segments.ab-0-cd.0-0-0".into(),
        1,
        json!("old"),
    );
    stranger.publish(
        "vortica.jobs.segments.noise".into(),
        VERSION,
        json!("noise"),
    );
    assert!(worker.says("declines run ab-0-cd").contains("version 1"));
    worker.says("is not a job");
    // The first waits for a worker that can read it.
    eventually(|| (stranger.stream("VORTICA_JOBS").state.messages == 1).then_some(()));
    eventually(|| (stranger.stream("VORTICA_EVENTS").state.messages == 1).then_some(()));
}
