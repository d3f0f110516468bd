//! A bar chart: for each program, both provers' time by stage, as a share of the incumbent's.

use eyre::{Result, eyre};
use svg::{
    Document,
    node::element::{Group, Rectangle, Text},
};

use crate::{Measurement, Report, STAGES, mean_ratio};

/// One for each stage, and one for the time outside all of them.
pub(crate) const COLOURS: [&str; STAGES.len() + 1] = [
    "#1f5f99", "#5aa9dd", "#e08a1e", "#f3c969", "#3f9c6d", "#8c6bb1", "#c9ced4",
];
const INK: &str = "#1f2328";
pub(crate) const FAINT_INK: &str = "#59636e";

pub(crate) const WIDTH: f64 = 860.0;
pub(crate) const MARGIN: f64 = 20.0;
const HEADER_HEIGHT: f64 = 100.0;
const ROW_HEIGHT: f64 = 52.0;
const BAR_LEFT: f64 = 230.0;
const BAR_WIDTH: f64 = 470.0;
const BAR_HEIGHT: f64 = 17.0;

/// The chart as SVG. It refuses a run that failed, or in which only one prover took part.
pub fn chart(reports: &[Report]) -> Result<String> {
    let pairs: Vec<[Measurement; 2]> = reports
        .iter()
        .map(|report| {
            report
                .both()
                .ok_or_else(|| eyre!("{} lacks valid proofs by both", report.name))
        })
        .collect::<Result<_>>()?;
    let mean = mean_ratio(reports, |prover| prover.prove_ms).ok_or_else(|| eyre!("no times"))?;
    // A bar of ours is longer than the incumbent's where we are slower.
    let longest = pairs
        .iter()
        .map(|[theirs, ours]| ours.prove_ms / theirs.prove_ms)
        .fold(1.0, f64::max);

    let height = HEADER_HEIGHT + ROW_HEIGHT * reports.len() as f64 + MARGIN / 2.0;
    let mut document = page(height).add(header(&reports[0].device, mean));
    for (index, (report, pair)) in reports.iter().zip(&pairs).enumerate() {
        let top = HEADER_HEIGHT + ROW_HEIGHT * index as f64;
        document = document.add(program(&report.name, pair, top, BAR_WIDTH / longest));
    }
    Ok(format!("{document}\n"))
}

/// An empty picture.
pub(crate) fn page(height: f64) -> Document {
    Document::new()
        .set("viewBox", (0.0, 0.0, WIDTH, height))
        .set("width", WIDTH)
        .set(
            "font-family",
            "system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif",
        )
        .set("font-size", 13)
        .set("fill", INK)
        .add(rectangle(0.0, 0.0, WIDTH, height, "#ffffff").set("rx", 8))
}

fn header(device: &str, mean: f64) -> Group {
    let title = format!("Proving time: Vortica is {mean:.2}× as fast as openvm-cuda-backend");
    let subtitle = format!("Geometric mean, on the same traces. {device}.");
    let mut group = Group::new()
        .add(
            text(MARGIN, 32.0, title)
                .set("font-size", 17)
                .set("font-weight", 600),
        )
        .add(text(MARGIN, 52.0, subtitle).set("fill", FAINT_INK));
    let mut left = MARGIN;
    for (name, colour) in STAGES.into_iter().chain(["Other"]).zip(COLOURS) {
        group = group
            .add(rectangle(left, 69.0, 12.0, 12.0, colour))
            .add(text(left + 17.0, 80.0, name));
        left += 40.0 + 7.0 * name.len() as f64;
    }
    group
}

/// Two bars, of which the incumbent's is `full_width` long.
fn program(name: &str, [theirs, ours]: &[Measurement; 2], top: f64, full_width: f64) -> Group {
    let middle = top + BAR_HEIGHT + 6.0;
    let ratio = text(
        WIDTH - MARGIN,
        middle,
        format!("{:.2}×", theirs.prove_ms / ours.prove_ms),
    );
    let mut group = Group::new()
        .add(text(MARGIN, middle, name).set("font-weight", 600))
        .add(
            ratio
                .set("text-anchor", "end")
                .set("font-size", 16)
                .set("font-weight", 600),
        );
    let bars = [
        ("incumbent", theirs, top),
        ("Vortica", ours, top + BAR_HEIGHT + 3.0),
    ];
    for (label, prover, top) in bars {
        let baseline = top + BAR_HEIGHT - 4.0;
        let label = text(BAR_LEFT - 8.0, baseline, label).set("text-anchor", "end");
        group = group.add(label.set("fill", FAINT_INK));
        let other = (prover.prove_ms - prover.stage_ms.iter().sum::<f64>()).max(0.0);
        let mut left = BAR_LEFT;
        for (ms, colour) in prover.stage_ms.into_iter().chain([other]).zip(COLOURS) {
            let width = full_width * ms / theirs.prove_ms;
            group = group.add(rectangle(left, top, width, BAR_HEIGHT, colour));
            left += width;
        }
        group = group.add(text(
            left + 6.0,
            baseline,
            format!("{:.0} ms", prover.prove_ms),
        ));
    }
    group
}

pub(crate) fn text(x: f64, y: f64, content: impl Into<String>) -> Text {
    Text::new(content)
        .set("x", format!("{x:.1}"))
        .set("y", format!("{y:.1}"))
}

pub(crate) fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    [("x", x), ("y", y), ("width", width), ("height", height)]
        .into_iter()
        .fold(Rectangle::new(), |shape, (name, value)| {
            shape.set(name, format!("{value:.1}"))
        })
        .set("fill", colour)
}
