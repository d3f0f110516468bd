use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use tracing::Span;

use crate::{
    pipeline::run,
    steps::Steps,
    threads::Threads,
    tree::{Arity, LEAF, Node, Tree},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Executor,
    Tracer,
    Seek(usize),
    Execute(usize),
    Load(usize),
    Traced(usize),
    TraceNode(Node),
    Prove(Node),
    Proved(Node),
    Keep(Node),
}

type Hook = Box<dyn Fn(&Mock, Event) -> Result<(), String> + Sync>;

/// A segment's proof is its number, and a node's is its children's in brackets.
struct Mock {
    log: Mutex<Vec<Event>>,
    logged: Condvar,
    hook: Hook,
}

impl Mock {
    fn new(hook: impl Fn(&Self, Event) -> Result<(), String> + Sync + 'static) -> Self {
        Self {
            log: Mutex::default(),
            logged: Condvar::new(),
            hook: Box::new(hook),
        }
    }

    /// One whose steps take uneven times, so that they end out of order.
    fn uneven() -> Self {
        Self::new(|mock, _| {
            let turn = mock.log.lock().len() as u64;
            thread::sleep(Duration::from_micros(turn * 7919 % 400));
            Ok(())
        })
    }

    fn happen(&self, event: Event) -> Result<(), String> {
        self.log.lock().push(event);
        self.logged.notify_all();
        (self.hook)(self, event)
    }

    /// Holds the calling step until another thread gets to `event`.
    fn hold_for(&self, event: Event) -> Result<(), String> {
        let absent = |log: &mut Vec<Event>| !log.contains(&event);
        let mut log = self.log.lock();
        let wait = (self.logged).wait_while_for(&mut log, absent, Duration::from_secs(60));
        match wait.timed_out() {
            true => Err(format!("{event:?} never came")),
            false => Ok(()),
        }
    }

    fn count(&self, event: Event) -> usize {
        self.log
            .lock()
            .iter()
            .filter(|other| **other == event)
            .count()
    }

    /// The greatest sum of `change` over the events so far.
    fn peak(&self, change: impl Fn(Event) -> i32) -> i32 {
        let sums = self.log.lock().clone().into_iter().scan(0, |sum, event| {
            *sum += change(event);
            Some(*sum)
        });
        sums.max().unwrap()
    }
}

impl Steps for Mock {
    /// The segment at whose start it stands.
    type Executor = usize;
    type Tracer = Option<usize>;
    type Records = usize;
    type Traces = String;
    type Proof = String;
    type Error = String;

    fn executor(&self) -> Result<usize, String> {
        self.happen(Event::Executor).map(|()| 0)
    }

    fn seek(&self, position: &mut usize, segment: usize) -> Result<(), String> {
        assert!(*position <= segment, "a guest cannot go back");
        *position = segment;
        self.happen(Event::Seek(segment))
    }

    fn execute(&self, position: &mut usize, segment: usize) -> Result<usize, String> {
        assert_eq!(*position, segment);
        *position += 1;
        self.happen(Event::Execute(segment)).map(|()| segment)
    }

    fn tracer(&self) -> Result<Option<usize>, String> {
        self.happen(Event::Tracer).map(|()| None)
    }

    fn load(&self, loaded: &mut Option<usize>, segment: usize) -> Result<(), String> {
        assert!(*loaded < Some(segment), "a guest cannot go back");
        *loaded = Some(segment);
        self.happen(Event::Load(segment))
    }

    fn trace_segment(&self, loaded: &mut Option<usize>, records: usize) -> Result<String, String> {
        assert_eq!(*loaded, Some(records));
        self.happen(Event::Traced(records))?;
        Ok(records.to_string())
    }

    fn trace_node(
        &self,
        _: &Option<usize>,
        node: Node,
        proofs: &[Arc<String>],
    ) -> Result<String, String> {
        self.happen(Event::TraceNode(node))?;
        let proofs: Vec<_> = proofs.iter().map(|proof| proof.as_str()).collect();
        Ok(format!("[{}]", proofs.join(" ")))
    }

    fn prove(&self, _: &Option<usize>, node: Node, traces: String) -> Result<String, String> {
        self.happen(Event::Prove(node))?;
        self.happen(Event::Proved(node)).map(|()| traces)
    }

    fn keep(&self, node: Node, _: &String) -> Result<(), String> {
        self.happen(Event::Keep(node))
    }

    fn retries(&self, _: Node, error: &String) -> bool {
        error == "the card is full"
    }

    fn span(&self, _: Node) -> Span {
        Span::none()
    }
}

fn proofs(mock: &Mock, tree: &Tree, threads: &str) -> Result<Vec<String>, String> {
    run(mock, tree, threads.parse()?, Vec::new(), &mut |_| {}).map(|(proofs, _)| proofs)
}

fn segment(index: usize) -> Node {
    Node { level: 0, index }
}

const FIRST_LEAF: Node = Node {
    level: LEAF,
    index: 0,
};
const CREWS: [&str; 5] = ["1,1,1", "1,4,2", "6,1,1", "6,4,2", "3,3,9"];

#[test]
fn segments_come_back_in_order_with_any_threads() {
    for (threads, segments) in CREWS.into_iter().flat_map(|crew| [(crew, 1), (crew, 23)]) {
        let expected: Vec<_> = (0..segments).map(|index| index.to_string()).collect();
        let tree = Tree::new(segments, None);
        assert_eq!(
            proofs(&Mock::uneven(), &tree, threads),
            Ok(expected),
            "{threads}"
        );
    }
}

#[test]
fn the_tree_is_openvms() {
    for (segments, arity, expected) in [
        (1, Arity::MAX, "[[[[0]]]]"),
        (5, Arity::MAX, "[[[[0 1 2 3] [4]]]]"),
        (
            13,
            Arity::MAX,
            "[[[[0 1 2 3] [4 5 6 7] [8 9 10 11]] [[12]]]]",
        ),
        (
            5,
            Arity::new(1, 2).unwrap(),
            "[[[[[0] [1]] [[2] [3]]] [[[4]]]]]",
        ),
    ] {
        for threads in CREWS {
            let tree = Tree::new(segments, Some(arity));
            assert_eq!(
                proofs(&Mock::uneven(), &tree, threads).unwrap(),
                [expected],
                "{threads}"
            );
        }
    }
}

#[test]
fn records_and_proofs_in_flight_do_not_grow_with_the_run() {
    // The card is the slow part, so executors would run far ahead if they could.
    let mock = Mock::new(|_, event| {
        if let Event::Prove(_) = event {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    });
    proofs(&mock, &Tree::new(60, Some(Arity::MAX)), "3,4,2").unwrap();
    let records = mock.peak(|event| match event {
        Event::Execute(_) => 1,
        Event::Traced(_) => -1,
        _ => 0,
    });
    let proving = mock.peak(|event| match event {
        Event::Prove(_) => 1,
        Event::Proved(_) => -1,
        _ => 0,
    });
    assert!(
        records <= 3 && proving <= 2,
        "{records} records, {proving} proofs"
    );
}

#[test]
fn execution_tracing_and_a_second_proof_overlap_the_first() {
    let mock = Mock::new(|mock, event| match event {
        Event::Execute(0) => {
            mock.hold_for(Event::Execute(1))?;
            mock.hold_for(Event::Load(0))
        }
        Event::Prove(node) if node == segment(0) => {
            mock.hold_for(Event::Traced(2))?;
            mock.hold_for(Event::Proved(segment(1)))
        }
        _ => Ok(()),
    });
    assert_eq!(
        proofs(&mock, &Tree::new(3, None), "2,3,2").unwrap().len(),
        3
    );
}

#[test]
fn a_leaf_starts_as_soon_as_its_segments_are_done() {
    let mock = Mock::new(|_, _| Ok(()));
    proofs(&mock, &Tree::new(9, Some(Arity::MAX)), "2,1,1").unwrap();
    let log = mock.log.lock();
    let place = |event| log.iter().position(|other| *other == event).unwrap();
    assert!(place(Event::Proved(FIRST_LEAF)) < place(Event::Load(4)));
}

const FAULTS: [Event; 10] = [
    Event::Executor,
    Event::Tracer,
    Event::Seek(5),
    Event::Execute(0),
    Event::Execute(5),
    Event::Load(5),
    Event::Traced(5),
    Event::TraceNode(FIRST_LEAF),
    Event::Prove(FIRST_LEAF),
    Event::Keep(Node { level: 0, index: 7 }),
];

#[test]
fn a_failure_of_any_step_is_returned() {
    for (fault, threads) in FAULTS.into_iter().flat_map(|f| CREWS.map(|crew| (f, crew))) {
        let mock = Mock::new(move |_, event| match event == fault {
            true => Err("the card is full".into()),
            false => Ok(()),
        });
        let outcome = proofs(&mock, &Tree::new(40, Some(Arity::MAX)), threads);
        assert_eq!(
            outcome,
            Err("the card is full".into()),
            "{fault:?} {threads}"
        );
    }
}

#[test]
fn a_step_that_fails_once_is_tried_again_and_no_kept_proof_is_made_twice() {
    let tree = Tree::new(14, Some(Arity::MAX));
    let expected = proofs(&Mock::uneven(), &tree, "1,1,1");
    for (fault, threads) in FAULTS[2..]
        .iter()
        .flat_map(|&f| CREWS.map(|crew| (f, crew)))
    {
        let mock = Mock::new(
            move |mock, event| match event == fault && mock.count(fault) == 1 {
                true => Err("the card is full".into()),
                false => Ok(()),
            },
        );
        assert_eq!(
            proofs(&mock, &tree, threads),
            expected,
            "{fault:?} {threads}"
        );
        for kept in tree.nodes().map(Event::Keep) {
            assert_eq!(
                mock.count(kept),
                1 + usize::from(kept == fault),
                "{fault:?} {threads}"
            );
        }
    }
}

#[test]
fn a_node_gets_two_tries_and_one_if_its_failure_cannot_pass() {
    for (error, tries) in [("the card is full", 2), ("the disk is full", 1)] {
        let fault = Event::Prove(segment(3));
        let mock = Mock::new(move |_, event| {
            if event == fault {
                Err(error.into())
            } else {
                Ok(())
            }
        });
        assert_eq!(
            proofs(&mock, &Tree::new(9, None), "3,3,2"),
            Err(error.into())
        );
        assert_eq!(mock.count(fault), tries);
    }
}

#[test]
fn segments_that_are_given_are_not_executed() {
    for (arity, missing) in [
        (None, vec![]),
        (None, vec![0, 8]),
        (Some(Arity::MAX), vec![]),
        (Some(Arity::MAX), vec![2, 3, 8]),
    ] {
        let (tree, mock) = (Tree::new(9, arity), Mock::uneven());
        let given = (0..9).filter(|index| !missing.contains(index));
        let given = given.map(|index| (index, index.to_string())).collect();
        let (made, _) = run(&mock, &tree, Threads::new(2, 2, 1), given, &mut |_| {}).unwrap();
        assert_eq!(Ok(made), proofs(&Mock::uneven(), &tree, "1,1,1"));
        let executed = (0..9).filter(|&index| mock.count(Event::Execute(index)) > 0);
        assert_eq!(executed.collect::<Vec<_>>(), missing);
    }
}

#[test]
fn a_failure_stops_the_other_threads() {
    let mock = Mock::new(|_, event| match event {
        Event::Traced(0) => Err("the card is full".into()),
        _ => Ok(()),
    });
    proofs(&mock, &Tree::new(40, None), "1,4,2").unwrap_err();
    assert!(!mock.log.lock().contains(&Event::Execute(39)));
}

#[test]
fn a_panic_of_any_step_reaches_the_caller() {
    for fault in FAULTS {
        let mock = Mock::new(move |_, event| match event == fault {
            true => std::panic::resume_unwind(Box::new("a chip's bug")),
            false => Ok(()),
        });
        let tree = Tree::new(12, Some(Arity::MAX));
        let panic = catch_unwind(AssertUnwindSafe(|| proofs(&mock, &tree, "3,3,2"))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"a chip's bug"), "{fault:?}");
    }
}

#[test]
fn progress_rises_to_the_number_of_proofs() {
    let (tree, mut seen) = (Tree::new(5, Some(Arity::MAX)), Vec::new());
    run(
        &Mock::uneven(),
        &tree,
        Threads::new(2, 2, 2),
        Vec::new(),
        &mut |done| seen.push(done),
    )
    .unwrap();
    assert!(seen.is_sorted_by(|a, b| a < b), "{seen:?}");
    assert_eq!(seen.last(), Some(&(5 + 2 + 1 + 1 + 1)));
}
