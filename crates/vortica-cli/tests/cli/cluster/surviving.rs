//! A run ends in its proof, whatever dies.

use vortica_openvm::{KeyKind, OutputFile};

use super::{
    rig::{APP, LONG, Rig},
    stranger::{Stranger, VERSION},
};
use crate::{
    aggregating::quick_keys,
    process::{Process, eventually},
    sandbox::{fibonacci, revealing},
};

const STARK: &str = "stark guest.elf --config quick.toml --agg-prefix-pk agg_prefix.pk";
/// 1,000 steps.
const LONGER: &str = "--input 01e8030000 --segment-max-memory 434MiB";

/// The place in `workers` of one that holds a job.
fn busy(rig: &Rig, workers: &mut [Process], client: &mut Process) -> usize {
    eventually(|| {
        assert!(client.is_running(), "the run is over too soon");
        let status = rig.status();
        let all = status["workers"].as_array().unwrap().iter();
        all.filter(|it| it["jobs"] != 0).find_map(|it| {
            let ready = format!("{} is ready", it["name"].as_str().unwrap());
            workers.iter().position(|it| it.log().contains(&ready))
        })
    })
}

fn proved(rig: &Rig) -> u64 {
    rig.status()["runs"][0]["proved"].as_u64().unwrap_or(0)
}

#[test]
fn an_aggregated_run_outlives_workers_the_server_and_its_client() {
    let mut rig = Rig::new();
    let file = OutputFile::new(&rig.path("agg_prefix.pk"), &[]).unwrap();
    quick_keys(&rig).write(KeyKind::AggPrefixPk, &file).unwrap();
    let mut workers = vec![rig.worker(""), rig.worker(""), rig.worker("")];
    let prove = format!("prove {STARK} {LONGER}");
    let mut client = rig.start(&prove);

    let killed = busy(&rig, &mut workers, &mut client);
    workers.remove(killed);
    client.says("has died or stalls");
    let frozen = busy(&rig, &mut workers, &mut client);
    workers[frozen].signal(libc::SIGSTOP);
    let before = proved(&rig);
    eventually(|| (proved(&rig) > before).then_some(()));
    workers[frozen].signal(libc::SIGCONT);

    busy(&rig, &mut workers, &mut client);
    rig.kill_server();
    client.says("reconnecting");
    rig.start_server();
    let before = proved(&rig);
    eventually(|| (proved(&rig) > before).then_some(()));

    assert!(client.is_running());
    drop(client);
    assert_eq!(rig.status()["runs"][0]["abandoned"], true);
    let report = rig.start(&prove).report();
    assert!(report["resumed_segments"].as_u64() > Some(0), "{report}");
    assert!(report["segments"].as_u64() > Some(2), "{report}");
    let runs = &rig.status()["runs"];
    assert!(runs[0]["state"] == "done" && runs[1].is_null(), "{runs}");

    let alone = rig.json(&format!("prove {APP} {LONGER} --device cpu"));
    let verified = rig.json(&format!("verify {STARK}"));
    for field in ["segments", "instructions", "cells"] {
        assert_eq!(report[field], alone[field], "{field}");
    }
    for field in ["exe_commit", "public_values"] {
        assert_eq!(verified[field], alone[field], "{field}");
    }
}

#[test]
fn objects_that_the_server_loses_are_stored_again() {
    let rig = Rig::new();
    let file = OutputFile::new(&rig.path("agg_prefix.pk"), &[]).unwrap();
    quick_keys(&rig).write(KeyKind::AggPrefixPk, &file).unwrap();
    let stranger = Stranger::join(&rig);
    let worker = rig.worker("--device emulated");
    stranger.await_consumers();
    worker.signal(libc::SIGSTOP);
    let _heartbeat = stranger.announce(VERSION);
    eventually(|| (stranger.segments_consumer().num_waiting == 0).then_some(()));
    let mut client = rig.start(&format!("prove {STARK} {LONG}"));
    let held = stranger.hold(stranger.take_segment());
    assert_eq!(stranger.lose("/input"), 1);
    worker.signal(libc::SIGCONT);
    client.says("has lost the object \"input\"");

    // The second segment's proof is verified, and the leaf over it is not due until the first is let go.
    eventually(|| (proved(&rig) == 1).then_some(()));
    assert_eq!(stranger.lose("/proof-"), 1);
    held.abort();
    client.says("has lost the object \"proof-");
    assert_eq!(client.report()["public_values"], revealing(fibonacci(600)));
}

#[test]
fn a_worker_outlives_the_servers_store_and_goes_back_for_a_job_that_comes_again() {
    let mut rig = Rig::new();
    let mut worker = rig.worker("");
    rig.kill_server();
    std::fs::remove_dir_all(rig.path("store")).unwrap();
    rig.start_server();
    let stranger = Stranger::join(&rig);
    stranger.await_consumers();

    // The stranger takes the first segment, and falls silent once the worker is past it.
    worker.signal(libc::SIGSTOP);
    let _heartbeat = stranger.announce(VERSION);
    eventually(|| (stranger.segments_consumer().num_waiting == 0).then_some(()));
    let client = rig.start(&format!("prove {APP} {LONG}"));
    let first = stranger.take_segment();
    assert_eq!(first.job["id"]["index"], 0);
    let holding = stranger.hold(first);
    worker.signal(libc::SIGCONT);
    assert!(worker.says("proved segment ").starts_with("1 "));
    holding.abort();
    assert_eq!(client.report()["segments"], 2);
}

#[test]
fn a_client_that_is_killed_while_it_is_still_cutting_is_followed_by_one_that_repeats_its_cuts() {
    let rig = Rig::new();
    let stranger = Stranger::join(&rig);
    // A worker of one slot that takes no job, so that the client is held back after two segments.
    let heartbeat = stranger.announce_slots(VERSION, 1);
    let prove = format!("prove {APP} {LONGER}");
    let client = rig.start(&prove);
    eventually(|| (rig.status()["runs"][0]["segments"] == 2).then_some(()));
    drop(client);
    heartbeat.abort();

    // The worker does the two jobs with no client there, from the checkpoints on the server.
    let mut worker = rig.worker("");
    worker.says("proved segment 1 ");
    let queued = || stranger.stream("VORTICA_JOBS").state.messages;
    eventually(|| (queued() == 0).then_some(()));
    let report = rig.start(&prove).report();
    assert_eq!(report["resumed_segments"], 2, "{report}");
    assert!(report["segments"].as_u64() > Some(2), "{report}");
    assert_eq!(report["public_values"], revealing(fibonacci(1000)));
    assert_eq!(stranger.stored("").len(), 0);
}
