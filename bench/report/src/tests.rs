use serde_json::json;

use super::*;

fn measurement(prove_ms: f64, peak_gib: u64) -> Option<Measurement> {
    Some(Measurement {
        stage_ms: [prove_ms / 8.0; STAGES.len()],
        prove_ms,
        peak_bytes: peak_gib << 30,
        verified: true,
    })
}

/// One segment for each pair of the incumbent's time and ours.
fn report(name: &str, times: &[(f64, f64)]) -> Report {
    let segments = (1..).zip(times).map(|(peak_gib, &(theirs, ours))| Segment {
        cells: 2_000_000,
        fractions: 1_000_000,
        permutations: 39_000_000,
        estimate_bytes: 9 << 30,
        incumbent: measurement(theirs, 2 * peak_gib),
        vortica: measurement(ours, peak_gib),
    });
    Report {
        version: VERSION,
        name: name.into(),
        device: "card".into(),
        settings: Settings {
            log_stacked_height: 24,
            runs: 5,
            keep_codeword: true,
            generated: "blocking".into(),
            cold: false,
            segment_max_memory: None,
        },
        total_segments: 2,
        segments: segments.collect(),
        first_proof_seconds: None,
        failure: None,
    }
}

/// The cells of the `nth` row that starts with `label`.
fn cells(table: &str, label: &str, nth: usize) -> Vec<String> {
    let rows = table.lines().map(|line| {
        let cells = line
            .split('|')
            .map(str::trim)
            .filter(|cell| !cell.is_empty());
        cells.map(String::from).collect::<Vec<_>>()
    });
    rows.filter(|row| row.first().is_some_and(|first| first == label))
        .nth(nth)
        .unwrap()
}

#[test]
fn segments_add_their_times_and_programs_take_a_geometric_mean() {
    let table = tables(&[
        report("a", &[(100.0, 10.0), (300.0, 190.0)]),
        report("b", &[(80.0, 10.0)]),
    ]);
    assert_eq!(cells(&table, "Vortica", 0)[6..], ["25.0", "200.0", "20.0"]);
    assert_eq!(cells(&table, "Geometric mean", 0).last().unwrap(), "4.00×");
    assert_eq!(
        cells(&table, "a", 1),
        ["a", "2", "4.0", "2.0", "4.00", "2.00", "9.00"]
    );
    assert_eq!(cells(&table, "b", 1)[1], "first 1 of 2");
}

#[test]
fn an_unverified_proof_gives_no_ratio_no_mean_and_no_chart() {
    let mut reports = [report("a", &[(100.0, 10.0)]), report("b", &[(80.0, 10.0)])];
    reports[1].segments[0].vortica.as_mut().unwrap().verified = false;
    let table = tables(&reports);
    assert_eq!(cells(&table, "ratio", 0).last().unwrap(), "10.00×");
    assert_eq!(cells(&table, "ratio", 1).last().unwrap(), "-");
    assert_eq!(cells(&table, "Geometric mean", 0).last().unwrap(), "-");
    assert!(chart(&reports).is_err());
}

#[test]
fn the_chart_shows_each_ratio_and_keeps_names_as_text() {
    let svg = chart(&[report("<a&b>", &[(90.0, 30.0)])]).unwrap();
    assert!(
        svg.contains("3.00×") && svg.contains("&lt;a&amp;b&gt;"),
        "{svg}"
    );
}

#[test]
fn json_of_another_version_is_refused() {
    let json = serde_json::to_vec(&report("a", &[(2.0, 1.0)])).unwrap();
    assert_eq!(
        Report::from_json(&json).unwrap().vortica(),
        measurement(1.0, 1)
    );
    let error = Report::from_json(br#"{"version": 2}"#).unwrap_err();
    assert!(error.to_string().contains("version 2"));
}

#[test]
fn the_timeline_has_a_row_for_each_thread_and_joins_neighbouring_kernels() {
    let thread = |tid, name| json!({ "tid": tid, "args": { "name": name } });
    let span = |tid, cat, name, [from, to]: [f64; 2]| {
        let ts = 1e6 * from;
        let dur = 1e6 * (to - from);
        json!({ "tid": tid, "cat": cat, "name": name, "ts": ts, "dur": dur })
    };
    let trace = json!({ "traceEvents": [
        thread(1, "tracer 0"),
        thread(2, "preflight 0"),
        thread(3, "main"),
        span(3, "host", "load_key", [0.0, 5.0]),
        span(2, "host", "segment_records", [5.0, 6.0]),
        span(1, "host", "stark_prove_excluding_trace phase=prover", [6.0, 9.0]),
        span(4, "kernels", "a", [6.0, 7.0]),
        span(5, "kernels", "b", [6.5, 7.5]),
        span(4, "kernels", "c", [8.0, 9.0]),
    ] });
    let svg = timeline(trace.to_string().as_bytes(), "<a&b>").unwrap();
    let rows = ["preflight 0", "tracer 0", "card"].map(|name| svg.find(name).unwrap());
    assert!(rows.is_sorted() && !svg.contains("main"), "{svg}");
    assert!(svg.contains("4 s") && !svg.contains("5 s"), "{svg}");
    assert!(svg.contains("&lt;a&amp;b&gt;"), "{svg}");
    // One of each colour is in the legend.
    let bars = chart::COLOURS.map(|colour| svg.matches(colour).count() - 1);
    assert_eq!(bars, [0, 1, 0, 0, 1, 0, 2]);

    assert!(timeline(br#"{"traceEvents": []}"#, "").is_err());
}
