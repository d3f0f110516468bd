//! The order and the limits of a run's steps, in one process.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use parking_lot::Mutex;
use vortica_runtime::{Coordinator, ErrorKind, Failure, InProcess, JobId, Progress, Retry, Tree};

use crate::{
    fake::{
        FakeGuest, FakeMachine, Step, eventually, expected_shapes, fatal, segment, shapes,
        transient,
    },
    plans::{Arity, OneTree, TwoTrees},
};

const STARK: Option<Arity> = Some(Arity::MAX);
const FIRST_LEAF: JobId = JobId::new("node", 0);
/// Each step that can fail, with a node that has it.
const STEPS: [(Step, JobId); 5] = [
    (Step::Record, segment(3)),
    (Step::Trace, segment(3)),
    (Step::Prove, segment(3)),
    (Step::Trace, FIRST_LEAF),
    (Step::Prove, FIRST_LEAF),
];

#[test]
fn the_tree_ends_in_two_nodes_of_one_child() {
    let top = |segments, arity| {
        let outcome = FakeMachine::sound().run(&FakeGuest::of(segments), "2,2,1", arity);
        shapes(&outcome.unwrap()).join(", ")
    };
    assert_eq!(top(3, None), "0, 1, 2");
    assert_eq!(top(1, STARK), "((((0))))");
    assert_eq!(top(5, STARK), "((((0 1 2 3) (4))))");
    assert_eq!(
        top(5, Arity::new(1, 2)),
        "((((((0) (1)) ((2) (3))) (((4))))))"
    );
}

#[test]
fn a_tree_of_any_length_and_arity_grows_into_the_whole_and_changes_no_node() {
    /// Pushes a segment, and notes the shape of each new node under its index.
    fn push(
        tree: &mut Tree,
        index: usize,
        is_last: bool,
        shapes: &mut Vec<String>,
    ) -> Option<JobId> {
        tree.push(segment(index), is_last, |_, children| {
            let shape = |id: &JobId| {
                if id.is_segment() {
                    id.index.to_string()
                } else {
                    shapes[id.index].clone()
                }
            };
            let children = Vec::from_iter(children.iter().map(shape));
            shapes.push(format!("({})", children.join(" ")));
            JobId::new("node", shapes.len() - 1)
        })
    }
    for (leaf, internal) in (1..=4).flat_map(|leaf| [(leaf, 2), (leaf, 3)]) {
        let mut growing = Tree::new(leaf, internal);
        let mut so_far = Vec::new();
        for segments in 1..=200 {
            let mut all = so_far.clone();
            let root = push(&mut growing.clone(), segments - 1, true, &mut all).unwrap();
            let top = &all[root.index];
            for node in &so_far {
                assert!(top.contains(node), "{node} is not in {top}");
            }
            assert_eq!(
                [&**top],
                *expected_shapes(segments, Arity::new(leaf, internal))
            );
            assert_eq!(push(&mut growing, segments - 1, false, &mut so_far), None);
        }
    }
}

#[test]
fn proofs_and_leaves_start_while_the_guest_runs_and_the_segmenter_is_held_back() {
    // Twice the segments that the threads hold.
    const LEAD: usize = 10;
    let verified = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = verified.clone();
    let on_verify = move |id: JobId| {
        noted.lock().insert(id.index);
        Ok(())
    };
    let on_execute = move |index: usize| {
        let is_held_back = (LEAD..=index).all(|it| verified.lock().contains(&(it - LEAD)));
        is_held_back.then_some(()).ok_or(fatal("it ran ahead"))
    };
    let guest = Arc::new(FakeGuest {
        on_execute: Some(Box::new(on_execute)),
        on_verify: Some(Box::new(on_verify)),
        ..FakeGuest::of(100)
    });
    let executed_at_leaf = Arc::new(AtomicUsize::new(0));
    let seen = guest.clone();
    let noted = executed_at_leaf.clone();
    let machine = FakeMachine::new(move |log, step, node| {
        if step == Step::Prove && node.is_segment() && node.index.is_multiple_of(20) {
            // The other tracer proves all that the segmenter may cut without this one.
            let last = node.index + LEAD - 1;
            eventually(|| log.count(Step::Prove, segment(last)) > 0);
        } else if (step, node) == (Step::Prove, FIRST_LEAF) {
            noted.store(seen.executed.load(SeqCst), SeqCst);
        }
        Ok(())
    });
    machine.run(&guest, "3,2,2", STARK).unwrap();
    assert!((LEAD..100).contains(&executed_at_leaf.load(SeqCst)));
}

#[test]
fn a_run_whose_last_job_no_worker_takes_ends_with_that_cause() {
    let machine = FakeMachine::sound();
    let transport = InProcess::new(|_| Ok(machine.pool("2,2,1")));
    let failure = FakeGuest::of(9).run_plan(&transport, None, TwoTrees::new(2));
    let message = failure.err().unwrap().to_string();
    assert_eq!(message, "no worker takes the run's jobs that need wrapping");
}

#[test]
fn a_panic_of_a_step_is_a_bug() {
    let machine = FakeMachine::new(|_, _, _| panic!("on purpose"));
    let failure = machine.run(&FakeGuest::of(1), "1,1,1", None).err().unwrap();
    assert_eq!(failure.kind, ErrorKind::Internal, "{failure}");
}

#[test]
fn the_last_leaf_starts_while_its_child_is_verified_and_counts_only_if_that_holds() {
    // The child fails so many verifications, and the leaf so many proofs.
    for (rejections, failures, leaves) in [(0, 0, 1), (0, 2, 3), (1, 0, 2), (1, 1, 2), (2, 3, 4)] {
        let machine = FakeMachine::new(move |log, step, node| {
            if (step, node) == (Step::Prove, FIRST_LEAF) && log.count(step, node) <= failures {
                Err(transient("out of memory"))
            } else {
                Ok(())
            }
        });
        let log = machine.log.clone();
        let on_verify = move |node| {
            eventually(|| log.count(Step::Prove, FIRST_LEAF) > 0);
            let holds = log.count(Step::Prove, node) > rejections;
            holds.then_some(()).ok_or(transient("an invalid proof"))
        };
        let guest = FakeGuest {
            on_verify: Some(Box::new(on_verify)),
            ..FakeGuest::of(1)
        };
        let outcome = machine.run(&guest, "1,2,2", STARK).unwrap();
        assert_eq!(shapes(&outcome), expected_shapes(1, STARK));
        assert_eq!(machine.log.count(Step::Prove, FIRST_LEAF), leaves);
    }
}

#[test]
fn no_more_segments_have_records_than_there_are_preflight_threads() {
    let machine = FakeMachine::new(|log, step, node| {
        if (step, node) == (Step::Trace, segment(0)) {
            eventually(|| log.records() >= 3);
        }
        Ok(())
    });
    machine.run(&FakeGuest::of(200), "3,1,1", STARK).unwrap();
    assert_eq!(machine.log.most_records.load(SeqCst), 3);
}

#[test]
fn a_tracer_passes_over_a_segment_whose_records_are_late() {
    let machine = FakeMachine::new(|log, step, node| {
        if (step, node) == (Step::Record, segment(0)) {
            eventually(|| log.count(Step::Prove, segment(2)) > 0);
        }
        Ok(())
    });
    let outcome = machine.run(&FakeGuest::of(5), "2,1,1", STARK).unwrap();
    assert_eq!(shapes(&outcome), expected_shapes(5, STARK));
    assert_eq!(machine.log.count(Step::Record, segment(0)), 1);
}

#[test]
fn no_more_jobs_have_traces_than_there_is_room_for() {
    let now = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let mut machine = FakeMachine::new(move |log, step, _| {
        if step == Step::Trace {
            seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        } else if step == Step::Prove {
            // Two further segments have their records, so only the lack of room keeps tracers from them.
            let recorded = || log.records() >= 2 || log.total(Step::Record) == 30;
            eventually(|| seen.load(SeqCst) >= 2 && recorded());
            now.fetch_sub(1, SeqCst);
        }
        Ok(())
    });
    // The second job fits only once the first has given back what making its traces took.
    machine.trace_share = 0.64;
    machine.held_share = Some(0.34);
    machine.run(&FakeGuest::of(30), "4,4,1", None).unwrap();
    assert_eq!(most.load(SeqCst), 2);
}

#[test]
fn a_node_waits_for_the_last_segments_once_all_of_those_are_under_way() {
    let last_is_proved = Arc::new(AtomicUsize::new(0));
    let machine = FakeMachine::new(move |log, step, id| {
        match (step, id.is_segment()) {
            // The first leaf gets its children only once the last segment has begun.
            (Step::Prove, true) if id.index == 3 => eventually(|| log.total(Step::Trace) >= 5),
            (Step::Prove, true) if id.index == 4 => {
                eventually(|| log.total(Step::Trace) >= 6);
                (0..1000).for_each(|_| std::thread::yield_now());
                last_is_proved.store(1, SeqCst);
            }
            (Step::Prove, false) => assert_eq!(last_is_proved.load(SeqCst), 1, "{id}"),
            _ => {}
        }
        Ok(())
    });
    machine.run(&FakeGuest::of(5), "2,4,4", STARK).unwrap();
}

#[test]
fn the_last_segment_does_not_overtake_while_the_card_has_work() {
    let is_traced = Arc::new(AtomicUsize::new(0));
    let machine = FakeMachine::new(move |log, step, id| {
        let has_begun = |step, index| log.count(step, segment(index)) > 0;
        match (step, id.index) {
            // The first is being proved and the second traced when the last has its traces.
            (Step::Record, 2) => {
                eventually(|| has_begun(Step::Prove, 0) && has_begun(Step::Trace, 1))
            }
            (Step::Trace, 1) => {
                eventually(|| has_begun(Step::Trace, 2));
                (0..1000).for_each(|_| std::thread::yield_now());
                is_traced.store(1, SeqCst);
            }
            (Step::Prove, 0) => eventually(|| has_begun(Step::Prove, 2)),
            (Step::Prove, 2) => assert_eq!(is_traced.load(SeqCst), 1),
            _ => {}
        }
        Ok(())
    });
    machine.run(&FakeGuest::of(3), "3,3,3", None).unwrap();
    assert_eq!(machine.log.total(Step::Prove), 3);
}

#[test]
fn as_many_proofs_run_at_once_as_there_are_provers() {
    let now = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let machine = FakeMachine::new(move |log, step, _| {
        if step == Step::Prove {
            seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            eventually(|| log.total(Step::Trace) >= 4 && seen.load(SeqCst) >= 2);
            now.fetch_sub(1, SeqCst);
        }
        Ok(())
    });
    machine.run(&FakeGuest::of(50), "4,4,2", STARK).unwrap();
    assert_eq!(most.load(SeqCst), 2);
}

#[test]
fn a_step_that_fails_or_panics_twice_is_tried_again_and_nothing_else_is() {
    for (failing, panics) in STEPS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let machine = FakeMachine::new(move |log, step, node| {
            if (step, node) != failing || log.count(step, node) > 2 {
                return Ok(());
            }
            assert!(!panics, "a panic on purpose");
            Err(transient("out of memory"))
        });
        let outcome = machine.run(&FakeGuest::of(9), "2,3,2", STARK).unwrap();
        assert_eq!(shapes(&outcome), expected_shapes(9, STARK));
        assert_eq!(machine.log.count(failing.0, failing.1), 3);
        assert_eq!(machine.log.count(Step::Prove, segment(2)), 1);
    }
}

#[test]
fn a_job_gets_three_attempts_and_one_if_its_failure_is_certain() {
    for (step, node) in STEPS {
        let attempts = |error: fn(&str) -> Failure| {
            let machine = FakeMachine::new(move |_, at, of| {
                if (at, of) == (step, node) {
                    Err(error("no"))
                } else {
                    Ok(())
                }
            });
            let error = machine
                .run(&FakeGuest::of(9), "2,2,1", STARK)
                .err()
                .unwrap();
            (machine.log.count(step, node), error.to_string())
        };
        let exhausted = format!("{node} has failed 3 times, last: no");
        assert_eq!(attempts(transient), (3, exhausted));
        assert_eq!(attempts(fatal), (1, "no".into()));
    }
}

#[test]
fn a_broken_device_is_not_tried_again() {
    let machine = FakeMachine::new(|log, _, _| {
        log.is_broken.store(true, SeqCst);
        Err(transient("an illegal address"))
    });
    let error = machine.run(&FakeGuest::of(1), "1,1,1", None).err().unwrap();
    assert_eq!(error.retry, Retry::AfterRestart, "{error}");
    assert_eq!(machine.log.total(Step::Record), 1);
}

#[test]
fn the_first_segment_with_a_wrong_witness_is_diagnosed_though_a_later_one_fails_sooner() {
    let mut machine = FakeMachine::new(|log, step, node| {
        if (step, node) == (Step::Prove, segment(2)) {
            eventually(|| log.count(Step::Diagnose, segment(4)) > 0);
        }
        Ok(())
    });
    machine.bad_witnesses = vec![2, 4];
    let error = machine
        .run(&FakeGuest::of(30), "3,3,3", STARK)
        .err()
        .unwrap();
    assert_eq!(error.to_string(), "segment 2 has a wrong witness");
}

#[test]
fn a_guest_that_fails_late_cancels_the_work_under_way() {
    let guest = FakeGuest {
        fails_in: Some(7),
        ..FakeGuest::of(50)
    };
    let over = Arc::new(AtomicBool::new(false));
    let begun = Arc::new(AtomicUsize::new(0));
    let is_over = over.clone();
    let count = begun.clone();
    let machine = FakeMachine::new(move |_, _, _| {
        count.fetch_add(1, SeqCst);
        eventually(|| is_over.load(SeqCst));
        Ok(())
    });
    let transport = InProcess::new(|_| Ok(machine.pool("2,2,1")));
    let error = guest.run(&transport, None, STARK).err().unwrap();
    assert_eq!(error.to_string(), "the guest exited with code 1");
    over.store(true, SeqCst);
    drop(transport);
    // No more than the step that each executor was in.
    assert!(begun.load(SeqCst) <= 2, "{begun:?}");
}

#[test]
fn one_pool_serves_runs_in_turn_and_at_once_with_the_same_threads() {
    let machine = FakeMachine::sound();
    let pool = machine.pool("2,2,1");
    let run = |segments| {
        let transport = InProcess::new(|_| Ok(pool.clone()));
        let outcome = FakeGuest::of(segments).run(&transport, None, STARK);
        assert_eq!(shapes(&outcome.unwrap()), expected_shapes(segments, STARK));
    };
    run(20);
    thread::scope(|scope| [30, 1, 70].map(|it| scope.spawn(move || run(it))).len());
    assert_eq!(machine.log.contexts.load(SeqCst), 4);
}

#[test]
fn a_cancelled_run_ends_and_leaves_the_pool_to_the_next() {
    let machine = FakeMachine::sound();
    let pool = machine.pool("2,2,1");
    let cancellation = vortica_runtime::Cancellation::default();
    let coordinator = Coordinator {
        cores: 2,
        cancellation: &cancellation,
        guest: &FakeGuest::of(1_000_000),
        transport: &InProcess::new(|_| Ok(pool.clone())),
        store: None,
    };
    let mut cancel_midway = |progress| {
        if matches!(progress, Progress::Proving(it) if it.proved >= 20) {
            cancellation.cancel();
        }
    };
    let error = coordinator
        .run(OneTree::new(STARK), &mut cancel_midway, Ok)
        .err()
        .unwrap();
    assert_eq!(error.kind, ErrorKind::Cancelled, "{error}");

    let next = FakeGuest::of(9).run(&InProcess::new(|_| Ok(pool.clone())), None, STARK);
    assert_eq!(shapes(&next.unwrap()), expected_shapes(9, STARK));
}

#[test]
fn progress_rises_to_a_total_that_only_grows() {
    let machine = FakeMachine::sound();
    let mut seen = Vec::new();
    let coordinator = Coordinator {
        cores: 2,
        cancellation: &Default::default(),
        guest: &FakeGuest::of(40),
        transport: &InProcess::new(|_| Ok(machine.pool("2,2,1"))),
        store: None,
    };
    let outcome = coordinator
        .run(OneTree::new(STARK), &mut |it| seen.push(it), Ok)
        .unwrap();
    assert!(outcome.first_proof.unwrap() <= outcome.time);
    assert_eq!(seen[..2], [Progress::Executing, Progress::Loading]);
    assert_eq!(seen.pop(), Some(Progress::Finishing));
    let counts = seen[2..].iter().map(|progress| match progress {
        Progress::Proving(it) => (it.proved, it.proofs, it.complete),
        other => panic!("{other:?}"),
    });
    let counts: Vec<_> = counts.collect();
    assert!(counts.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1));
    assert!(
        counts
            .iter()
            .any(|&(proved, _, whole)| proved > 0 && !whole)
    );
    // 40 segments, 10 leaves, and 4, 2, 1, 1 and 1 over them.
    assert_eq!(counts.last(), Some(&(59, 59, true)));
}

#[test]
fn threads_are_three_numbers_above_zero() {
    assert_eq!(
        "6, 4, 2".parse(),
        Ok(vortica_runtime::Threads::new(6, 4, 2))
    );
    for text in ["", "6", "6,4", "6,4,2,1", "6,0,2", "6,4,x", "-1,1,1"] {
        assert!(
            text.parse::<vortica_runtime::Threads>().is_err(),
            "{text:?}"
        );
    }
}
