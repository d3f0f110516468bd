//! Runs on child processes, which are this executable running its test `child`.

use std::{env, io, os::fd::AsFd, process::Command};

use vortica_runtime::{Arity, ChildProcesses, Error, Outcome, Result, Workers, serve_parent};

use crate::fake::{FakeGuest, FakeMachine, Step, expected_shapes, fatal, shapes, transient};

/// Says how a child behaves.
const BEHAVIOUR: &str = "VORTICA_TEST_CHILD";

#[test]
#[ignore = "the other tests run it as their child process"]
fn child() {
    let Ok(behaviour) = env::var(BEHAVIOUR) else {
        return;
    };
    let socket = io::stdin().as_fd().try_clone_to_owned().unwrap().into();
    if behaviour == "has no device" {
        return serve_parent(socket, Err(&fatal("there is no such card"))).unwrap();
    }
    let machine = FakeMachine::new(move |log, step, node| {
        let proofs = log.total(Step::Prove);
        match (&*behaviour, step) {
            ("dies now and then", Step::Prove) if proofs > 25 => std::process::exit(3),
            ("dies at once", _) => std::process::exit(3),
            ("loses its device", Step::Prove) if proofs > 25 => {
                log.is_broken
                    .store(true, std::sync::atomic::Ordering::SeqCst);
                Err(transient("an illegal address"))
            }
            ("fails a segment", Step::Trace) if node.index == 5 => Err(transient("no")),
            _ => Ok(()),
        }
    });
    let status = serve_parent(socket, Ok(&machine.pool("2,2,1"))).is_err();
    std::process::exit(status.into());
}

fn start(behaviours: &[&str]) -> Result<ChildProcesses> {
    let command = |behaviour: &&str| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "children::child"]);
        command.env(BEHAVIOUR, behaviour);
        command.stdout(std::process::Stdio::null());
        command
    };
    ChildProcesses::start(behaviours.iter().map(command).collect())
}

fn run(children: &ChildProcesses, segments: usize) -> Result<Outcome> {
    let (transport, arity) = (children.transport([0; 32])?, Some(Arity::MAX));
    let outcome = FakeGuest::of(segments).run(&*transport, None, arity)?;
    assert_eq!(shapes(&outcome), expected_shapes(segments, arity));
    Ok(outcome)
}

#[test]
fn children_share_the_jobs_and_outlive_runs() {
    let children = start(&["sound", "sound"]).unwrap();
    for segments in [100, 1, 200] {
        let outcome = run(&children, segments).unwrap();
        assert!(outcome.workers.len() == 2 || segments == 1);
    }
}

#[test]
fn a_child_that_dies_or_loses_its_device_is_replaced_and_costs_no_attempt() {
    for behaviour in ["dies now and then", "loses its device"] {
        run(&start(&[behaviour]).unwrap(), 100).unwrap();
    }
}

#[test]
fn a_child_that_never_proves_is_given_up_and_the_run_ends_only_with_the_last() {
    let outcome = run(&start(&["dies at once", "sound"]).unwrap(), 100).unwrap();
    assert_eq!(Vec::from_iter(outcome.workers.keys()), ["fake (1)"]);

    let error = run(&start(&["dies at once"]).unwrap(), 9).err().unwrap();
    assert!(
        error.to_string().starts_with("no device is left"),
        "{error}"
    );
}

#[test]
fn a_childs_failure_reaches_the_parent_with_its_cause() {
    let error = start(&["sound", "has no device"]).err().unwrap();
    assert_eq!(error.to_string(), "there is no such card");

    let error = run(&start(&["fails a segment"]).unwrap(), 9).err().unwrap();
    assert!(matches!(error, Error::Exhausted { .. }));
    assert_eq!(
        error.to_string(),
        "segment 5 has failed 3 times, last on fake (0): no"
    );

    let error = ChildProcesses::start(vec![Command::new("false")])
        .err()
        .unwrap();
    assert!(error.to_string().contains("it has ended"), "{error}");
}
