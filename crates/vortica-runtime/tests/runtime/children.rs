//! Runs on child processes, which are this executable running its test `child`.

use std::{env, fs, io, os::fd::AsFd, process::Command};

use vortica_runtime::{
    ChildProcesses, ErrorKind, Failure, Outcome, Restarts, Result, Retry, Workers, serve_parent,
};

use crate::{
    fake::{FakeGuest, FakeMachine, Step, expected_shapes, fatal, shapes, transient},
    plans::{Arity, TwoTrees, WRAPPING},
};

/// Says how a child behaves.
const BEHAVIOUR: &str = "VORTICA_TEST_CHILD";

#[test]
#[ignore = "the other tests run it as their child process"]
fn child() {
    let Ok(behaviour) = env::var(BEHAVIOUR) else {
        return;
    };
    let socket = io::stdin().as_fd().try_clone_to_owned().unwrap().into();
    // It counts its starts in a file. The first has a lasting fault, and the fourth no device.
    let behaviour = match behaviour.strip_prefix("recovers ") {
        Some(counter) => {
            let starts = fs::read(counter).unwrap().len() + 1;
            fs::write(counter, vec![0; starts]).unwrap();
            match starts {
                ..=3 => "dies at once",
                4 => "has no device",
                _ => "sound",
            }
            .to_owned()
        }
        None => behaviour,
    };
    if behaviour == "has no device" {
        return serve_parent(socket, Err(fatal("there is no such card"))).unwrap();
    }
    let wraps = behaviour.starts_with("wraps");
    let mut machine = FakeMachine::new(move |log, step, node| {
        let proofs = log.total(Step::Prove);
        match (&*behaviour, step) {
            ("dies now and then", Step::Prove) if proofs > 25 => std::process::exit(3),
            ("dies at once" | "wraps, and dies", _) => std::process::exit(3),
            ("loses its device", Step::Prove) if proofs > 25 => {
                log.is_broken
                    .store(true, std::sync::atomic::Ordering::SeqCst);
                Err(transient("an illegal address"))
            }
            ("fails a segment", Step::Trace) if node.index == 5 => Err(transient("no")),
            ("has shrunk", Step::Trace) => Err(Failure::unfit("its card is too small")),
            ("blames the guest", Step::Trace) => {
                Err(Failure::new(ErrorKind::Guest, Retry::Never, "no"))
            }
            _ => Ok(()),
        }
    });
    machine.takes.extend(wraps.then_some(WRAPPING));
    let status = serve_parent(socket, Ok(machine.pool("2,2,1"))).is_err();
    std::process::exit(status.into());
}

fn start(behaviours: &[&str]) -> Result<ChildProcesses> {
    start_with(behaviours, Restarts::Limited)
}

fn start_with(behaviours: &[&str], restarts: Restarts) -> Result<ChildProcesses> {
    let command = |behaviour: &&str| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "children::child"]);
        command.env(BEHAVIOUR, behaviour);
        command.stdout(std::process::Stdio::null());
        command
    };
    ChildProcesses::start(behaviours.iter().map(command).collect(), restarts)
}

fn run(children: &ChildProcesses, segments: usize) -> Result<Outcome> {
    let transport = children.transport(&|| Ok([0; 32]))?;
    let arity = Some(Arity::MAX);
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

fn run_two_trees(behaviours: &[&str], segments: usize) -> Result<Outcome> {
    let children = start(behaviours)?;
    let transport = children.transport(&|| Ok([0; 32]))?;
    FakeGuest::of(segments).run_plan(&*transport, None, TwoTrees::new(5))
}

/// A worker fails a job that it does not take, and the first child gets any job that both could take.
#[test]
fn two_trees_join_and_their_last_job_goes_to_the_one_worker_that_takes_it() {
    let side = "((((side 0[] side 1[] side 2[] side 3[]) (side 4[]))))";
    for segments in [1, 14, 60] {
        let outcome = run_two_trees(&["sound", "wraps"], segments).unwrap();
        let tree = &expected_shapes(segments, Some(Arity::MAX))[0];
        assert_eq!(shapes(&outcome), [format!("wrap 0[join 0[{tree} {side}]]")]);
        assert_eq!(outcome.workers.len(), 2);
    }
}

#[test]
fn a_job_that_no_child_takes_ends_the_run() {
    let failure = |children: [&str; 2]| run_two_trees(&children, 3).err().unwrap().to_string();
    assert!(failure(["sound", "sound"]).contains("jobs that need wrapping"));
    assert!(failure(["sound", "wraps, and dies"]).starts_with("no device is left"));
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
    assert_eq!(Vec::from_iter(outcome.workers.keys()), ["emulated (1)"]);

    let error = run(&start(&["dies at once"]).unwrap(), 9).err().unwrap();
    assert!(
        error.to_string().starts_with("no device is left"),
        "{error}"
    );
}

#[test]
fn a_child_that_cannot_do_a_run_leaves_it_to_the_others() {
    let outcome = run(&start(&["has shrunk", "sound"]).unwrap(), 100).unwrap();
    assert_eq!(Vec::from_iter(outcome.workers.keys()), ["emulated (1)"]);

    let error = run(&start(&["has shrunk"; 2]).unwrap(), 9).err().unwrap();
    assert_eq!(error.to_string(), "its card is too small");
}

#[test]
fn a_run_can_wait_for_a_device_that_would_have_been_given_up() {
    let counter = tempfile::NamedTempFile::new().unwrap();
    let behaviour = format!("recovers {}", counter.path().display());
    run(&start_with(&[&behaviour], Restarts::Forever).unwrap(), 9).unwrap();
    assert_eq!(fs::read(counter.path()).unwrap().len(), 5);
}

#[test]
fn a_childs_failure_reaches_the_parent_with_its_cause() {
    let error = start(&["sound", "has no device"]).err().unwrap();
    assert_eq!(error.to_string(), "there is no such card");

    let error = run(&start(&["fails a segment"]).unwrap(), 9).err().unwrap();
    assert_eq!(error.retry, Retry::Never);
    assert_eq!(
        error.to_string(),
        "segment 5 has failed 3 times, last on emulated (0): no"
    );

    assert_eq!(error.kind, ErrorKind::Machine);
    let error = run(&start(&["blames the guest"]).unwrap(), 9)
        .err()
        .unwrap();
    assert_eq!(error.kind, ErrorKind::Guest);

    let error = ChildProcesses::start(vec![Command::new("false")], Restarts::Forever)
        .err()
        .unwrap();
    assert!(error.to_string().contains("it has ended"), "{error}");
}
