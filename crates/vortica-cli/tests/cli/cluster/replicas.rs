//! A cluster of three servers, with three replicas of each stream.

use std::{env, net::TcpListener};

use super::{rig::APP, stranger::Stranger};
use crate::{
    process::{Process, eventually},
    sandbox::{Sandbox, fibonacci, revealing},
};

#[test]
fn no_run_is_lost_to_a_replica_that_lags_or_to_the_leaders_death() {
    let runs: u32 = env::var("VORTICA_TEST_RUNS").map_or(4, |it| it.parse().unwrap());
    let sandbox = Sandbox::with("fibonacci");
    // The routes must be known beforehand.
    let ports = [0; 3]
        .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let routes = ports
        .map(|port| format!("nats://127.0.0.1:{port}"))
        .join(",");
    let mut servers = [0, 1, 2].map(|number| {
        let arguments = format!(
            "-js -sd store{number} -n {number} -a 127.0.0.1 -p -1 --cluster_name three --cluster nats://127.0.0.1:{} --routes {routes}",
            ports[number]
        );
        Process::start(&sandbox, &mut sandbox.command_of("nats-server".as_ref(), &arguments))
    });
    let addresses = servers
        .each_mut()
        .map(|it| it.says("Listening for client connections on "));
    let online = |arguments: &str| {
        sandbox.command(&format!(
            "{arguments} --json --nats {}",
            addresses.join(",")
        ))
    };
    eventually(|| {
        online("status")
            .output()
            .unwrap()
            .status
            .success()
            .then_some(())
    });
    let stranger = Stranger::connect(&addresses[0]);
    stranger.replicate();
    let mut worker = Process::start(&sandbox, &mut online("worker --device cpu"));
    worker.says("is ready on");

    for n in 0..runs {
        let prove = format!("prove {APP} --input 01{}", hex::encode(n.to_le_bytes()));
        let client = Process::start(&sandbox, &mut online(&prove));
        if n == runs / 2 {
            let stream = || stranger.stream("OBJ_vortica-objects");
            let leader = eventually(|| {
                Some(stream())
                    .filter(|it| it.state.messages > 0)?
                    .cluster?
                    .leader
            });
            servers[leader.parse::<usize>().unwrap()].signal(libc::SIGKILL);
        }
        assert_eq!(client.report()["public_values"], revealing(fibonacci(n)));
    }
    assert!(!worker.log().contains("has failed"), "{}", worker.log());
}
