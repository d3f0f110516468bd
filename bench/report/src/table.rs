//! Markdown tables, padded so that they also read well on a terminal.

use std::{iter, slice};

use crate::{Measurement, Report, STAGES, mean_ratio};

const MISSING: &str = "-";

/// The times by stage, then sizes and memory, then a note on each run.
pub fn tables(reports: &[Report]) -> String {
    let notes: String = reports.iter().map(note).collect();
    format!("{}\n{}\n{notes}", times(reports), sizes(reports))
}

fn times(reports: &[Report]) -> String {
    let header = ["Program", "Prover"].into_iter().chain(STAGES);
    let header = header
        .chain(["Prove (ms)", "Hashing floor"])
        .map(String::from);
    let mut rows = vec![header.collect()];
    for report in reports {
        let floor = format!("{:.1}", report.hashing_floor_ms());
        rows.push(row(
            &report.name,
            "incumbent",
            milliseconds(report.incumbent()),
            "",
        ));
        rows.push(row("", "Vortica", milliseconds(report.vortica()), &floor));
        rows.push(row("", "ratio", ratios(slice::from_ref(report)), ""));
    }
    if reports.len() > 1 {
        rows.push(row("Geometric mean", "ratio", ratios(reports), ""));
    }
    markdown(&rows, 2)
}

fn row(program: &str, prover: &str, figures: Vec<String>, floor: &str) -> Vec<String> {
    let names = [program.to_owned(), prover.to_owned()];
    names
        .into_iter()
        .chain(figures)
        .chain([floor.to_owned()])
        .collect()
}

/// A stage, or after the last the whole proof.
fn time(measurement: &Measurement, column: usize) -> f64 {
    *measurement
        .stage_ms
        .get(column)
        .unwrap_or(&measurement.prove_ms)
}

fn milliseconds(measurement: Option<Measurement>) -> Vec<String> {
    (0..=STAGES.len())
        .map(|column| measurement.map_or(MISSING.into(), |m| format!("{:.1}", time(&m, column))))
        .collect()
}

fn ratios(reports: &[Report]) -> Vec<String> {
    (0..=STAGES.len())
        .map(|column| mean_ratio(reports, |measurement| time(measurement, column)))
        .map(|ratio| ratio.map_or(MISSING.into(), |ratio| format!("{ratio:.2}×")))
        .collect()
}

fn sizes(reports: &[Report]) -> String {
    let header = [
        "Program",
        "Segments",
        "M cells",
        "M fractions",
        "Incumbent peak (GiB)",
        "Vortica peak",
        "OpenVM's estimate",
    ];
    let gib = |bytes: Option<u64>| {
        bytes.map_or(MISSING.into(), |bytes| {
            format!("{:.2}", bytes as f64 / f64::from(1 << 30))
        })
    };
    let rows = reports.iter().map(|report| {
        let segments = || report.segments.iter();
        let millions = |count: u64| format!("{:.1}", count as f64 / 1e6);
        vec![
            report.name.clone(),
            match (report.segments.len(), report.total_segments) {
                (measured, all) if measured == all => all.to_string(),
                (measured, all) => format!("first {measured} of {all}"),
            },
            millions(segments().map(|segment| segment.cells).sum()),
            millions(segments().map(|segment| segment.fractions).sum()),
            gib(report.incumbent().map(|total| total.peak_bytes)),
            gib(report.vortica().map(|total| total.peak_bytes)),
            gib(segments().map(|segment| segment.estimate_bytes).max()),
        ]
    });
    let rows: Vec<_> = iter::once(header.map(String::from).into())
        .chain(rows)
        .collect();
    markdown(&rows, 1)
}

fn note(report: &Report) -> String {
    let settings = &report.settings;
    let mut facts = vec![
        report.device.clone(),
        format!("stacked height 2^{}", settings.log_stacked_height),
        format!("median of {}", settings.runs),
        format!(
            "codeword {}",
            if settings.keep_codeword {
                "kept"
            } else {
                "recomputed"
            }
        ),
        format!("generated kernels: {}", settings.generated),
    ];
    if let Some(bytes) = settings.segment_max_memory {
        facts.push(format!("segments of {} MiB", bytes >> 20));
    }
    if let Some(seconds) = report.first_proof_seconds {
        let cache = if settings.cold {
            " from an empty cache"
        } else {
            ""
        };
        facts.push(format!("first proof{cache} after {seconds:.1} s"));
    }
    facts.push(match &report.failure {
        Some(failure) => format!("**failed**: {failure}"),
        None => "every timed proof verified".into(),
    });
    format!("- {}: {}\n", report.name, facts.join(", "))
}

/// The first row is the header. Columns from `first_number` on are aligned to the right.
fn markdown(rows: &[Vec<String>], first_number: usize) -> String {
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .fold(3, usize::max)
        })
        .collect();
    let rule: Vec<String> = widths
        .iter()
        .enumerate()
        .map(|(column, width)| {
            "-".repeat(width - 1) + if column < first_number { "-" } else { ":" }
        })
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, &width))| {
                if column < first_number {
                    format!("{cell:<width$}")
                } else {
                    format!("{cell:>width$}")
                }
            });
        format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    [&rows[0], &rule]
        .into_iter()
        .chain(&rows[1..])
        .map(line)
        .collect()
}
