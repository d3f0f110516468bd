//! How a card's memory and the host's cores are divided.

use vortica_openvm::TRACE_PART;
use vortica_pipeline::{LARGEST_SEGMENT, MemoryPlan, Planner};
use vortica_runtime::Threads;

const GIB: u64 = 1 << 30;

fn card(gib: u64) -> Planner {
    Planner {
        host: u64::MAX,
        card: Some(gib * GIB - 12_345),
        cores: 16,
    }
}

fn default_plan(planner: Planner) -> MemoryPlan {
    planner.plan(planner.segment_bytes(), None)
}

#[test]
fn on_any_card_the_plan_fits_and_holds_its_largest_segments() {
    for gib in 4..150 {
        let plan = default_plan(card(gib));
        assert!(
            plan.total + GIB <= gib * GIB && plan.segment <= LARGEST_SEGMENT,
            "{gib} GiB: {plan:?}"
        );
        let traces = (plan.segment as f64 * TRACE_PART) as u64;
        match plan.blocks {
            Some(it) => {
                let blocks = (it.proofs * it.own + it.commit + it.stages) as u64;
                assert!(blocks + plan.traces <= plan.total, "{gib} GiB: {plan:?}");
                assert!(
                    plan.traces > 2 * traces && it.stages as u64 + 1 >= plan.segment - traces,
                    "{gib} GiB: {plan:?}"
                );
                assert_eq!(it.proofs, plan.threads.proofs());
            }
            None => assert!(
                gib < 10 && plan.total > plan.segment && plan.threads.tracers.get() == 1,
                "{gib} GiB: {plan:?}"
            ),
        }
    }
}

#[test]
fn memory_goes_to_longer_segments_first_and_then_to_the_codewords() {
    let plans = Vec::from_iter((10..150).map(|gib| default_plan(card(gib))));
    assert!(plans.is_sorted_by_key(|it| it.segment));
    for plan in &plans {
        let keeps_columns = plan.blocks.unwrap().own as u64 > GIB;
        assert!(
            !keeps_columns || plan.segment == LARGEST_SEGMENT,
            "{plan:?}"
        );
    }
    let largest = plans.last().unwrap();
    assert!(largest.blocks.unwrap().own as f64 > 2.0 * TRACE_PART * LARGEST_SEGMENT as f64);
    assert!(
        largest.total < 90 * GIB,
        "it takes no memory that it has no use for"
    );
}

#[test]
fn a_limit_that_leaves_no_room_for_two_segments_gets_one_at_a_time() {
    for (segment, tracers) in [(3, 4), (12, 4), (14, 1), (64, 1)] {
        let plan = card(23).plan(segment * GIB, None);
        assert_eq!(plan.threads.tracers.get(), tracers, "{segment} GiB");
        assert_eq!(plan.blocks.is_some(), tracers > 1);
        assert!(plan.total <= 22 * GIB);
    }
}

#[test]
fn the_users_threads_each_get_a_place() {
    for threads in [Threads::new(2, 2, 1), Threads::new(6, 8, 5)] {
        let plan = card(78).plan(LARGEST_SEGMENT, Some(threads));
        assert_eq!(
            (plan.threads, plan.blocks.unwrap().proofs),
            (threads, threads.proofs())
        );
        assert!(plan.total <= 77 * GIB);
    }
}

#[test]
fn few_cores_and_the_cpu_prover_get_fewer_threads() {
    for (free, cores, expected) in [
        (card(78).card, 16, "3,4,2"),
        (card(23).card, 16, "3,4,3"),
        (card(78).card, 2, "1,2,2"),
        (card(78).card, 1, "1,1,1"),
        (None, 16, "1,1,1"),
    ] {
        assert_eq!(
            default_plan(Planner {
                card: free,
                cores,
                host: u64::MAX
            })
            .threads
            .to_string(),
            expected
        );
    }
}

#[test]
fn a_worker_with_little_of_the_hosts_memory_holds_fewer_records() {
    let preflight = |gib: u64| {
        let planner = Planner {
            host: gib << 30,
            ..card(78)
        };
        planner
            .plan(planner.segment_bytes(), None)
            .threads
            .preflight
            .get()
    };
    assert_eq!([1, 4, 6, 8, 128].map(preflight), [1, 1, 2, 3, 3]);
}
