use vortica_runtime::{MemoryBudget, MemoryNeeds, Threads};

const GIB: u64 = 1 << 30;
/// What OpenVM's proofs need of a device's memory.
const NEEDS: MemoryNeeds = MemoryNeeds {
    segment: 18 * GIB,
    largest_segment: 27 * GIB,
    node: 8 * GIB,
    reserve: 3 * GIB,
};

fn card(gib: u64) -> MemoryBudget {
    MemoryBudget {
        card: Some(gib * GIB),
        cores: 16,
        needs: NEEDS,
    }
}

#[test]
fn a_small_card_gets_small_segments_and_the_cpu_the_usual_ones() {
    for (gib, expected) in [(15, 12), (8, 5), (4, 2)] {
        assert_eq!(card(gib).segment_bytes(), expected * GIB, "{gib} GiB");
    }
    assert_eq!(
        MemoryBudget {
            card: None,
            ..card(0)
        }
        .segment_bytes(),
        NEEDS.segment
    );
}

#[test]
fn by_default_traces_overlap_proofs_from_16_gib_on_and_all_fits_the_card() {
    for gib in 11..150 {
        let budget = MemoryBudget {
            card: Some(gib * GIB - 12_345),
            ..card(0)
        };
        let segment = budget.segment_bytes();
        let free = budget.card.unwrap();
        let threads = budget.threads(segment.max(NEEDS.node));
        assert_eq!(threads.tracers.get() > 1, gib >= 16, "{gib} GiB");
        let shares = budget.divide(threads, segment);
        assert!(shares.total + NEEDS.reserve <= free, "{gib} GiB");
        assert!(shares.traces >= segment / 3 * 2, "{gib} GiB");
    }
}

#[test]
fn segments_grow_beyond_18_gib_only_while_two_proofs_still_fit() {
    for (gib, expected) in [(32, 18), (52, 18), (64, 22), (78, 27), (140, 27)] {
        let segment = card(gib).segment_bytes();
        assert_eq!(segment / GIB, expected, "{gib} GiB");
        let provers = card(gib).threads(segment.max(NEEDS.node)).provers.get();
        assert_eq!(provers, if gib > 52 { 2 } else { 1 }, "{gib} GiB");
    }
}

#[test]
fn a_second_proof_runs_only_where_it_fits() {
    for (gib, expected) in [
        (78, "4,4,2"),
        (45, "4,4,2"),
        (44, "4,4,1"),
        (27, "4,4,1"),
        (26, "4,1,1"),
        (4, "4,1,1"),
    ] {
        assert_eq!(
            card(gib).threads(15 * GIB).to_string(),
            expected,
            "{gib} GiB"
        );
    }
}

#[test]
fn small_segments_leave_room_for_aggregation() {
    assert_eq!(card(23).threads(3 * GIB).to_string(), "4,4,2");
    assert_eq!(card(23).threads(NEEDS.node).to_string(), "4,4,1");
}

#[test]
fn few_cores_and_the_cpu_prover_get_fewer_threads() {
    let threads = |budget: MemoryBudget| budget.threads(15 * GIB).to_string();
    assert_eq!(
        threads(MemoryBudget {
            cores: 4,
            ..card(78)
        }),
        "3,4,2"
    );
    assert_eq!(
        threads(MemoryBudget {
            cores: 1,
            ..card(78)
        }),
        "1,1,1"
    );
    assert_eq!(
        threads(MemoryBudget {
            card: None,
            ..card(78)
        }),
        "1,1,1"
    );
}

#[test]
fn threads_are_three_numbers_above_zero() {
    assert_eq!("6, 4, 2".parse(), Ok(Threads::new(6, 4, 2)));
    for text in ["", "6", "6,4", "6,4,2,1", "6,0,2", "6,4,x", "-1,1,1"] {
        assert!(text.parse::<Threads>().is_err(), "{text:?}");
    }
}
